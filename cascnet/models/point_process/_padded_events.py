"""Observed cascades as padded float64 tensors, for fitting many cascades in one batch."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from cascnet.data.arrays import Array
from cascnet.models.point_process._padded_intervals import PaddedIntervals
from cascnet.tasks.observed import Observed


@dataclass(frozen=True, eq=False)
class PaddedEvents:
    """The events of a batch of cascades up to their `end_times`.

    Times are measured in observation windows, so they are dimensionless. Per-event tensors have
    the shape `[cascade_count, padded_length]`. Each row holds the root, the reshares, and at least
    one column of padding.

    Attributes:
        observed: The cascades that the events belong to.
        flat_times: The time of each event, `[event_count]`, on the host.
        lengths: The number of events in each cascade, `[cascade_count]`, on the host.
        end_times: The time at which observation ends, `[cascade_count]`.
        cache: Tensors that a model computes once, for both fitting and forecasting.
        intervals: The intervals up to `end_times` of a count table, whose only event is the root.
    """

    observed: Observed
    flat_times: Array
    lengths: Array
    end_times: Tensor
    cache: dict[str, Tensor] = field(default_factory=dict)
    intervals: PaddedIntervals | None = None

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def event_mask(self) -> Tensor:
        """A float mask that is 1 at events and 0 at padding."""
        return self.to_tensor(self._host_event_mask.astype(float))

    @cached_property
    def times(self) -> Tensor:
        """The event times, padded with each cascade's end time."""
        return self.pad_values(self.flat_times, np.inf).clamp_(max=self.end_times[:, None])

    @cached_property
    def ages(self) -> Tensor:
        """The time from each event to its cascade's end time, padded with 0."""
        return self.end_times[:, None] - self.times

    @cached_property
    def reshare_counts(self) -> Tensor:
        """The number of events other than the root, `[cascade_count]`."""
        if self.intervals is not None:
            return self.intervals.totals
        return self.to_tensor(self.lengths - 1)

    @cached_property
    def _host_event_mask(self) -> Array:
        return _build_length_mask(self.lengths)

    def to_tensor(self, values: Array) -> Tensor:
        """Convert `values` to a float64 tensor on the device of the batch."""
        return torch.as_tensor(values, dtype=torch.float64, device=self.end_times.device)

    def pad_values(
        self, values: Array, fill_value: float = 0, lengths: Array | None = None
    ) -> Tensor:
        """Split the flat array `values` into one padded row per cascade.

        Args:
            values: The concatenated rows.
            fill_value: The value of the padding.
            lengths: The length of each row. By default, there is one value per event.
        """
        mask = self._host_event_mask if lengths is None else _build_length_mask(lengths)
        padded = np.full(mask.shape, fill_value, float)
        padded[mask] = values
        return self.to_tensor(padded)

    def count_children(self) -> Tensor:
        """Return the number of observed children of each event, padded with 0."""
        parent_indices = self.observed.compute_parent_indices()
        counts = np.bincount(parent_indices[parent_indices >= 0], minlength=len(parent_indices))
        return self.pad_values(counts)

    def count_reshares_per_bin(self, bin_count: int) -> Tensor:
        """Count the reshares in equal bins of the window, `[cascade_count, bin_count]`."""
        bin_indices = (self.times[:, 1:] * bin_count).long().clamp(max=bin_count - 1)
        counts = self.end_times.new_zeros(len(self), bin_count)
        return counts.scatter_add_(1, bin_indices, self.event_mask[:, 1:])


def _build_length_mask(lengths: Array) -> Array:
    return np.arange(lengths.max() + 1) < lengths[:, None]


def group_by_cost(costs: Array, max_chunk_cost: int) -> list[Array]:
    """Group cascades of similar cost into chunks, and return the cascade indices of each chunk.

    When padded to its most expensive cascade, a chunk costs at most `max_chunk_cost`. A cascade
    that exceeds this limit forms a chunk by itself.
    """
    order = np.argsort(-costs, kind="stable")
    chunks = []
    start = 0
    while start < len(order):
        largest_cost = costs[order[start]]
        candidates = order[start : start + max(max_chunk_cost // largest_cost, 1)]
        # End the chunk early when its padding would cost more than an additional chunk.
        padding_cost = np.cumsum(largest_cost - costs[candidates])
        chunk = candidates[padding_cost <= max_chunk_cost // 8]
        chunks.append(chunk)
        start += len(chunk)
    return chunks
