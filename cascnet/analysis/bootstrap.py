"""A paired bootstrap over cascades and seeds."""

import numpy as np

from cascnet.data.arrays import Array

BOOTSTRAP_SAMPLE_COUNT = 2000
# The maximum number of elements in one array of resampling weights.
WEIGHT_CHUNK_SIZE = 5_000_000


def compute_paired_interval(
    totals: Array, baseline_totals: Array, term_counts: Array
) -> tuple[float, float]:
    """Compute the 95% percentile interval of a mean metric minus that of the baseline.

    Both groups share each resample of the cascades. Their runs are resampled independently, which
    `scipy.stats.bootstrap` cannot combine with pairing.

    Args:
        totals: The sum of the metric's terms, `[run_count, cascade_count]`.
        baseline_totals: The same for the baseline, `[baseline_run_count, cascade_count]`.
        term_counts: The number of terms in each sum, `[cascade_count]`.
    """
    rng = np.random.default_rng(0)
    cascade_count = len(term_counts)
    chunk_size = min(max(WEIGHT_CHUNK_SIZE // cascade_count, 1), BOOTSTRAP_SAMPLE_COUNT)
    differences = []
    for _ in range(0, BOOTSTRAP_SAMPLE_COUNT, chunk_size):
        cascade_weights = _sample_cascade_weights(chunk_size, cascade_count, rng)
        resampled_totals = _resample_totals(totals, cascade_weights, rng)
        resampled_baseline_totals = _resample_totals(baseline_totals, cascade_weights, rng)
        resampled_counts = (cascade_weights @ term_counts).clip(min=1)
        differences.append((resampled_totals - resampled_baseline_totals) / resampled_counts)
    low, high = np.quantile(np.concatenate(differences), [0.025, 0.975])
    return float(low), float(high)


def _sample_cascade_weights(
    sample_count: int, cascade_count: int, rng: np.random.Generator
) -> Array:
    """Return how often each resample contains each cascade, `[sample_count, cascade_count]`."""
    shape = (sample_count, cascade_count)
    row_offsets = cascade_count * np.arange(sample_count)[:, None]
    flat_indices = (rng.integers(cascade_count, size=shape) + row_offsets).ravel()
    return np.bincount(flat_indices, minlength=flat_indices.size).reshape(shape).astype(float)


def _resample_totals(totals: Array, cascade_weights: Array, rng: np.random.Generator) -> Array:
    """Sum `totals` over each resample of cascades, and average over a resample of the runs."""
    run_count = len(totals)
    run_weights = rng.multinomial(run_count, [1 / run_count] * run_count, len(cascade_weights))
    return np.mean((cascade_weights @ totals.T) * run_weights, axis=1)
