"""Tests of the generative models through their public interface."""

from dataclasses import replace

import numpy as np
import pytest

import cascnet
from cascnet import CascnetError, Task
from cascnet.data.trees import assemble_cascades
from cascnet.models import registry
from cascnet.models.factory import create_model
from cascnet.models.point_process.base import GenerativeModel
from cascnet.models.registry import get_model_class, list_model_names
from tests.helpers import as_frame, fit_on_splits, read_rows, split_cascades
from tests.models.point_process.processes import build_untrained_model, create_cascades

GENERATIVE_MODELS = [
    name for name in list_model_names() if issubclass(get_model_class(name), GenerativeModel)
]


@pytest.fixture(scope="module")
def undated_cascades(simulated):
    subset = simulated.take(np.arange(120))
    return replace(subset, published=np.full(len(subset), np.nan))


@pytest.mark.parametrize("name", GENERATIVE_MODELS)
def test_forecast_is_invariant_to_time_unit_and_matches_tables(undated_cascades, name):
    sizes_by_scale = {}
    for time_scale in (1024, 1):
        cascades = replace(undated_cascades, delay=undated_cascades.delay * time_scale)
        task = {"observe": 3600 * time_scale, "horizon": 86400 * time_scale, "min_observed": 2}
        model = fit_on_splits(name, split_cascades(cascades, **task), task=task)
        sizes_by_scale[time_scale] = model.predict(cascades)["predicted_size"].to_numpy()
    predicted_sizes = sizes_by_scale[1]
    np.testing.assert_allclose(sizes_by_scale[1024], predicted_sizes, rtol=1e-6)

    horizons = ["30min", "1h", "5h", "24h"]
    curve_table = model.expected_curve(undated_cascades, horizons)
    curves = curve_table["size"].to_numpy().reshape(-1, len(horizons))
    valid_mask = ~np.isnan(predicted_sizes)
    assert np.array_equal(curves[:, 0], undated_cascades.count_before(1800))
    assert (np.diff(curves) > -1e-6).all()
    np.testing.assert_allclose(curves[valid_mask, -1], predicted_sizes[valid_mask], rtol=1e-6)

    parameter_table = model.fitted_parameters(undated_cascades)
    assert parameter_table["cascade"].to_list() == undated_cascades.ids.tolist()
    assert model.intensity(undated_cascades, ["10min", "2h"])["intensity"].min() >= -1e-9


@pytest.mark.parametrize("name", GENERATIVE_MODELS)
def test_subclass_adds_option_and_forwards_the_others(name, monkeypatch):
    monkeypatch.setattr(registry, "_custom_classes", {})

    class CustomModel(get_model_class(name)):
        def __init__(self, *, extra=1, **options):
            super().__init__(**options)
            self.extra = extra

    model = CustomModel(extra=2, correction="scale")
    parent_model = create_model(name, correction="scale")
    assert model.correction.form == "scale"
    assert dict(model.hparams) == {"extra": 2, "correction": "scale"}
    assert list(model.state_dict()) == list(parent_model.state_dict())


def test_intensity_equals_conditional_rate_of_fitted_process():
    times = np.array([0, 30, 50, 200, 210, 230, 600.0])
    cascades = create_cascades(times)
    model = build_untrained_model("sehp", Task(1000, 5000), prior=False)
    parameters = model.fitted_parameters(cascades).row(0, named=True)

    child_counts = np.array([parameters["root_children"], *[parameters["branching"]] * 4])
    rate_per_second = parameters["rate"] / 1000
    densities = rate_per_second * np.exp(-rate_per_second * (220 - times[:5]))
    intensity = model.intensity(cascades, [220])["intensity"].item()
    assert intensity == pytest.approx(child_counts @ densities, rel=1e-4)


def test_failed_fit_uses_loglinear_forecast_and_counts_as_fallback(simulated):
    run = cascnet.train(simulated, {"name": "rpp", "prior": False})
    predictions = run.predictions
    baseline_growth = cascnet.train(simulated, "loglinear").predictions["predicted_growth"]
    is_fallback = predictions["status"].str.starts_with("fallback")

    assert is_fallback.filter(predictions["observed"] <= 5).all()
    assert predictions["predicted_growth"].filter(is_fallback).to_numpy() == pytest.approx(
        baseline_growth.filter(is_fallback).to_numpy()
    )
    fallback_fraction = is_fallback.filter(predictions["split"] == "test").mean()
    assert run.metrics["test"]["fallback_share"] == fallback_fraction
    assert run.metrics["test"]["n"] == 105


def test_mixture_rpp_with_one_process_equals_rpp(simulated):
    splits = split_cascades(simulated)
    mixture_forecast = fit_on_splits("mixture_rpp", splits, {"processes": 1}).forecast(
        splits.test.observed
    )
    rpp_forecast = fit_on_splits("rpp", splits).forecast(splits.test.observed)
    np.testing.assert_allclose(mixture_forecast.growth, rpp_forecast.growth, rtol=1e-5)


def test_mixture_rpp_starts_process_at_key_event():
    child_rows = [(1, 100 + 9 * index, 2 + index, 2) for index in range(1, 7)]
    cascades = read_rows(
        "cascade time user parent_user", (1, 0, 1, None), (1, 100, 2, 1), *child_rows
    )
    parameters = build_untrained_model("mixture_rpp", Task()).fitted_parameters(cascades)
    assert parameters.select("event_1", "event_2", "event_3").row(0) == (0, 1, None)
    assert parameters["mu_2"].item() < parameters["mu_1"].item()


def test_predict_requires_followers_used_in_training(simulated, undated_cascades):
    model = cascnet.train(undated_cascades, "seismic").model
    with pytest.raises(CascnetError, match="needs the column 'followers'"):
        model.predict(as_frame(simulated).drop("followers"))


def test_predict_requires_absolute_times_used_in_training(simulated, undated_cascades):
    model = cascnet.train(simulated, "petm").model
    with pytest.raises(CascnetError, match="needs absolute times"):
        model.predict(undated_cascades)


def test_frrpp_identifies_informative_feature_and_predicts_without_events():
    rng = np.random.default_rng(0)
    items = rng.random((300, 2))
    delays = [
        np.append(0, np.sort(rng.exponential(3000, rng.poisson(5 + 60 * appeal))))
        for appeal in items[:, 0]
    ]
    cascades = replace(create_cascades(*delays), items=items, item_names=("appeal", "noise"))
    run = cascnet.train(cascades, "frrpp", horizon="5h")
    weights = run.metrics["fit"]["feature_weights"]
    assert weights["appeal"] > 5 * abs(weights["noise"])

    roots = cascades.take(np.arange(300), np.ones(300, int))
    predictions = run.model.predict_unpublished(roots)
    assert predictions.equals(run.model.predict_unpublished(cascades))
    assert np.corrcoef(predictions["predicted_size"], cascades.lengths)[0, 1] > 0.9
    with pytest.raises(CascnetError, match="appeal, noise"):
        run.model.predict(create_cascades(*delays))


@pytest.mark.parametrize("is_planned", [False, True])
def test_hip_uses_future_stimulus_only_if_planned(is_planned):
    rng = np.random.default_rng(0)
    stimulus_delays = np.arange(24) * 3600.0
    amounts = rng.exponential(5, (40, 24))
    delays = [np.append(0, (stimulus_delays + 1).repeat(rng.poisson(4 * row))) for row in amounts]
    stimulus = np.stack(np.broadcast_arrays(stimulus_delays, amounts), axis=2)
    cascades = replace(create_cascades(*delays), stimulus=stimulus, provides=("stimulus",))
    model = cascnet.train(cascades, "hip", observe="12h", planned_stimulus=is_planned).model
    assert model.fitted_parameters(cascades)["mu"].median() == pytest.approx(4, rel=0.15)

    altered_stimulus = stimulus.copy()
    altered_stimulus[:, 12:, 1] *= 3
    altered_cascades = replace(cascades, stimulus=altered_stimulus)
    has_changed = not model.predict(altered_cascades).equals(model.predict(cascades))
    assert has_changed == is_planned


def test_newer_recovers_weibull_parameters_of_each_user():
    rng = np.random.default_rng(0)
    user_scales = [300, 1500]
    rows = []
    for cascade_id in range(60):
        root_user = cascade_id % 2
        delays = user_scales[root_user] * rng.weibull(1.5, 40)
        rows.append((cascade_id, 0.0, root_user, None))
        rows.extend(
            (cascade_id, delay, 100 + index, root_user) for index, delay in enumerate(delays)
        )
    cascades = read_rows("cascade time user parent_user", *rows)

    model = cascnet.train(cascades, {"name": "newer", "penalty": 0.1}, horizon="2h").model
    parameters = model.fitted_parameters(cascades)
    assert (parameters["root_scale"][:2] * 3600).to_list() == pytest.approx(user_scales, rel=0.12)
    assert parameters["root_shape"][:2].to_list() == pytest.approx([1.5, 1.5], rel=0.15)


def test_seismic_condensing_old_events_preserves_forecast(simulated, monkeypatch):
    model = cascnet.train(simulated, "seismic").model
    model.set_buffers(cutoff=0.01)
    rng = np.random.default_rng(0)
    sizes = (9000, 14000)
    delays = np.concatenate([np.append(0, 3600 * rng.beta(0.6, 3, size - 1)) for size in sizes])
    followers = 10 * rng.pareto(1.5, len(delays))
    cascades = assemble_cascades(
        np.arange(2), np.repeat([0, 1], sizes), delays, followers=followers
    )

    condensed_growth = model.predict(cascades)["predicted_growth"]
    monkeypatch.setattr("cascnet.models.point_process.seismic.OLD_EVENT_BIN_COUNT", 10**6)
    exact_growth = model.predict(cascades)["predicted_growth"]
    assert not condensed_growth.equals(exact_growth)
    np.testing.assert_allclose(condensed_growth, exact_growth, rtol=1e-5)
