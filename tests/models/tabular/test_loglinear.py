"""The log-linear baseline."""

import numpy as np
import pytest

import cascnet
from tests.helpers import fit_on_splits, split_cascades


def test_free_form_matches_polyfit(simulated):
    splits = split_cascades(simulated)
    coefficients = np.polyfit(np.log2(splits.train.observed.size), splits.train.log_growth, 1)
    expected_log_growth = np.polyval(coefficients, np.log2(splits.test.observed.size)).clip(min=0)

    forecast = fit_on_splits("loglinear", splits).forecast(splits.test.observed)

    assert forecast.growth == pytest.approx(2**expected_log_growth - 1)


@pytest.mark.parametrize("estimate", ["median", "mean"])
def test_szabo_huberman_form_scales_reshare_count(simulated, estimate):
    splits = split_cascades(simulated)
    reshare_counts = splits.train.observed.size - 1
    has_reshares = reshare_counts > 0
    log_ratios = np.log(1 + splits.train.growth[has_reshares] / reshare_counts[has_reshares])
    correction = log_ratios.var() / 2 if estimate == "mean" else 0
    scale_factor = np.exp(log_ratios.mean() + correction)
    expected = (scale_factor - 1) * (splits.test.observed.size - 1)

    model = fit_on_splits("loglinear", splits, {"form": "szabo_huberman", "estimate": estimate})

    assert model.forecast(splits.test.observed).growth == pytest.approx(expected)


@pytest.mark.parametrize(("form", "expected_msle"), [("free", 1.225), ("szabo_huberman", 2.050)])
def test_weibo_msle_matches_recorded_value(real_data, form, expected_msle):
    events_path = real_data / "weibo_ced" / "events.parquet"
    run = cascnet.train(events_path, {"name": "loglinear", "form": form}, min_observed=10)
    assert run.metrics["test"]["msle"] == pytest.approx(expected_msle, abs=5e-4)
