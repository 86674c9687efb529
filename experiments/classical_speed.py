"""Measure the cascades per second that the point processes fit and forecast, on one thread or GPU.

The directory holds n50.csv, n500.csv and n5000.csv: retweet cascades of those sizes, with the
columns cascade, t0_h, time_s and followers. They are repeated to fill a batch, observed for 24 h,
and forecast to 168 h. If the libraries hawkes-rs and intensify are installed, they are timed beside
the exponential Hawkes fit, and the log-likelihoods are compared.

    python experiments/classical_speed.py DIRECTORY [--device cpu]
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from measurement import measure_seconds

from cascnet import Cascades, Examples, Observed, Task, create_model
from cascnet.data.coverage import Coverage
from cascnet.data.timestamps import DAY, HOUR
from cascnet.data.trees import assemble_cascades
from cascnet.models.point_process.base import GenerativeModel
from cascnet.utils.devices import resolve_device

TASK = Task(DAY, 7 * DAY)
CASCADE_SIZES = (50, 500, 5000)
MIN_BATCH_SIZE = 200
REPEAT_COUNT = 3
# Log-likelihoods that differ by no more than this count as equal.
LIKELIHOOD_TOLERANCE = 0.01

# These options match the work of other implementations: no prior, and no correction factor.
BASE_OPTIONS = {"correction": "none", "prior": False}
TWEET_OPTIONS = {"correction": "none", "cutoff": "5min", "mean_followers": 100}
EXPONENTIAL_CASE = "hawkes, exponential"
MODEL_OPTIONS_BY_CASE: dict[str, dict[str, Any]] = {
    "rpp": {"name": "rpp", **BASE_OPTIONS},
    "hawkes, power law": {"name": "hawkes", **BASE_OPTIONS, "background": "none", "marks": False},
    EXPONENTIAL_CASE: {
        "name": "hawkes",
        **BASE_OPTIONS,
        "kernel": "exponential",
        "background": "constant",
        "max_branching": 0.999999,
        "marks": False,
    },
    "seismic": {
        "name": "seismic",
        **TWEET_OPTIONS,
        "theta": 0.2314843,
        "recent": ["5min", "2h"],
        "prior": False,
    },
    "tideh": {"name": "tideh", **TWEET_OPTIONS, "theta": 0.242, "shape": "each"},
}

# Fits the event times of one cascade, in windows, and returns the log-likelihood.
FitFunction = Callable[[np.ndarray], float]


def read_cascades(path: Path) -> Cascades:
    """Read one of the CSV files, without Polars."""
    event_ids, start_hours, delays, followers = np.loadtxt(path, delimiter=",", skiprows=1).T
    ids, first_indices, cascade_indices = np.unique(
        event_ids.astype(int), return_index=True, return_inverse=True
    )
    cascades = assemble_cascades(ids, cascade_indices, delays, followers=followers)
    return replace(cascades, published=start_hours[first_indices] * HOUR)


def measure_min_seconds(function: Callable[[], object]) -> float:
    """Return the shortest of several durations, since other processes can only add time."""
    return min(measure_seconds(function) for _ in range(REPEAT_COUNT))


def create_point_process(name: str, **options: Any) -> GenerativeModel:
    """Create an unfitted model for `TASK`."""
    model = create_model(name, **options)
    assert isinstance(model, GenerativeModel)
    return model.set_task(TASK)


def fit_with_hawkes_rs(times: np.ndarray) -> float:
    """Return the maximum log-likelihood that hawkes-rs finds."""
    from hawkes import univariate

    return -univariate.fit(times, 1.0).negative_log_likelihood


def fit_with_intensify(times: np.ndarray) -> float:
    """Return the maximum log-likelihood that intensify finds."""
    import intensify

    kernel = intensify.ExponentialKernel(alpha=0.5, beta=24.0)
    return intensify.Hawkes(mu=len(times) / 2, kernel=kernel).fit(times, T=1.0).log_likelihood


def find_reference_libraries() -> dict[str, FitFunction]:
    """Return the fit function of each reference library that is installed."""
    fit_functions: dict[str, FitFunction] = {}
    if find_spec("hawkes"):
        fit_functions["hawkes-rs"] = fit_with_hawkes_rs
    if find_spec("intensify"):
        fit_functions["intensify"] = fit_with_intensify
    return fit_functions


def fit_sequences(fit_function: FitFunction, sequences: list[np.ndarray]) -> np.ndarray:
    """Return the log-likelihood of each sequence of event times."""
    return np.array([fit_function(times) for times in sequences])


def compute_comparable_likelihoods(
    model: GenerativeModel, ids: np.ndarray, sequences: list[np.ndarray]
) -> np.ndarray:
    """Return the log-likelihoods of `model`, with the root counted as an event at time 0.

    The reference libraries count it so. Each sequence therefore gets an extra root, whose mark is
    so small that it excites no events.
    """
    mark_scale = 1e12
    cascade_indices = np.repeat(np.arange(len(ids)), [len(times) + 1 for times in sequences])
    delays = np.concatenate([np.append(0, times * DAY + 1e-6) for times in sequences])
    marks = np.concatenate([np.append(1, np.full(len(times), mark_scale)) for times in sequences])
    cascades = assemble_cascades(ids, cascade_indices, delays, followers=marks)
    marked_model = create_point_process("hawkes", **model.hparams)
    marked_model.set_buffers(mark_power=1, mark_scale=mark_scale, resolution=model.resolution)
    return marked_model.fitted_parameters(cascades)["log_likelihood"].to_numpy()


def compare_with_reference_libraries(model: GenerativeModel, observed: Observed) -> None:
    """Print the rate of each reference library, and how often either likelihood is higher."""
    sequences = np.split(observed.elapsed, observed.ptr[1:-1])
    log_likelihoods = compute_comparable_likelihoods(model, observed.ids, sequences)
    for name, fit_function in find_reference_libraries().items():
        differences = log_likelihoods - fit_sequences(fit_function, sequences)
        rate = len(sequences) / measure_min_seconds(partial(fit_sequences, fit_function, sequences))
        higher_count = (differences > LIKELIHOOD_TOLERANCE).sum()
        lower_count = (differences < -LIKELIHOOD_TOLERANCE).sum()
        summary = f"cascnet's likelihood is higher in {higher_count}, lower in {lower_count}"
        print(f"  {name:24}{rate:>10,.0f}   {summary}")


def measure_case(case: str, examples: Examples, batch: Observed, device: torch.device) -> None:
    """Fit the shared parameters on `examples`, and print the rate of forecasting `batch`."""
    model = create_point_process(**MODEL_OPTIONS_BY_CASE[case]).to(device)
    model.learn(examples, examples)
    if model.name == "tideh":
        model.set_buffers(swing=0.424, phase=0.125, lifetime=2)
    rate = len(batch) / measure_min_seconds(partial(model.forecast, batch))
    print(f"  {case:24}{rate:>10,.0f}", flush=True)
    if case == EXPONENTIAL_CASE and find_reference_libraries():
        compare_with_reference_libraries(model, examples.observed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--only", default="", help="run the cases whose name has this prefix")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--events", type=int, default=400_000, help="the event count of a batch")
    arguments = parser.parse_args()
    device = resolve_device(arguments.device)
    torch.set_num_threads(1)

    for size in CASCADE_SIZES:
        cascades = read_cascades(arguments.directory / f"n{size}.csv")
        examples = TASK.select(replace(cascades, coverage=Coverage(follow_up=np.inf))).examples
        copy_count = max(arguments.events // len(cascades.delay), MIN_BATCH_SIZE // len(cascades))
        batch = examples.observed.take(np.tile(np.arange(len(cascades)), copy_count))
        print(f"{size} events, in batches of {len(batch):,}, on {device}")
        for case in MODEL_OPTIONS_BY_CASE:
            if case.startswith(arguments.only):
                measure_case(case, examples, batch, device)


if __name__ == "__main__":
    main()
