"""Functions shared by the models of binned counts, HIP and SpikeM."""

import math

import torch
from torch import Tensor

from cascnet.utils.errors import CascnetError

MAX_BIN_COUNT = 20_000


def count_required_bins(until: Tensor, bins_per_window: int) -> int:
    """Return the number of bins that covers the window and all times in `until` (in windows)."""
    bin_count = max(math.ceil(float(until.max()) * bins_per_window), bins_per_window) + 1
    if bin_count > MAX_BIN_COUNT:
        raise CascnetError(
            f"With model.bins={bins_per_window}, the horizon is {bin_count:,} bins long, which "
            f"exceeds the limit of {MAX_BIN_COUNT:,}. Lower model.bins."
        )
    return bin_count


def sum_series_between(series: Tensor, start: Tensor, stop: Tensor) -> Tensor:
    """Sum each row of `series` between two fractional bin positions.

    A partially covered bin contributes in proportion to its coverage.

    Args:
        series: The value of each bin, `[cascade_count, bin_count]`.
        start: The start of the interval, in bins, `[cascade_count]`.
        stop: The end of the interval, in bins, `[cascade_count]`.
    """
    bin_indices = torch.arange(series.shape[1], device=series.device)
    fraction_before_stop = (stop[:, None] - bin_indices).clamp(0, 1)
    fraction_before_start = (start[:, None] - bin_indices).clamp(0, 1)
    coverage = fraction_before_stop - fraction_before_start
    return torch.where(coverage > 0, series * coverage, 0).sum(1)


def sum_series_per_interval(series: Tensor, edges: Tensor) -> Tensor:
    """Sum `series` between consecutive `edges`, at a constant rate within each bin.

    Args:
        series: The value of each bin, `[..., cascade_count, bin_count]`.
        edges: Ascending positions in bins, `[cascade_count, interval_count + 1]`.

    Returns:
        `[..., cascade_count, interval_count]`.
    """
    bin_indices = edges.long().clamp(max=series.shape[-1] - 1).expand(*series.shape[:-1], -1)
    remainders = series.gather(-1, bin_indices) * (bin_indices + 1 - edges)
    return (series.cumsum(-1).gather(-1, bin_indices) - remainders).diff()


def compute_gaussian_loss(
    residuals: Tensor, variance_floor: Tensor | float, edges: Tensor | None = None
) -> Tensor:
    """Return each row's negative log-likelihood under normal errors of unknown variance.

    The variance is estimated as the mean squared residual plus `variance_floor`. If the `edges` of
    intervals are given, those of length 0 are no observations, and must have a residual of 0.
    """
    if edges is not None:
        lengths = (edges.diff() > 0).sum(1)
        variance = residuals.square().sum(1) / lengths.clamp(min=1) + variance_floor
        return lengths * variance.log() / 2
    return residuals.shape[1] * (residuals.square().mean(1) + variance_floor).log() / 2
