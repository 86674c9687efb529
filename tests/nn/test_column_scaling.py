"""Standardization and reduction of side input columns."""

import numpy as np

from cascnet.nn.column_scaling import apply_scaling, fit_projection, fit_scaling


def test_scaling_imputes_missing_values_and_zeroes_constant_columns():
    statistics = fit_scaling(np.array([[1, 7, np.nan], [3, 7, np.nan], [np.nan, 7, np.nan]]))
    scores = apply_scaling(np.array([[4, 9, 1], [np.nan, 7, 1], [1e9, 7, np.inf]]), statistics)
    np.testing.assert_array_equal(scores, [[2, 0, 0], [0, 0, 0], [5, 0, 0]])


def test_scaling_compresses_heavy_tails():
    logarithms = np.random.default_rng(0).normal(0, 2, (1000, 1))
    scores = apply_scaling(np.exp(logarithms), fit_scaling(np.exp(logarithms)))
    assert np.corrcoef(scores.T, logarithms.T)[0, 1] > 0.97


def test_projection_adds_ridge_estimate_only_for_signal():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(400, 60))
    noise = rng.normal(size=400)
    assert fit_projection(scores, noise).shape == (60, 16)
    estimate = scores @ fit_projection(scores, scores[:, 5] + 0.3 * noise)[:, 16]
    assert np.corrcoef(estimate, scores[:, 5])[0, 1] > 0.95
