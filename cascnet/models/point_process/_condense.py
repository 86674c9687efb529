"""Compression of weighted points, which makes the cost of a fit independent of cascade size."""

from typing import NamedTuple

import torch
from torch import Tensor


class WeightedPoints(NamedTuple):
    """Points and their weights, both `[row_count, point_count]`."""

    points: Tensor
    weights: Tensor


def condense_points(
    values: Tensor, weights: Tensor, bin_count: int, lengths: Tensor | None = None
) -> WeightedPoints:
    """Replace each row by `2 * bin_count` points that preserve weighted sums of smooth functions.

    The range of each row is divided into equal bins. Two points per bin match its total weight,
    mean and variance, so weighted sums of quadratic functions are exact.

    Args:
        values: `[row_count, value_count]`, ascending within each row.
        weights: The weight of each value. Values with zero weight still extend the range.
        bin_count: The number of bins per row.
        lengths: `[row_count, 1]`. If given, only this many leading values of each row are used.
    """
    low = values[:, :1]
    high = values[:, -1:] if lengths is None else values.gather(1, lengths - 1)
    bin_numbers = torch.arange(1, bin_count + 1, dtype=values.dtype, device=values.device)
    upper_edges = low + (high - low + 1e-9) * (bin_numbers / bin_count)
    last_indices = torch.searchsorted(values, upper_edges, right=True) - 1
    if lengths is not None:
        last_indices = last_indices.minimum(lengths - 1)

    def sum_per_bin(terms: Tensor) -> Tensor:
        return terms.cumsum(1).gather(1, last_indices).diff(prepend=torch.zeros_like(low))

    # The clamps handle bins whose contents are dominated by the rounding error of `cumsum`.
    bin_weights = sum_per_bin(weights).clamp(min=0)
    is_occupied = bin_weights > 0
    weighted_values = weights * values
    mean = sum_per_bin(weighted_values) / bin_weights
    mean = torch.where(is_occupied, mean, low).clamp(low, high)
    mean_square = sum_per_bin(weighted_values.mul_(values)) / bin_weights
    variance = torch.where(is_occupied, mean_square - mean.square(), 0)
    std = variance.clamp(min=0).sqrt().minimum((high - low) / bin_count)
    return WeightedPoints(torch.cat([mean - std, mean + std], 1), bin_weights.repeat(1, 2) / 2)
