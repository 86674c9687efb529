"""Tests against the outputs of the authors' code. They are skipped if those files are absent."""

import json
from functools import partial
from math import exp, log, pi
from typing import NamedTuple

import numpy as np
import pytest
import torch

from cascnet import Task
from cascnet.models.factory import create_model
from cascnet.models.point_process import hip, rpp, seismic, spikem, tideh
from cascnet.models.point_process._kernels import (
    PlateauKernel,
    PowerLawKernel,
    compute_mixture_rates,
)
from cascnet.models.point_process._padded_events import PaddedEvents
from cascnet.models.point_process._renewal import solve_renewal_equation, solve_with_fixed_steps
from cascnet.models.point_process._scan import compute_decayed_basis, compute_decayed_sums
from cascnet.models.point_process.hawkes.kernel_families import compute_power_law_excitation
from cascnet.models.point_process.hawkes.statistics import merge_simultaneous_events
from cascnet.models.point_process.hawkesn import final_size_distribution
from tests.models.point_process.processes import (
    build_untrained_model,
    create_cascades,
    create_parameters,
    to_tensor,
)


class Oracle(NamedTuple):
    """The results of a reference implementation, and the columns of its input table."""

    results: dict | list
    columns: np.ndarray | None


@pytest.fixture
def load_oracle(real_data):
    def load_files(name, table_name=None):
        directory = real_data.parent / "reference" / "oracles" / name
        if not directory.is_dir():
            pytest.skip(f"the oracle directory {name} does not exist")
        columns = None
        if table_name is not None:
            columns = np.loadtxt(directory / f"{table_name}.csv", delimiter=",", skiprows=1).T
        return Oracle(json.loads((directory / "expected.json").read_text()), columns)

    return load_files


def assert_close(actual, expected, relative_tolerance=1e-9):
    assert actual == pytest.approx(expected, rel=relative_tolerance, abs=1e-12)


def create_events(times, end_time):
    """Create one cascade in the oracle's time unit. Events at `end_time` are included."""
    return PaddedEvents(None, times, np.array([len(times)]), to_tensor([end_time]))


def test_szabo_huberman_matches_oracle(load_oracle):
    results, (_, early_counts, final_counts) = load_oracle("szabo", "counts")
    delays = [
        np.repeat([0.0, 1, 3], [1, int(early_count), int(final_count - early_count)])
        for early_count, final_count in zip(early_counts, final_counts, strict=True)
    ]
    train = Task(2, 4).select(create_cascades(*delays)).examples
    observed = Task(2, 4).cut(create_cascades(np.append(0, np.ones(1000))))
    expected_sizes = {
        "median": 1000 * exp(results["alpha"]),
        "mean": results["prediction_for_n_1000"],
    }
    for estimate, expected_size in expected_sizes.items():
        model = create_model("loglinear", form="szabo_huberman", estimate=estimate)
        model.learn(train, train)
        assert_close(1000 + model.forecast(observed).growth[0], expected_size, 1e-12)


def test_rpp_likelihood_and_fit_match_oracle(load_oracle):
    cases, times = load_oracle("rpp", "events")
    for case in cases:
        model = build_untrained_model("rpp", Task(3600), m=case["m"], prior=False)
        model.set_buffers(gamma=[case["alpha"], case["beta"]])
        log_times = to_tensor([np.log(times)])
        statistics = rpp.RPPStatistics.from_log_times(
            log_times, torch.ones_like(log_times), to_tensor([3600]), case["m"]
        )
        # The model's loss omits the terms that do not depend on the parameters.
        constant = np.log(times * np.sqrt(2 * pi) / (case["m"] + np.arange(len(times)))).sum()

        expected = case["at_mu7_sigma1p5"]
        raw_parameters = to_tensor([[7], [log(1.5)]]).requires_grad_()
        loss = model.compute_loss(raw_parameters, statistics)
        assert_close(loss.item() + constant, expected["objective"])
        amplitude = model.decode_parameters(raw_parameters, statistics)["amplitude"]
        assert_close(amplitude.item(), expected["lambda"])
        (raw_gradient,) = torch.autograd.grad(loss, raw_parameters)
        gradient = raw_gradient[:, 0] / to_tensor([1, 1.5])
        assert_close(gradient.tolist(), expected["grad_mu_sigma"])

        parameters = model.fitted_parameters(create_cascades(np.append(0, times))).row(
            0, named=True
        )
        raw_optimum = to_tensor([[parameters["mu"] + log(3600)], [log(parameters["sigma"])]])
        optimal_loss = model.compute_loss(raw_optimum, statistics).item()
        assert optimal_loss + constant < case["fit"]["objective"] + 1e-3


def test_petm_forecast_matches_oracle(load_oracle):
    for case in load_oracle("petm_frrpp").results:
        model = create_model("petm", epsilon=case["epsilon"], offset=1e-14)
        parameters = create_parameters(
            amplitude=case["c"], gamma=case["gamma"], alpha=case["alpha"]
        )
        events = create_events(np.zeros(case["n"] + 1), case["start_min"])
        growth = model.expected(parameters, events, to_tensor([case["horizon_min"]])).item()
        assert_close(case["n"] + growth, case["ode_prediction_not_from_authors"])


@pytest.mark.parametrize("table_name", ["tweet", "sparse"])
def test_seismic_infectiousness_matches_oracle(load_oracle, table_name):
    results, (times, followers) = load_oracle("seismic", table_name)
    kernel = PlateauKernel(300, results["constants"]["theta"], results["constants"]["c"])
    for point in results["kernel"]:
        assert_close(kernel.compute_density(to_tensor([point["s"]])).item(), point["pdf"])

    kernel_mass = kernel.height * 300 * (1 + 1 / kernel.theta)
    for row in results[table_name]:
        observed_mask = times <= row["t"]
        ages = to_tensor([row["t"] - times[observed_mask]])
        marks = to_tensor([followers[observed_mask]])
        durations = to_tensor([np.clip(row["t"] / 2, 300, 7200)])
        activity = seismic.compute_recent_activity(kernel, ages, marks, durations)
        infectiousness = (activity.weighted_reshares / activity.weighted_exposures).item()
        assert_close(infectiousness, row["infectiousness"])

        factors = seismic.compute_confidence_factors(activity.reshare_counts.numpy())[:, 0]
        assert_close((infectiousness * factors).tolist(), [row["p_low"], row["p_up"]])

        # The authors' rounded height makes the kernel's mass differ slightly from 1. Their code
        # nevertheless assumes a mass of 1 for ages up to the cutoff.
        total_mass = torch.where(ages <= 300, 1, to_tensor(kernel_mass))
        remaining_exposures = (marks * (total_mass - kernel.compute_cdf(ages))).sum().item()
        assert_close(infectiousness * remaining_exposures, row["numerator"])


class HawkesTerms(NamedTuple):
    """The terms of a Hawkes likelihood, in the oracle's parameterization.

    Attributes:
        rates: The rate at each distinct reshare time, and finally at the end time.
        event_counts: The number of reshares at each of those times.
        compensator: The integral of the rate up to the end time.
        total_children: The expected number of children of the events, over all time.
    """

    rates: torch.Tensor
    event_counts: torch.Tensor
    compensator: float
    total_children: float


def compute_hawkes_terms(case, times, marks, end_time):
    merged = merge_simultaneous_events(create_events(times, end_time), marks)
    gaps = merged.times.diff()
    marks = merged.marks[:, :-1]
    theta = to_tensor([case["theta"]])
    if case.get("c"):
        basis_rates = compute_mixture_rates(
            case["c"], 2 * end_time, log_spacing=0.2, tolerance=1e-10
        )
        kernel = PowerLawKernel(to_tensor([[case["c"]]]), theta[None])
        basis = compute_decayed_basis(gaps, marks, basis_rates)
        excitation = compute_power_law_excitation(kernel, basis_rates, basis, marks.sum(1))
        rates = excitation.unscaled_rates
        compensator = excitation.compensator
        branching = case["K"] * case["c"] ** -case["theta"] / case["theta"]
    else:
        decayed_sums = compute_decayed_sums(gaps, marks, theta)
        rates = theta * decayed_sums
        compensator = marks.sum() - decayed_sums[:, -1]
        branching = case["K"]
    return HawkesTerms(
        rates=branching * rates[0],
        event_counts=merged.event_counts[0, 1:],
        compensator=branching * compensator.item(),
        total_children=branching * marks.sum().item(),
    )


def test_marked_hawkes_likelihood_matches_oracle(load_oracle):
    results, (times, followers) = load_oracle("marked_hawkes", "cascade")
    evently_cases = [case | case["par"] for case in results["evently"]]
    for case in results["fixed"] + evently_cases:
        observed_mask = times <= case["T"]
        marks = followers[observed_mask] ** case.get("beta", 0)
        terms = compute_hawkes_terms(case, times[observed_mask], marks, case["T"])
        if case["A1"] != "NA":
            assert_close(terms.total_children - terms.compensator, case["A1"])
        if "nll" in case:
            terms = compute_hawkes_terms(case, times[observed_mask], marks, case["t_last"])
            log_rate_sum = (terms.event_counts * terms.rates.log()).sum().item()
            assert_close(terms.compensator, case["compensator"])
            assert_close(terms.compensator - log_rate_sum, case["nll"])
        else:
            assert_close(terms.rates[-1].item(), case["intensity_at_600"])


@pytest.mark.parametrize(
    ("kernel", "oracle_key", "oracle_loss"),
    [("power_law", "PL", 147.922), ("exponential", "EXP", 147.874)],
)
def test_marked_hawkes_fit_reaches_oracle_likelihood(load_oracle, kernel, oracle_key, oracle_loss):
    results, (times, followers) = load_oracle("marked_hawkes", "cascade")
    mark_power = results["notebook_ipopt"][oracle_key]["beta"]
    window = 590.000001
    model = build_untrained_model(
        "hawkes", Task(window), kernel=kernel, background="none", prior=False, max_branching=0.9999
    )
    model.set_buffers(mark_power=mark_power, mark_scale=1.016 / (1.016 - mark_power))
    parameters = model.fitted_parameters(create_cascades(times, followers=followers))
    # Converting from windows to seconds adds log(window) for each of the 42 reshares.
    assert 42 * log(window) - parameters["log_likelihood"].item() <= oracle_loss


def test_hawkesn_likelihood_and_final_size_match_oracle(load_oracle):
    results, times = load_oracle("hawkesn", "events")
    model = create_model("hawkesn", prior=False)
    statistics = model.compute_statistics(create_events(times, times[-1]))
    for case in results["fixed"]:
        parameters = to_tensor([case["K"], case["theta"], case["N"]]).requires_grad_()
        amplitude, rate, population = parameters
        raw_parameters = torch.stack([rate, population / len(times) - 1]).log()[:, None]
        terms = model.compute_likelihood_terms(raw_parameters, statistics)
        loss = amplitude * terms.exposure - (len(times) - 1) * amplitude.log() - terms.log_rate_sum
        (gradient,) = torch.autograd.grad(loss, parameters)
        assert_close(case["K"] * terms.exposure.item(), case["compensator"])
        assert_close(loss.item(), case["nll_correct_not_from_authors"])
        assert_close(gradient.tolist(), case["grad_K_theta_N"])

    for case in results["size_distribution"]["cases"]:
        probabilities = final_size_distribution(3, 100, case["n_observed"], case["I_start"])
        assert_close(probabilities.tolist(), case["pmf"])


def test_hip_series_and_fit_match_oracle(load_oracle):
    results, (_, stimulus, views) = load_oracle("hip", "video")
    expected = results["fixed"]
    parameters = create_parameters(strength=expected["params"]["C"], **expected["params"])
    series = hip.compute_hip_series(parameters, to_tensor([stimulus]))
    assert_close(series[0].tolist(), expected["series"])
    kernel_mass = hip.compute_kernel_mass(parameters["c"], parameters["theta"])
    branching = (parameters["strength"] * kernel_mass).item()
    assert_close(1 / (1 - branching), expected["endo"], 5e-4)  # The authors truncate the sum.

    model = create_model("hip", bins=90, prior=False)
    statistics = hip.HIPStatistics(to_tensor([views[:90]]), to_tensor([stimulus[:90]]))
    minimum = model.minimize_loss(statistics)
    parameters = model.decode_parameters(minimum.x, statistics)
    residuals = hip.compute_hip_series(parameters, statistics.stimulus) - statistics.counts
    assert residuals.square().mean().item() / 2 <= expected["cost_90"] * (1 + 1e-6)


def test_spikem_series_matches_oracle(load_oracle):
    for case in load_oracle("spikem").results:
        values = next(iter(case.values()))
        population, virulence, _, shock_bin, shock, noise, period, depth, phase_shift = values
        parameters = create_parameters(
            population=population,
            virulence=virulence,
            shock=shock,
            noise=noise,
            depth=depth,
            phase=phase_shift / period,
        )
        series = spikem.compute_spikem_series(parameters, 95, to_tensor([period]), shock_bin)
        assert series[0].tolist() == pytest.approx(case["dB"][1:], abs=1e-9)


class TiDeHInputs(NamedTuple):
    """The oracle's tweet up to one window, and the authors' constants, with times in windows."""

    kernel: PlateauKernel
    events: PaddedEvents
    marks: torch.Tensor
    statistics: tideh.TiDeHStatistics
    default_shape: torch.Tensor


def prepare_tideh_inputs(oracle, window_hours):
    hours, followers = oracle.columns
    observed_mask = hours < window_hours
    kernel = PlateauKernel.create_normalized(0.08333 / window_hours, 0.242)
    events = create_events(hours[observed_mask] / window_hours, end_time=1)
    marks = events.pad_values(followers[observed_mask])
    spans = tideh.estimate_span_infectiousness(
        kernel, events, marks, steps_per_window=window_hours, steps_per_span=4
    )
    days = (oracle.results["t0"] + spans.midpoints * window_hours) / 24
    statistics = tideh.TiDeHStatistics(spans.infectiousness, spans.midpoints, days)
    default_shape = to_tensor([[0.424], [0.125], [log(48 / window_hours)]])
    return TiDeHInputs(kernel, events, marks, statistics, default_shape)


def test_tideh_estimates_and_fit_match_oracle(load_oracle):
    oracle = load_oracle("tideh", "sample")
    for case in oracle.results["full_fit"]:
        window_hours = case["T"]
        inputs = prepare_tideh_inputs(oracle, window_hours)
        assert_close(inputs.statistics.infectiousness[0].tolist(), case["window_p"])

        minimum = tideh.fit_shapes(inputs.default_shape, 0.99, inputs.statistics)
        swing, phase, log_lifetime = minimum.x[:, 0].tolist()
        amplitude = tideh.fit_amplitude(minimum.x, inputs.statistics).amplitude.item()
        actual = [amplitude, swing, phase, exp(log_lifetime) * window_hours / 24]
        assert_close(actual, [case[key] for key in ("p0", "r0", "phi0_days", "tau_days")], 1e-5)


def compute_future_infectiousness(amplitude, shape, start_hour, window_hours, times_after_end):
    times = 1 + times_after_end
    days = (start_hour + times * window_hours) / 24
    return amplitude * tideh.compute_unit_curve(shape, times, days)


def test_tideh_forecast_matches_oracle(load_oracle):
    oracle = load_oracle("tideh", "sample")
    for case in oracle.results["fixed_shape"]:
        window_hours = case["T"]
        inputs = prepare_tideh_inputs(oracle, window_hours)
        amplitude = tideh.fit_amplitude(inputs.default_shape, inputs.statistics).amplitude
        assert_close(amplitude.item(), case["p0"])

        infectiousness = partial(
            compute_future_infectiousness,
            amplitude,
            inputs.default_shape,
            oracle.results["t0"],
            window_hours,
        )
        solver_arguments = {
            "kernel": inputs.kernel,
            "ages": inputs.events.ages,
            "marks": inputs.marks,
            "durations": to_tensor([168 / window_hours - 1]),
            "branching": to_tensor([min(case["mean_followers_excl_root"], 1 / case["p_max"])]),
            "infectiousness": infectiousness,
        }
        for step_hours, key in ((0.1, "future_total"), (0.01, "future_total_dt_0p01")):
            growth = solve_with_fixed_steps(**solver_arguments, step_size=step_hours / window_hours)
            assert_close(growth.item(), case[key])
        growth = solve_renewal_equation(**solver_arguments, cell_count=tideh.SOLVER_CELL_COUNT)
        assert_close(growth.item(), case["future_total_dt_0p01"], 0.02)
