"""Tests of likelihoods against quadrature, and of fits and forecasts against simulation."""

from functools import partial
from math import log

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp
from scipy.stats import lognorm, nbinom

from cascnet import Task
from cascnet.models.point_process.hawkesn import compute_sir_infections
from tests.models.point_process.processes import (
    build_untrained_model,
    create_cascades,
    create_parameters,
    pad_events,
    simulate_branching_process,
    simulate_reinforced_process,
    to_tensor,
)

TIMES = np.array([0, 0.02, 0.05, 0.11, 0.11, 0.3, 0.42, 0.77])
DISTINCT_TIMES = np.unique(TIMES)
FOLLOWERS = np.array([90, 4, 1, 30, 7, 2, 11, 5.0])
TASK = Task(1, 5)


def compute_log_likelihood(compute_rate, times, amplitude=1):
    """Compute the log-likelihood of the reshares in a window of length 1, by quadrature."""
    intervals = zip(times, [*times[1:], 1], strict=True)
    compensator = amplitude * sum(quad(compute_rate, start, stop)[0] for start, stop in intervals)
    return sum(log(amplitude * compute_rate(time)) for time in times[1:]) - compensator


def compute_lomax_density(ages, cutoff=0.1, theta=0.7):
    return theta * cutoff**theta * (ages + cutoff) ** -(1 + theta)


def compute_exponential_density(ages, rate=10):
    return rate * np.exp(-rate * ages)


@pytest.mark.parametrize(
    ("background", "raw_background"), [("none", []), ("root", [0.3]), ("constant", [0.3])]
)
@pytest.mark.parametrize(
    ("kernel", "raw_kernel", "compute_density"),
    [
        ("power_law", [log(0.1), log(0.7)], compute_lomax_density),
        ("exponential", [log(0.1)], compute_exponential_density),
    ],
)
def test_hawkes_likelihood_matches_quadrature(
    kernel, raw_kernel, compute_density, background, raw_background
):
    model = build_untrained_model("hawkes", TASK, kernel=kernel, background=background, prior=False)
    model.set_buffers(mark_power=0.5, mark_scale=2)
    events = pad_events(model, create_cascades(TIMES, followers=FOLLOWERS), window=1)
    raw_parameters = to_tensor(raw_kernel + raw_background)[:, None]
    decoded = model.decode_parameters(raw_parameters, model.compute_statistics(events))
    parameters = {name: values.item() for name, values in decoded.items()}
    child_counts = parameters["branching"] * FOLLOWERS**0.5 / 2
    child_counts[0] = parameters.get("root_children", child_counts[0])

    def compute_rate(time):
        is_earlier = time > TIMES
        excitation = child_counts[is_earlier] @ compute_density(time - TIMES[is_earlier])
        return parameters.get("background", 0) + excitation

    expected = compute_log_likelihood(compute_rate, TIMES)
    assert parameters["log_likelihood"] == pytest.approx(expected, abs=1e-3)


def count_earlier_events(time):
    return np.sum(time > DISTINCT_TIMES)


def compute_rpp_rate(raw_parameters, time):
    mu, log_sigma = raw_parameters
    reshare_count = count_earlier_events(time) - 1
    return lognorm.pdf(time, np.exp(log_sigma), scale=np.exp(mu)) * (30 + reshare_count)


def compute_petm_rate(raw_parameters, time):
    gamma, log_alpha = raw_parameters
    increments = np.exp(-np.exp(log_alpha) * np.arange(count_earlier_events(time)))
    return (time + 0.02) ** -gamma * (30 + increments.sum())


def compute_bass_rate(raw_parameters, time):
    innovation, imitation = np.exp(raw_parameters)
    decay = np.exp(-(innovation + imitation) * time)
    adopted_fraction = (1 - decay) / (1 + imitation / innovation * decay)
    return (innovation + imitation * adopted_fraction) * (1 - adopted_fraction)


def compute_hawkesn_rate(raw_parameters, time):
    recovery_rate, susceptible_ratio = np.exp(raw_parameters)
    population = len(DISTINCT_TIMES) * (1 + susceptible_ratio)
    ages = time - DISTINCT_TIMES[time > DISTINCT_TIMES]
    return (1 - len(ages) / population) * compute_exponential_density(ages, recovery_rate).sum()


@pytest.mark.parametrize(
    ("name", "compute_unit_rate"),
    [
        ("rpp", compute_rpp_rate),
        ("petm", compute_petm_rate),
        ("bass", compute_bass_rate),
        ("hawkesn", compute_hawkesn_rate),
    ],
)
def test_poisson_likelihood_matches_quadrature_up_to_constant(name, compute_unit_rate):
    model = build_untrained_model(name, TASK, prior=False)
    statistics = model.compute_statistics(
        pad_events(model, create_cascades(DISTINCT_TIMES), window=1)
    )
    differences = []
    for raw_values in ([0.3, -0.2], [1.4, 0.6], [-0.5, 0.1]):
        raw_parameters = to_tensor(raw_values)[:, None]
        amplitude = model.decode_parameters(raw_parameters, statistics)["amplitude"].item()
        log_likelihood = compute_log_likelihood(
            partial(compute_unit_rate, raw_values), DISTINCT_TIMES, amplitude
        )
        differences.append(log_likelihood + model.compute_loss(raw_parameters, statistics).item())
    assert np.ptp(differences) < 1e-4


def assert_recovers_parameters(model, simulate_times, expected, cascade_count=30):
    """Assert that the median fit of simulated cascades is within 15% of `expected`."""
    rng = np.random.default_rng(0)
    cascades = create_cascades(*(simulate_times(rng) for _ in range(cascade_count)))
    medians = model.fitted_parameters(cascades).select(*expected).median().row(0, named=True)
    assert medians == pytest.approx(expected, rel=0.15)


def test_rpp_recovers_simulated_parameters():
    ageing = lognorm(0.8, scale=np.exp(-1.5))

    def simulate_times(rng):
        return simulate_reinforced_process(
            rng, lambda counts: 3 * (30 + counts), ageing.ppf, ageing.cdf(1)
        )

    model = build_untrained_model("rpp", TASK, prior=False)
    assert_recovers_parameters(model, simulate_times, {"amplitude": 3, "mu": -1.5, "sigma": 0.8})


def test_petm_recovers_simulated_parameters():
    def simulate_times(rng):
        return simulate_reinforced_process(
            rng,
            compute_reinforcement=lambda counts: 20 * (30 + np.cumsum(np.exp(-0.01 * counts))),
            invert_ageing=lambda ageing: (ageing / 2 + 0.02**0.5) ** 2 - 0.02,
            total_ageing=2 * (1.02**0.5 - 0.02**0.5),
        )

    model = build_untrained_model("petm", TASK, prior=False)
    expected = {"amplitude": 20, "gamma": 0.5, "alpha": 0.01}
    assert_recovers_parameters(model, simulate_times, expected)


def test_exponential_hawkes_recovers_simulated_parameters():
    def simulate_times(rng):
        sample_delays = partial(rng.exponential, 0.002)
        clusters = [
            start_time + simulate_branching_process(rng, 0.6, 0.6, sample_delays, end_time=1)
            for start_time in rng.random(200)
        ]
        return np.sort(np.concatenate([[0], *clusters]))

    model = build_untrained_model(
        "hawkes", TASK, kernel="exponential", background="constant", prior=False
    )
    expected = {"branching": 0.6, "background": 200, "rate": 500}
    assert_recovers_parameters(model, simulate_times, expected, cascade_count=10)


def test_power_law_hawkes_recovers_simulated_parameters():
    def simulate_times(rng):
        return simulate_branching_process(
            rng, 4000, 0.6, lambda count: 0.05 * rng.pareto(1.2, count), end_time=1
        )

    model = build_untrained_model("hawkes", TASK, prior=False)
    expected = {"branching": 0.6, "root_children": 4000, "cutoff": 0.05, "theta": 1.2}
    assert_recovers_parameters(model, simulate_times, expected)


def test_bass_recovers_simulated_parameters():
    def simulate_times(rng):
        fractions = rng.random(rng.poisson(2000))
        return np.append(0, np.sort(np.log((1 + 12 * fractions) / (1 - fractions)) / 6.5))

    model = build_untrained_model("bass", TASK, prior=False)
    expected = {"amplitude": 2000, "innovation": 0.5, "imitation": 6}
    assert_recovers_parameters(model, simulate_times, expected)


def test_rpp_quantiles_match_negative_binomial_for_fixed_amplitude():
    model = build_untrained_model("rpp", TASK)
    model.set_buffers(gamma=[1e9, 1])
    events = pad_events(model, create_cascades(TIMES), window=1)
    quantiles = model.compute_growth_quantiles({}, events, to_tensor([200]))[0]
    expected = nbinom.ppf([0.05, 0.5, 0.95], 37, 37 / 237)
    assert quantiles.tolist() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("horizon", [1.01, 3, 200])
def test_renewal_solver_matches_sehp_closed_form(horizon):
    parameters = create_parameters(rate=2, branching=0.8, root_children=9)
    hawkes = build_untrained_model("hawkes", TASK, kernel="exponential")
    sehp = build_untrained_model("sehp", TASK)
    events = pad_events(hawkes, create_cascades(TIMES), window=1)
    numerical_growth = hawkes.expected(parameters, events, to_tensor([horizon]))
    closed_form_growth = sehp.expected(parameters, events, to_tensor([horizon]))
    assert numerical_growth.item() == pytest.approx(closed_form_growth.item(), rel=0.01)


def test_power_law_hawkes_forecast_matches_simulated_mean():
    rng = np.random.default_rng(0)

    def sample_children(times):
        """Return the times of the children that occur between the window and the horizon."""
        parent_times = times.repeat(rng.poisson(0.8, len(times)))
        child_times = parent_times + 0.5 * rng.pareto(0.6, len(parent_times))
        return child_times[(child_times >= 1) & (child_times < 24)]

    simulated_growth = np.zeros(4000)
    for trial in range(len(simulated_growth)):
        generation = sample_children(TIMES)
        while len(generation):
            simulated_growth[trial] += len(generation)
            generation = sample_children(generation)

    model = build_untrained_model("hawkes", TASK, background="none")
    parameters = create_parameters(branching=0.8, cutoff=0.5, theta=0.6)
    events = pad_events(model, create_cascades(TIMES), window=1)
    growth = model.expected(parameters, events, to_tensor([24]))
    assert growth.item() == pytest.approx(simulated_growth.mean(), rel=0.05)


@pytest.mark.parametrize("duration", [0.01, 1, 5, 100])
@pytest.mark.parametrize("contact_rate", [0.002, 0.03])
def test_sir_infections_match_ode_solver(contact_rate, duration):
    def compute_derivatives(_, state):
        susceptible, infectious = state
        infection_rate = contact_rate * susceptible * infectious
        return [-infection_rate, infection_rate - infectious]

    solution = solve_ivp(compute_derivatives, (0, duration), [100, 2.5], rtol=1e-9, atol=1e-12)
    final_susceptible = solution.y[0, -1]
    infections = compute_sir_infections(
        susceptible=to_tensor([100]),
        infectious=to_tensor([2.5]),
        contact_rate=to_tensor([contact_rate]),
        duration=to_tensor([duration]),
    )
    assert infections.item() == pytest.approx(100 - final_susceptible, rel=0.01)
