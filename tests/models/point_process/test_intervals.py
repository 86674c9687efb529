"""Tests of the generative models on count tables and on windows of events."""

import numpy as np
import pytest
import torch
from scipy import stats

import cascnet
from cascnet import CascnetError, Task
from cascnet.models.point_process._series import sum_series_per_interval
from tests.count_tables import bin_events, read_series
from tests.helpers import fit_on_splits, split_cascades
from tests.models.point_process.processes import (
    build_untrained_model,
    create_cascades,
    pad_events,
    to_tensor,
)

PROCESS_NAMES = ("rpp", "bass", "hip", "spikem")
ENDS = np.array([200.0, 900, 1000, 2700])
COUNTS = np.array([5, 40, 0, 21])


def compute_rpp_means(mu, log_sigma):
    """Return each interval's mean count for an amplitude of 1, with the default attention."""
    masses = np.diff(stats.lognorm.cdf(ENDS / 3600, np.exp(log_sigma), 0, np.exp(mu)), prepend=0)
    attention = [5 / np.log(35 / 30), 40 / np.log(75 / 35), 75, 21 / np.log(96 / 75)]
    return masses * attention


def compute_bass_means(log_innovation, log_imitation):
    """Return each interval's mean count for a market of size 1."""
    innovation, imitation = np.exp([log_innovation, log_imitation])
    decay = np.exp(-(innovation + imitation) * ENDS / 3600)
    return np.diff((1 - decay) / (1 + imitation / innovation * decay), prepend=0)


@pytest.fixture(scope="module")
def events():
    """One cascade of about 400 events with log-normal delays."""
    delays = np.sort(np.random.default_rng(0).lognormal(7, 1, 400))
    return create_cascades(np.append(0, delays), published=1.6e9)


@pytest.mark.parametrize(
    ("name", "compute_means"), [("rpp", compute_rpp_means), ("bass", compute_bass_means)]
)
def test_interval_loss_matches_poisson_log_probabilities(name, compute_means):
    model = build_untrained_model(name, Task(), prior=False)
    statistics = model.compute_statistics(
        pad_events(model, read_series(list(zip(ENDS, COUNTS, strict=True))), 3600)
    )
    offsets = []
    for point in [(0, 0.7), (-2, 0.3), (1, -0.5), (-4, 0)]:
        means = compute_means(*point)
        log_likelihood = stats.poisson.logpmf(COUNTS, means * COUNTS.sum() / means.sum()).sum()
        loss = model.compute_loss(to_tensor(point)[:, None], statistics).item()
        offsets.append(loss + log_likelihood)
    # The loss omits the terms that do not depend on the parameters.
    np.testing.assert_allclose(offsets, offsets[0], rtol=1e-9)


@pytest.mark.parametrize("name", ["rpp", "bass"])
def test_interval_fit_approaches_event_fit(events, name):
    model = build_untrained_model(name, Task(), prior=False)
    expected = model.forecast(Task().cut(events)).growth[0]
    errors = []
    for interval_count in (4, 720):
        counts = cascnet.read(bin_events(events, np.linspace(0, 3600, interval_count + 1)[1:]))
        errors.append(abs(model.forecast(Task().cut(counts)).growth[0] / expected - 1))
    assert errors[1] < min(0.01, errors[0])


@pytest.mark.parametrize("name", ["hip", "spikem"])
def test_intervals_that_align_with_bins_give_event_fit(events, name):
    model = build_untrained_model(name, Task())
    counts = cascnet.read(bin_events(events, 100 * np.arange(1, 37)))
    expected = model.forecast(Task().cut(events)).growth
    np.testing.assert_allclose(model.forecast(Task().cut(counts)).growth, expected, rtol=1e-3)


@pytest.mark.parametrize("name", ["bass", "hip", "spikem"])
def test_forecast_is_proportional_to_large_counts(name):
    model = build_untrained_model(name, Task(), prior=name != "bass")
    scales = np.array([10**5, 10**11])
    series = [list(zip(ENDS, scale * np.array([20, 50, 6, 90]), strict=True)) for scale in scales]
    forecast = model.forecast(Task().cut(read_series(*series)))
    assert not any(status.startswith("fallback") for status in forecast.status)
    assert forecast.growth[1] == pytest.approx(10**6 * forecast.growth[0], rel=1e-3)


def test_series_is_summed_over_fractional_intervals():
    sums = sum_series_per_interval(to_tensor([[4, 2, 8]]), to_tensor([[0, 0.25, 0.25, 2.5, 3]]))
    torch.testing.assert_close(sums, to_tensor([[1, 0, 9, 4]]))


@pytest.mark.parametrize("name", PROCESS_NAMES)
def test_curve_and_intensity_continue_from_last_recorded_interval(events, name):
    model = build_untrained_model(name, Task())
    counts = cascnet.read(bin_events(events, [250, 700, 1100, 1500, 1800, 5000]))
    observed = Task().cut(counts)

    sizes = model.expected_curve(counts, [700, 1800, 2410, 2420, "24h"])["size"].to_numpy()
    rates = model.intensity(counts, [1300, 2415])["intensity"].to_numpy()

    assert sizes[:2].tolist() == events.count_before([[700, 1800]])[0].tolist()
    assert sizes[2] > sizes[1] + 10
    assert sizes[4] == pytest.approx(observed.size[0] + model.forecast(observed).growth[0])
    recorded_rate = np.diff(events.count_before([[1100, 1500]])).item() / 400
    assert recorded_rate / 2 < rates[0] < 2 * recorded_rate
    assert rates[1] == pytest.approx((sizes[3] - sizes[2]) / 10, rel=1e-3)


@pytest.mark.parametrize("name", PROCESS_NAMES)
def test_series_without_enough_intervals_gets_fallback(name):
    model = build_untrained_model(name, Task(), prior=False)
    counts = read_series([(5000, 9)], [(1000, 50), (2000, 20)])
    forecast = model.forecast(Task().cut(counts))
    assert forecast.status.tolist() == ["fallback_too_few_events"] * 2
    assert model.expected_curve(counts, ["30min", "2h"])["size"].is_finite().all()
    assert np.isfinite(model.embed_observed(Task().cut(counts))).all()


def test_embedding_transforms_fitted_parameters(events):
    model = build_untrained_model("rpp", Task())
    amplitude, mu, sigma, exposure = model.fitted_parameters(events).row(0)[2:-1]
    expected = [np.arcsinh(100 * amplitude), mu, *np.arcsinh([100 * sigma, 100 * exposure])]
    np.testing.assert_allclose(model.embed_observed(Task().cut(events)), [expected])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("hip", {}, "same window for all cascades"),
        ("spikem", {}, "same window for all cascades"),
        ("seismic", {"cutoff": "5min"}, "Set model.cutoff=null"),
        ("tideh", {"solver_step": "5min"}, "Set model.solver_step=null"),
    ],
)
def test_fixed_durations_are_rejected_for_event_windows(simulated, name, options, message):
    splits = split_cascades(simulated.take(np.arange(60)), observe_events=3)
    with pytest.raises(CascnetError, match=message):
        fit_on_splits(name, splits, options, task={"observe_events": 3})
