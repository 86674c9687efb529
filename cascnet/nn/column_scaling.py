"""Standardization and dimensionality reduction of numeric columns, by training statistics."""

import numpy as np

from cascnet.data.arrays import Array

# Statistics are estimated from evenly spaced rows that have at most this many values in total.
MAX_SAMPLE_VALUE_COUNT = 8_000_000
MAX_Z_SCORE = 5
# A normal distribution has the kurtosis 3, and an exponential distribution 9.
MAX_UNTRANSFORMED_KURTOSIS = 6
# The transform of a heavy-tailed column is logarithmic above this quantile of its magnitudes.
LINEAR_RANGE_QUANTILE = 0.1
PRINCIPAL_COMPONENT_COUNT = 16
# The ridge penalties to compare, as multiples of the number of columns.
RIDGE_PENALTIES = np.geomspace(0.01, 100, 9)
# The leave-one-out R² from which the ridge estimate is kept.
MIN_RIDGE_R2 = 0.01


def fit_scaling(values: Array) -> Array:
    """Estimate the statistics of `apply_scaling` from `values`, `[row_count, column_count]`.

    Returns:
        `[3, column_count]`: the unit of each column's asinh transform, which is 0 unless the column
        is heavy-tailed, its mean, and its inverse standard deviation, which is 0 if it is constant.
    """
    statistics = np.zeros((3, values.shape[1]))
    for index, full_column in enumerate(values[_select_sample(values)].T):
        column = full_column[np.isfinite(full_column)].astype(float)
        if not len(column) or np.ptp(column) <= 1e-9 * np.abs(column).max():
            continue
        unit = 0.0
        squared_scores = np.square((column - column.mean()) / column.std())
        if np.square(squared_scores).mean() > MAX_UNTRANSFORMED_KURTOSIS:
            unit = np.quantile(np.abs(column[column != 0]), LINEAR_RANGE_QUANTILE)
            column = np.arcsinh(column / unit)
        statistics[:, index] = unit, column.mean(), 1 / column.std()
    return statistics


def apply_scaling(values: Array, statistics: Array) -> Array:
    """Return the clipped z-scores of `values` in float32. A missing value becomes 0, the mean."""
    units, means, inverse_stds = statistics
    scores = np.where(np.isfinite(values), values, np.nan).astype(float, copy=False)
    is_heavy_tailed = units > 0
    scores[:, is_heavy_tailed] = np.arcsinh(scores[:, is_heavy_tailed] / units[is_heavy_tailed])
    scores -= means
    scores *= inverse_stds
    return np.nan_to_num(scores.clip(-MAX_Z_SCORE, MAX_Z_SCORE).astype(np.float32), copy=False)


def fit_projection(scores: Array, residuals: Array) -> Array:
    """Return a matrix that reduces wide vectors to a few columns, `[column_count, output_size]`.

    The outputs are the leading principal components and, if it generalizes, a ridge estimate of
    `residuals`, which finds a signal in the directions of low variance. That estimate has unit
    variance, and so have all of the components together.

    Args:
        scores: Standardized vectors, `[row_count, column_count]`.
        residuals: The centered values to predict, `[row_count]`.
    """
    from sklearn.decomposition import PCA
    from sklearn.linear_model import RidgeCV

    rows = _select_sample(scores)
    sample = scores[rows].astype(float)
    targets = residuals[rows]
    pca = PCA(min(PRINCIPAL_COMPONENT_COUNT, *sample.shape), random_state=0).fit(sample)
    directions = [pca.components_.T / np.sqrt(pca.explained_variance_.sum())]
    if targets.std() > 1e-6:
        ridge = RidgeCV(RIDGE_PENALTIES * sample.shape[1]).fit(sample, targets)
        if 1 + ridge.best_score_ / targets.var() > MIN_RIDGE_R2:
            directions.append(ridge.coef_[:, None] / (sample @ ridge.coef_).std())
    return np.hstack(directions)


def _select_sample(values: Array) -> slice:
    return slice(None, None, 1 + values.size // MAX_SAMPLE_VALUE_COUNT)
