"""Event counts per time interval, for data that has no individual events."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cascnet.data.arrays import Array, compute_offsets, gather_ranges
from cascnet.utils.jit import compile_jit


@dataclass(frozen=True, eq=False)
class CountSeries:
    """The consecutive intervals of each cascade, which may be of any lengths.

    A cascade's first interval starts at its publication. The counts exclude the root.

    Attributes:
        ptr: Offsets, `[cascade_count + 1]`. Cascade `i` has the intervals `ptr[i]:ptr[i + 1]`.
        ends: The end of each interval in seconds since publication, as float64, `[interval_count]`.
            The ends of a cascade are strictly increasing.
        cumulative_counts: The number of events up to each end, as int64, `[interval_count]`.
    """

    ptr: Array
    ends: Array
    cumulative_counts: Array

    def __len__(self) -> int:
        return len(self.ptr) - 1

    @cached_property
    def lengths(self) -> Array:
        """The number of intervals of each cascade, which may be 0, `[cascade_count]`."""
        return np.diff(self.ptr)

    @property
    def starts(self) -> Array:
        """The start of each interval in seconds since publication, `[interval_count]`."""
        return self._shift_values(self.ends)

    @property
    def durations(self) -> Array:
        """The length of each interval in seconds, `[interval_count]`."""
        return self.ends - self.starts

    @property
    def interval_counts(self) -> Array:
        """The number of events in each interval, `[interval_count]`."""
        return self.cumulative_counts - self._shift_values(self.cumulative_counts)

    @property
    def last_ends(self) -> Array:
        """The end of each cascade's last interval, or 0 if it has none, `[cascade_count]`."""
        return self._get_last_values(self.ends)

    @property
    def totals(self) -> Array:
        """The number of events in all intervals of each cascade, `[cascade_count]`."""
        return self._get_last_values(self.cumulative_counts)

    def take(self, selection: Array, lengths: Array | None = None) -> Self:
        """Return the first `lengths` intervals, by default all, of the selected cascades."""
        if lengths is None:
            lengths = self.lengths[selection]
        columns = [self.ends, self.cumulative_counts]
        ends, cumulative_counts = gather_ranges(columns, self.ptr[:-1][selection], lengths)
        return type(self)(compute_offsets(lengths), ends, cumulative_counts)

    def truncate_intervals(self, delays: Array) -> Self:
        """Keep the intervals that end at or before `delays`, `[cascade_count]`, in seconds."""
        is_complete = self.ends <= np.repeat(delays, self.lengths)
        ptr = compute_offsets(is_complete)[self.ptr]
        return type(self)(ptr, self.ends[is_complete], self.cumulative_counts[is_complete])

    def find_interval_ends(self, delays: Array) -> Array:
        """Return the first end at or after each of `delays`, or infinity, `[cascade_count]`."""
        is_earlier = self.ends < np.repeat(delays, self.lengths)
        earlier_counts = np.diff(compute_offsets(is_earlier)[self.ptr])
        ends = np.append(self.ends, np.inf)[self.ptr[:-1] + earlier_counts]
        return np.where(earlier_counts < self.lengths, ends, np.inf)

    def interpolate_counts(self, delays: Array, cascade_indices: Array) -> Array:
        """Return the number of events up to `delays`, at a constant rate within each interval.

        After a cascade's last interval, the number is its total.

        Args:
            delays: Seconds since publication, `[selected_count, delay_count]`.
            cascade_indices: The selected cascades, `[selected_count]`.

        Returns:
            Fractional counts, `[selected_count, delay_count]`.
        """
        return _interpolate_counts(
            self.ptr, self.ends, self.cumulative_counts, cascade_indices, delays
        )

    def _shift_values(self, values: Array) -> Array:
        """Return the value of each interval's predecessor, or 0 for a first interval."""
        previous_values = np.roll(values, 1)
        previous_values[self.ptr[:-1][self.lengths > 0]] = 0
        return previous_values

    def _get_last_values(self, values: Array) -> Array:
        last_values = np.zeros(len(self), values.dtype)
        has_intervals = self.lengths > 0
        last_values[has_intervals] = values[self.ptr[1:][has_intervals] - 1]
        return last_values


@compile_jit
def _interpolate_counts(
    ptr: Array, ends: Array, cumulative_counts: Array, cascade_indices: Array, delays: Array
) -> Array:
    result = np.zeros(delays.shape)
    for row, cascade in enumerate(cascade_indices):
        local_ends = ends[ptr[cascade] : ptr[cascade + 1]]
        local_counts = cumulative_counts[ptr[cascade] : ptr[cascade + 1]]
        for column in range(delays.shape[1]):
            delay = delays[row, column]
            index = np.searchsorted(local_ends, delay, side="right")
            if index:
                result[row, column] = local_counts[index - 1]
            if index < len(local_ends) and delay > 0:
                start = local_ends[index - 1] if index else 0.0
                fraction = (delay - start) / (local_ends[index] - start)
                result[row, column] += fraction * (local_counts[index] - result[row, column])
    return result
