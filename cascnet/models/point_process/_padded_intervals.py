"""The intervals of a count table as padded float64 tensors, for fitting many series at once."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from cascnet.data.arrays import Array
from cascnet.data.counts import CountSeries

# The Poisson noise of a larger total is below 1%, which is less than the error of any process. A
# series therefore weighs at most this many events against a prior, as in a quasi-likelihood.
MAX_EFFECTIVE_COUNT = 10_000
# An interval that ends within this many bins after the edge of a bin is taken to end at the edge.
BIN_EDGE_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class PaddedIntervals:
    """Consecutive intervals from time 0. Rows are padded with intervals of length 0.

    Attributes:
        edges: The boundaries of the intervals, `[cascade_count, padded_length + 1]`.
        cumulative_counts: The number of reshares up to each edge, in the shape of `edges`.
    """

    edges: Tensor
    cumulative_counts: Tensor

    @property
    def counts(self) -> Tensor:
        """The number of reshares in each interval, `[cascade_count, padded_length]`."""
        return self.cumulative_counts.diff()

    @property
    def totals(self) -> Tensor:
        """The number of reshares in all intervals, `[cascade_count]`."""
        return self.cumulative_counts[:, -1]

    @property
    def lengths(self) -> Tensor:
        """The number of intervals without the padding, `[cascade_count]`."""
        return (self.edges.diff() > 0).sum(1)

    @property
    def likelihood_weights(self) -> Tensor:
        """The factors that limit `totals` to `MAX_EFFECTIVE_COUNT`, `[cascade_count]`."""
        return MAX_EFFECTIVE_COUNT / self.totals.clamp(min=MAX_EFFECTIVE_COUNT)

    def merge_into_bins(self, bin_count: int) -> Self:
        """Merge the intervals that end within the same one of `bin_count` bins of the window.

        No count is interpolated: a bin in which no interval ends gets an interval of length 0.

        Returns:
            `bin_count` intervals per cascade, whose edges are in bins instead of windows.
        """
        edges = self.edges * bin_count
        bin_edges = torch.arange(bin_count + 1, dtype=edges.dtype, device=edges.device)
        thresholds = (bin_edges + BIN_EDGE_TOLERANCE).repeat(len(edges), 1)
        indices = torch.searchsorted(edges, thresholds, right=True) - 1
        return type(self)(edges.gather(1, indices), self.cumulative_counts.gather(1, indices))


def pad_interval_edges(counts: CountSeries, end_delays: Array) -> Array:
    """Return 0 and the interval ends of each series in seconds, limited to its `end_delays`.

    Returns:
        `[cascade_count, padded_length + 1]`, padded with `end_delays`.
    """
    edges = np.full((len(counts), counts.lengths.max(initial=1) + 1), np.inf)
    edges[:, 0] = 0
    edges[:, 1:][np.arange(edges.shape[1] - 1) < counts.lengths[:, None]] = counts.ends
    return np.minimum(edges, end_delays[:, None])
