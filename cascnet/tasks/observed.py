"""The observed part of each cascade, which is the only input of features and forecasts."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.cascades import Cascades
from cascnet.data.events import Events
from cascnet.data.timestamps import TIME_RESOLUTION


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Observed(Events):
    """The events of each cascade that precede the end of its window. Only `Task` creates these.

    Attributes:
        window: Length of the observation window in seconds, `[cascade_count]`.
        horizon: Delay in seconds up to which growth is predicted, `[cascade_count]`.
        size: Number of observed events including the root, `[cascade_count]`.
        concurrent_counts: Number of other cascades in the file that were between publication and
            horizon at the cut, and how many of those were not older, `[cascade_count, 2]`.
        resolution: Resolution of the data's clock in seconds, or 0 if it is a second or finer.
    """

    window: Array
    horizon: Array
    size: Array
    concurrent_counts: Array
    resolution: float = 0.0

    cascade_fields: ClassVar[tuple[str, ...]] = (
        *Events.cascade_fields,
        "window",
        "horizon",
        "size",
        "concurrent_counts",
    )

    @property
    def elapsed(self) -> Array:
        """The delay of each event as a fraction of its window, in [0, 1), `[event_count]`."""
        return self.delay / self.spread(self.window.clip(min=TIME_RESOLUTION))

    def interpolate_tied_times(self) -> Self:
        """Space the events of each clock interval evenly over its part within the window."""
        is_group_start = (self.parent < 0) | (np.diff(self.delay, prepend=-1) != 0)
        group_starts = np.flatnonzero(is_group_start)
        group_sizes = np.diff(group_starts, append=len(is_group_start))
        group_indices = np.cumsum(is_group_start) - 1
        ranks = np.arange(len(is_group_start)) - group_starts[group_indices]
        # Later events are centered in their subintervals, whereas the root keeps the delay 0.
        positions = np.where(self.delay > 0, ranks + 0.5, ranks)
        interval_lengths = np.minimum(self.resolution, self.spread(self.window) - self.delay)
        delay = self.delay + interval_lengths * positions / group_sizes[group_indices]
        return replace(self, delay=delay, resolution=0.0)

    def truncate_events(self, max_length: int | None) -> Self:
        """Keep the first `max_length` events of each cascade. `size` still counts all of them."""
        if max_length is None or self.lengths.max() <= max_length:
            return self
        return self.take(np.arange(len(self)), np.minimum(self.lengths, max_length))


@dataclass(frozen=True, eq=False)
class Examples:
    """Observed cascades with their labels.

    Attributes:
        observed: The observed events.
        growth: Number of events between the window and the horizon, `[cascade_count]`.
        source: The uncut cascades, which `Task` needs to cut the examples again.
        source_indices: Index of each example in `source`, `[cascade_count]`.
    """

    observed: Observed
    growth: Array
    source: Cascades | None = None
    source_indices: Array | None = None

    def __len__(self) -> int:
        return len(self.growth)

    @property
    def log_growth(self) -> Array:
        """The regression target log2(1 + growth), `[cascade_count]`."""
        return np.log2(1 + self.growth)

    @property
    def label_ends(self) -> Array:
        """The timestamp from which each label is known, `[cascade_count]`."""
        delays = self.observed.horizon
        if self.source is not None and self.source.counts is not None:
            assert self.source_indices is not None
            delays = self.source.counts.take(self.source_indices).find_interval_ends(delays)
        return self.observed.published + delays

    def take(self, indices: Array) -> "Examples":
        """Return the examples at `indices`, which may also be a Boolean mask."""
        source_indices = None if self.source_indices is None else self.source_indices[indices]
        return Examples(
            self.observed.take(indices), self.growth[indices], self.source, source_indices
        )
