"""Batches in which each cascade is a sequence of events."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, override

import numpy as np
from torch import Tensor

from cascnet.batching.collator import Collator, Dimension
from cascnet.batching.store import TensorStore
from cascnet.batching.trees import Levels
from cascnet.data.arrays import compute_offsets, concatenate_ranges

# oneDNN compiles a kernel for each new shape of a matrix product, so row counts are rounded up.
ROW_MULTIPLE = 256


@dataclass(frozen=True, eq=False)
class Sequences:
    """The events of a batch, in order of cascade and time. Padding rows follow `ptr[-1]`.

    Attributes:
        ptr: Offsets of the cascades' rows, `[batch_size + 1]`. A padding cascade has none.
        cascade: Index of each row's cascade, `[row_count]`.
        mask: False for padding rows, `[row_count]`.
    """

    ptr: Any
    cascade: Any
    mask: Any

    def select_first(self, rows: Tensor) -> Tensor:
        """Return the first of each cascade's `rows`, and an arbitrary row for a padding cascade."""
        return rows.index_select(0, self.ptr[:-1].clamp(max=len(rows) - 1))

    def select_last(self, rows: Tensor) -> Tensor:
        """Return the last of each cascade's `rows`, and an arbitrary row for a padding cascade."""
        return rows.index_select(0, self.ptr[1:] - 1)

    @cached_property
    def levels(self) -> tuple[Levels, Levels]:
        """The rows grouped by step, for the forward and the backward direction.

        Both are layouts of torch's `PackedSequence`, with equal `parent` and `sizes`. Each padding
        row counts as a sequence of length 1. On a GPU, this synchronizes with the device.
        """
        ptr = self.ptr.cpu().numpy()
        padding_count = len(self.mask) - ptr[-1]
        lengths = np.append(np.diff(ptr), np.ones(padding_count, int))
        row_offsets = compute_offsets(lengths)
        # Level `i` has one row for each sequence that is longer than `i`, longest first.
        level_sizes = np.bincount(lengths)[:0:-1].cumsum()[::-1]
        steps = np.repeat(np.arange(len(level_sizes)), level_sizes)
        length_ranks = concatenate_ranges(np.zeros_like(level_sizes), level_sizes)
        sequence_indices = np.argsort(-lengths, kind="stable")[length_ranks]
        forward_order = row_offsets[sequence_indices] + steps
        backward_order = row_offsets[sequence_indices + 1] - 1 - steps
        return (
            Levels.from_order(forward_order, length_ranks, level_sizes, self.ptr.device),
            Levels.from_order(backward_order, length_ranks, level_sizes, self.ptr.device),
        )


class SequenceCollator(Collator):
    """A collator for `sequences` and every ragged feature, which must have one row per event."""

    @override
    def list_dimensions(self, store: TensorStore) -> list[Dimension]:
        event_counts = next(iter(store.lengths.values()))
        return [Dimension(event_counts, multiple=ROW_MULTIPLE)]

    @override
    def gather_ragged(
        self, store: TensorStore, cascade_indices: Tensor, shape: tuple[int, ...]
    ) -> dict[str, Any]:
        (row_count,) = shape
        first_name = next(iter(store.ragged))
        events = store.select_segments(first_name, cascade_indices, row_count)
        fields = {name: store.gather_rows(name, events) for name in store.ragged}
        return fields | {"sequences": Sequences(events.ptr, events.cascade, events.mask)}
