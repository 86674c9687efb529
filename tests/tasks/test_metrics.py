"""Tests of the metrics of growth forecasts."""

from math import log, log2

import numpy as np
import pytest
from scipy.stats import spearmanr

from cascnet.tasks.metrics import compute_growth_metrics, compute_top_k_coverage


def test_growth_metrics_match_manual_calculation():
    metrics = compute_growth_metrics(
        np.array([3.0, 0.0, 15.0]), np.array([7, 1, 15]), np.array([1, 9, 5])
    )
    assert metrics == pytest.approx(
        {
            "msle": 2 / 3,
            "male": 2 / 3,
            "mape": (0.5 + 0.1) / 3,
            "median_ape": 0.1,
            "within_10pct": 2 / 3,
            "r2": 1 - 2 / (14 / 3),
            "r2_size": 1 - 17 / (248 / 3),
            "spearman": 1,
            "top_10pct_coverage": 1,
            "msle_casflow": log2(7 / 3) ** 2 / 3,
            "msle_ln": 2 * log(2) ** 2 / 3,
            "msle_forest": (log(2) ** 2 + log(0.9) ** 2) / 3,
            "mape_casflow": 1 / log2(9) / 3,
            "mape_casft": (log2(9 / 5) / log2(9) + log2(3 / 2) / log2(3)) / 3,
            "mrse": (0.25 + 0.01) / 3,
            "n": 3,
        }
    )


def test_spearman_with_ties_agrees_with_scipy():
    predicted_growth, growth = np.random.default_rng(0).integers(0, 5, (2, 50))
    expected = spearmanr(predicted_growth, growth).statistic
    metrics = compute_growth_metrics(predicted_growth, growth, np.ones(50))
    assert metrics["spearman"] == pytest.approx(expected)


def test_undefined_metrics_are_none():
    metrics = compute_growth_metrics(np.ones(2), np.ones(2), np.ones(2))
    assert (metrics["r2"], metrics["spearman"], metrics["msle"]) == (None, None, 0)


def test_top_k_coverage_averages_over_ties():
    assert compute_top_k_coverage(np.zeros(10), np.arange(10), 2) == pytest.approx(0.2)
    assert compute_top_k_coverage(np.array([9, 5, 5, 0]), np.array([8, 7, 1, 2]), 2) == 0.75
