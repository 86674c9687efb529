"""Metrics of growth forecasts. Each formula from the literature has its own name."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cascnet.data.arrays import Array

TOP_FRACTION = 0.1
QUANTILES = (0.05, 0.5, 0.95)
QUANTILE_COLUMNS = [f"growth_q{100 * level:02.0f}" for level in QUANTILES]


def compute_msle(predicted_growth: Array, growth: Array) -> float:
    """Return the mean squared error of log2(1 + growth)."""
    return float(np.mean((np.log2(1 + predicted_growth) - np.log2(1 + growth)) ** 2))


def compute_growth_terms(
    predicted_growth: Array, growth: Array, observed_size: Array
) -> dict[str, Array]:
    """Return the terms, `[cascade_count]`, of each metric that is a mean over cascades."""
    predicted = predicted_growth.astype(float)
    actual = growth.astype(float)
    clipped_predicted = np.maximum(predicted, 1)
    clipped_actual = np.maximum(actual, 1)
    log_error = np.log2(1 + predicted) - np.log2(1 + actual)
    relative_error = np.abs(predicted - actual) / (observed_size + actual)
    casflow_error = np.abs(np.log2((clipped_predicted + 1) / (clipped_actual + 1)))
    return {
        "msle": log_error**2,
        "male": np.abs(log_error),
        "mape": relative_error,
        "within_10pct": relative_error <= 0.1,
        "msle_casflow": np.log2(clipped_predicted / clipped_actual) ** 2,
        "msle_ln": (np.log1p(predicted) - np.log1p(actual)) ** 2,
        "msle_forest": np.log((observed_size + predicted) / (observed_size + actual)) ** 2,
        "mape_casflow": casflow_error / np.log2(clipped_actual + 2),
        "mape_casft": np.abs(np.log2((predicted + 2) / (actual + 2))) / np.log2(actual + 2),
        "mrse": relative_error**2,
    }


def compute_growth_metrics(
    predicted_growth: Array, growth: Array, observed_size: Array
) -> dict[str, Any]:
    """Return every metric of point forecasts, with None for those that are undefined."""
    predicted = predicted_growth.astype(float)
    actual = growth.astype(float)
    predicted_size = observed_size + predicted
    actual_size = observed_size + actual
    top_count = math.ceil(TOP_FRACTION * len(actual))
    terms = compute_growth_terms(predicted, actual, observed_size)
    metrics = {name: np.mean(values) for name, values in terms.items()} | {
        "median_ape": np.median(terms["mape"]),
        "r2": _compute_r2(np.log2(1 + predicted), np.log2(1 + actual)),
        "r2_size": _compute_r2(predicted_size, actual_size),
        "spearman": _compute_correlation(compute_ranks(predicted), compute_ranks(actual)),
        "top_10pct_coverage": compute_top_k_coverage(predicted_size, actual_size, top_count),
    }
    values = {
        name: float(value) if math.isfinite(value) else None for name, value in metrics.items()
    }
    return values | {"n": len(actual)}


def compute_pinball_losses(quantiles: Array, growth: Array) -> Array:
    """Return the mean pinball loss of each cascade, on the scale of log2(1 + growth).

    Args:
        quantiles: Predicted growth at the levels `QUANTILES`, `[cascade_count, 3]`.
        growth: Actual growth, `[cascade_count]`.
    """
    residuals = np.log2(1 + growth)[:, None] - np.log2(1 + quantiles)
    levels = np.array(QUANTILES)
    return np.maximum(levels * residuals, (levels - 1) * residuals).mean(1)


def compute_top_k_coverage(predicted: Array, actual: Array, k: int) -> float:
    """Return the fraction of the `k` largest predictions that are among the `k` largest values.

    Predictions that tie at rank `k` are selected with equal probability, so the result does not
    depend on the order of the rows.
    """
    threshold = np.sort(predicted)[-k]
    is_above = predicted > threshold
    is_tied = predicted == threshold
    tie_probability = (k - is_above.sum()) / is_tied.sum()
    selection_probability = np.where(is_tied, tie_probability, is_above)
    return float(selection_probability[actual >= np.sort(actual)[-k]].sum() / k)


def average_terms(terms: Mapping[str, Array]) -> dict[str, Any]:
    """Return the mean of each array without its NaN values, or None if it has no others."""
    valid_terms = {name: values[~np.isnan(values)] for name, values in terms.items()}
    return {
        name: float(values.mean()) if len(values) else None for name, values in valid_terms.items()
    }


def compute_ranks(values: Array) -> Array:
    """Return ranks from 1, averaged over ties."""
    # Importing scipy.stats for `rankdata` would take longer than `cascnet compare` does.
    _, group_indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[group_indices]


def _compute_r2(predicted: Array, actual: Array) -> float:
    if np.ptp(actual) == 0:
        return math.nan
    return float(1 - np.mean((predicted - actual) ** 2) / np.var(actual))


def _compute_correlation(first: Array, second: Array) -> float:
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return math.nan
    return float(np.corrcoef(first, second)[0, 1])
