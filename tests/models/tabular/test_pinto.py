"""The linear and MRBF models of Pinto et al."""

import numpy as np
import pytest

from tests.helpers import fit_on_splits, split_cascades
from tests.models.point_process.processes import create_cascades


def test_single_bin_equals_constant_scaling(simulated):
    splits = split_cascades(simulated)
    final_sizes = splits.train.observed.size + splits.train.growth
    observed_fractions = splits.train.observed.size / final_sizes
    scale_factor = observed_fractions.sum() / (observed_fractions**2).sum()

    forecast = fit_on_splits("pinto", splits, {"bins": 1}).forecast(splits.test.observed)

    assert forecast.growth == pytest.approx((scale_factor - 1) * splits.test.observed.size)


def test_rbf_features_reduce_error_on_nonlinear_growth():
    event_times = []
    for observed_size in np.random.default_rng(0).integers(5, 40, 300):
        growth = 30 if 15 < observed_size < 30 else 0
        event_times.append(np.repeat([0.0, 40_000], [observed_size, growth]))
    splits = split_cascades(create_cascades(*event_times))

    def compute_mean_absolute_error(center_count):
        model = fit_on_splits("pinto", splits, {"centres": center_count})
        return np.abs(model.forecast(splits.test.observed).growth - splits.test.growth).mean()

    assert compute_mean_absolute_error(30) < 0.7 * compute_mean_absolute_error(0)
