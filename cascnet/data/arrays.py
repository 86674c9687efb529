"""Operations on flat arrays that are divided into segments by offsets."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Below this cost per chunk, starting threads takes more time than it saves.
MIN_COST_PER_CHUNK = 20_000
CHUNKS_PER_CPU = 4
# Above this mean length, copying slices is several times as fast as gathering by index.
SLICE_COPY_THRESHOLD = 200


def compute_offsets(lengths: Array) -> Array:
    """Return the start of each segment and the end of the last, `[segment_count + 1]`."""
    ptr = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=ptr[1:])
    return ptr


def concatenate_ranges(starts: Array, lengths: Array) -> Array:
    """Concatenate `arange(start, start + length)` for each pair of `starts` and `lengths`."""
    ptr = compute_offsets(lengths)
    return np.repeat(starts - ptr[:-1], lengths) + np.arange(ptr[-1])


def gather_ranges(columns: Iterable[Array], starts: Array, lengths: Array) -> list[Array]:
    """Return the concatenated slices `column[start:start + length]` of each column."""
    if lengths.sum() <= SLICE_COPY_THRESHOLD * len(lengths):
        indices = concatenate_ranges(starts, lengths)
        return [column[indices] for column in columns]
    stops = starts + lengths
    bounds = list(zip(starts.tolist(), stops.tolist(), strict=True))
    return [np.concatenate([column[start:stop] for start, stop in bounds]) for column in columns]


def find_sorted_keys(sorted_keys: Array, keys: Array) -> Array:
    """Return the index of each of `keys` in `sorted_keys`, or -1 if it is absent."""
    if not len(sorted_keys):
        return np.full(len(keys), -1)
    indices = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[indices] == keys, indices, -1)


@dataclass(frozen=True, eq=False)
class Ragged:
    """An array of variable-length segments, usually one per cascade.

    Attributes:
        values: The concatenated segments, `[value_count, ...]`.
        ptr: Offsets, `[segment_count + 1]`. Segment `i` is `values[ptr[i]:ptr[i + 1]]`.
    """

    values: Array
    ptr: Array

    def __getitem__(self, indices: Array) -> Array:
        """Return the concatenated values of the segments at `indices`."""
        starts = self.ptr[indices]
        lengths = self.ptr[indices + 1] - starts
        return self.values.take(concatenate_ranges(starts, lengths), axis=0)

    @property
    def segment_indices(self) -> Array:
        """The index of each value's segment, `[value_count]`."""
        return np.repeat(np.arange(len(self.ptr) - 1), np.diff(self.ptr))

    def take_prefixes(self, indices: Array, lengths: Array) -> "Ragged":
        """Return the first `lengths` values of the segments at `indices`."""
        return Ragged(
            self.values[concatenate_ranges(self.ptr[indices], lengths)], compute_offsets(lengths)
        )


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_chunks[Result](function: Callable[[int, int], Result], ptr: Array) -> list[Result]:
    """Call `function(start, stop)` on consecutive ranges of cascades, in a thread pool.

    Args:
        function: Processes the cascades `start` to `stop - 1`. It runs in parallel only if it
            releases the GIL.
        ptr: The cumulative cost of the cascades, `[cascade_count + 1]`. The ranges are chosen to
            have similar costs.

    Returns:
        The result of each call, in order of range.
    """
    cascade_count = len(ptr) - 1
    thread_count = get_cpu_count()
    chunk_count = min(int(ptr[-1]) // MIN_COST_PER_CHUNK, thread_count * CHUNKS_PER_CPU)
    if chunk_count < 2:
        return [function(0, cascade_count)]
    inner_bounds = np.searchsorted(ptr, np.linspace(0, ptr[-1], chunk_count + 1)[1:-1])
    bounds = sorted({0, *inner_bounds.tolist(), cascade_count})
    with ThreadPoolExecutor(thread_count) as executor:
        return list(executor.map(function, bounds[:-1], bounds[1:]))
