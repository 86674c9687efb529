"""Time steps, whole runs and prediction on a GPU, for this checkout and for release 0.1.0.

The data is 30,000 copies of the 1,187 cascades of `weibo_first_hour`. All copies of a cascade are
in the same split, and a user who occurs in only one cascade is a new user in each copy. Every
setting has its default value, except the number of epochs. This checkout uses captured steps and
the Triton kernels, unless `--eager` is given. The cache is off. Polars, Hydra and gensim are not
needed.

    mkdir release && git archive d2f03b8 cascnet | tar -x -C release
    python experiments/gpu_speed.py $CASCNET_DATA/weibo_first_hour --release release

Measurements:
    steps: Training without validation, after a warm-up. "busy %" is NVML's utilization.
    run: Preparation, `--epochs` epochs with validation, and prediction of the test split.
    seeds: Runs until early stopping: one seed, and then eight at once. Only for this checkout.
    scores: Validation msle after `--epochs` epochs, for `--seed-count` seeds. Nothing is timed, so
        all models run at the same time.
"""

import argparse
import csv
import json
import logging
import math
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

MODEL_NAMES = ("deephawkes", "deepcas", "cascn", "vacas", "casflow")
CHECKOUT_DIRECTORY = Path(__file__).parent.parent
MIN_TIMED_SECONDS = 2.5
# A whole epoch of the release takes up to 30 s, so its steps are timed on shorter ones.
RELEASE_STEPS_PER_EPOCH = 60
WARM_UP_CASCADE_COUNT = 150
CONCURRENT_SEED_COUNT = 8

EpochHook = Callable[[], None]


class Splits(NamedTuple):
    """The `Examples` of each split."""

    train: Any
    val: Any
    test: Any


class TrainingResult(NamedTuple):
    """A fitted model, the durations of its fit, and its logged values by epoch."""

    model: Any
    prepare_seconds: float
    fit_seconds: float
    curve: list[dict[str, float]]


class TimingFinished(Exception):
    """Stops a fit of which enough epochs have been timed."""


class CheckoutAdapter:
    """The version-dependent calls, for this checkout."""

    def find_frequent_users(self, observed: Any, min_cascades: int) -> np.ndarray:
        from cascnet.features.users import find_frequent_users

        return find_frequent_users(observed, min_cascades)

    def get_model_class(self, model_name: str) -> Any:
        from cascnet.models.registry import get_model_class

        return get_model_class(model_name)

    def fit_model(
        self, config: Any, splits: Splits, on_epoch_end: EpochHook | None
    ) -> TrainingResult:
        from pytorch_lightning.callbacks import LambdaCallback

        from cascnet import CascadeDataModule, DataSplits
        from cascnet.training.fitting import fit_model

        callbacks = []
        if on_epoch_end is not None:
            callbacks.append(LambdaCallback(on_train_epoch_end=lambda *_: on_epoch_end()))
        datamodule = CascadeDataModule.from_splits(DataSplits(*splits), config.task)
        model, report = fit_model(config, datamodule, callbacks)
        timings = report.timings
        return TrainingResult(
            model, timings["prepare_seconds"], timings["fit_seconds"], report.curve
        )


class ReleaseAdapter:
    """The version-dependent calls, for release 0.1.0, whose names this checkout does not have."""

    def find_frequent_users(self, observed: Any, min_cascades: int) -> np.ndarray:
        users: Any = import_module("cascnet.features.users")
        return users.frequent_users(observed, min_cascades)

    def get_model_class(self, model_name: str) -> Any:
        registry: Any = import_module("cascnet.models.registry")
        return registry.model_class(model_name)

    def fit_model(
        self, config: Any, splits: Splits, on_epoch_end: EpochHook | None
    ) -> TrainingResult:
        fitting: Any = import_module("cascnet.training.fitting")
        options = {} if on_epoch_end is None else {"watch": lambda _: on_epoch_end()}
        model, report = fitting.fit_model(config, splits.train, splits.val, **options)
        return TrainingResult(
            model, report["prepare_seconds"], report["fit_seconds"], report["curve"]
        )


class Worker:
    """Measures the version of cascnet that is on the import path."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.adapter = ReleaseAdapter() if arguments.is_release else CheckoutAdapter()
        self.splits = self.load_splits()

    def load_splits(self) -> Splits:
        """Copy the cascades until there are `--cascades`, and divide them by the split file."""
        import cascnet

        directory = self.arguments.directory
        examples = cascnet.Task("1h", "24h").select(cascnet.read(directory / "paths.txt")).examples
        recurring_users = self.adapter.find_frequent_users(examples.observed, 2)
        with (directory / "splits.csv").open() as file:
            split_by_id = {int(row["cascade"]): row["split"] for row in csv.DictReader(file)}
        split_names = np.array([split_by_id[cascade_id] for cascade_id in examples.observed.ids])
        copy_numbers, indices = np.divmod(np.arange(self.arguments.cascades), len(examples))
        splits = []
        for split_name in Splits._fields:
            mask = split_names[indices] == split_name
            split = examples.take(indices[mask])
            observed = split.observed
            offsets = observed.spread(copy_numbers[mask]) << 40
            users = np.where(np.isin(observed.user, recurring_users), 0, offsets) + observed.user
            splits.append(replace(split, observed=replace(observed, user=users)))
        return Splits(*splits)

    def train_model(
        self,
        model_name: str,
        splits: Splits,
        seed: int = 0,
        on_epoch_end: EpochHook | None = None,
        **trainer_options: Any,
    ) -> TrainingResult:
        """Fit a model with its default settings and `trainer_options`."""
        from cascnet.training.config import RunConfig

        fit = {"cuda_graphs": "auto"} if os.environ["CASCNET_KERNELS"] == "on" else {}
        config = RunConfig.from_dict(
            {"model": {"name": model_name}, "trainer": trainer_options, "fit": fit, "seed": seed}
        )
        return self.adapter.fit_model(config, splits, on_epoch_end)

    def run_warm_up(self, model_name: str) -> None:
        """Train and predict on a few cascades, which compiles or loads the kernels."""
        splits = Splits(
            *(split.take(np.arange(len(split))[:WARM_UP_CASCADE_COUNT]) for split in self.splits)
        )
        self.train_model(model_name, splits, max_epochs=1).model.forecast(splits.test.observed)

    def measure_steps(self, model_name: str) -> dict[str, float]:
        """Return the median time of a step after the first epoch, and the GPU's utilization."""
        batch_size = self.adapter.get_model_class(model_name).fit_defaults.batch_size
        step_count = math.ceil(len(self.splits.train) / batch_size)
        if self.arguments.is_release:
            step_count = min(step_count, RELEASE_STEPS_PER_EPOCH)
        epoch_end_times: list[float] = []
        utilization_by_time: dict[float, int] = {}
        stop_event = threading.Event()

        def record_epoch_end() -> None:
            epoch_end_times.append(time.perf_counter())
            timed_seconds = epoch_end_times[-1] - epoch_end_times[0]
            if len(epoch_end_times) > 2 and timed_seconds > MIN_TIMED_SECONDS:
                raise TimingFinished

        def sample_utilization() -> None:
            while not stop_event.wait(0.1):
                utilization_by_time[time.perf_counter()] = torch.cuda.utilization()

        if torch.cuda.is_available():
            threading.Thread(target=sample_utilization, daemon=True).start()
        with suppress(TimingFinished):
            self.train_model(
                model_name,
                self.splits,
                on_epoch_end=record_epoch_end,
                limit_val_batches=0,
                limit_train_batches=step_count,
            )
        stop_event.set()
        step_seconds = float(np.median(np.diff(epoch_end_times))) / step_count
        utilization = [
            value
            for timestamp, value in utilization_by_time.copy().items()
            if timestamp > epoch_end_times[0] + 0.5
        ]
        return {
            "ms per step": 1000 * step_seconds,
            "cascades per s": batch_size / step_seconds,
            "busy %": statistics.mean(utilization) if utilization else math.nan,
        }

    def measure_run(self, model_name: str) -> dict[str, float]:
        """Return the durations of a whole run, and the rate of predicting the training split."""
        start_time = time.perf_counter()
        result = self.train_model(model_name, self.splits, max_epochs=self.arguments.epochs)
        result.model.forecast(self.splits.test.observed)
        run_end_time = time.perf_counter()
        result.model.forecast(self.splits.train.observed)
        return {
            "run s": run_end_time - start_time,
            "prepare s": result.prepare_seconds,
            "fit s": result.fit_seconds,
            "predictions per s": len(self.splits.train) / (time.perf_counter() - run_end_time),
        }

    def measure_seeds(self, model_name: str) -> dict[str, float]:
        """Return the duration of one run, and of several concurrent runs on the same device."""
        from cascnet.training.gpu_sharing import run_concurrently

        def run_seed(seed: int) -> int:
            result = self.train_model(model_name, self.splits, seed)
            result.model.forecast(self.splits.test.observed)
            return len(result.curve)

        start_time = time.perf_counter()
        epoch_count = run_seed(0)
        single_end_time = time.perf_counter()
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        jobs = [partial(run_seed, seed) for seed in range(CONCURRENT_SEED_COUNT)]
        epoch_counts = run_concurrently(jobs, device)
        group_seconds = time.perf_counter() - single_end_time
        single_seconds = single_end_time - start_time
        return {
            "one seed s": single_seconds,
            "its epochs": epoch_count,
            "eight seeds s": group_seconds,
            "their mean epochs": statistics.mean(epoch_counts),
            "ratio": group_seconds / single_seconds,
        }

    def measure_scores(self, model_name: str) -> dict[str, float]:
        """Return the best validation msle of one seed."""
        result = self.train_model(
            model_name, self.splits, self.arguments.seed, max_epochs=self.arguments.epochs
        )
        return {"val msle": min(values["val_msle"] for values in result.curve)}


MEASUREMENTS = {
    "steps": Worker.measure_steps,
    "run": Worker.measure_run,
    "seeds": Worker.measure_seeds,
    "scores": Worker.measure_scores,
}


def run_worker(arguments: argparse.Namespace) -> None:
    """Print one line of JSON per model and measurement."""
    logging.getLogger("cascnet").setLevel("WARNING")
    worker = Worker(arguments)
    for model_name in arguments.models:
        if arguments.measurements != ["scores"]:
            worker.run_warm_up(model_name)
        for measurement in arguments.measurements:
            values = MEASUREMENTS[measurement](worker, model_name)
            result = {"measurement": measurement, "model": model_name, **values}
            print(json.dumps(result), flush=True)


def start_worker(
    arguments: argparse.Namespace,
    version: str,
    model_names: Sequence[str],
    measurements: list[str],
    seed: int = 0,
) -> subprocess.Popen[str]:
    """Run this script in a process that imports the `version` "current" or "release"."""
    is_release = version == "release"
    command = [sys.executable, "-P", __file__, str(arguments.directory), "--worker"]
    command += ["--cascades", str(arguments.cascades), "--epochs", str(arguments.epochs)]
    command += ["--seed", str(seed), "--models", *model_names, "--measurements", *measurements]
    if is_release:
        command.append("--is-release")
    environment = os.environ | {
        "PYTHONPATH": str(arguments.release if is_release else CHECKOUT_DIRECTORY),
        "CASCNET_CACHE": "off",
        "CASCNET_KERNELS": "off" if is_release or arguments.eager else "on",
    }
    if measurements == ["scores"]:
        environment["OMP_NUM_THREADS"] = "1"
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def read_results(process: subprocess.Popen[str]) -> Iterator[dict[str, Any]]:
    """Yield the results of a worker process as it prints them."""
    assert process.stdout is not None
    yield from map(json.loads, process.stdout)
    if process.wait():
        raise SystemExit(f"A worker failed with exit status {process.returncode}.")


def print_timings(arguments: argparse.Namespace, version: str) -> None:
    """Run the timed measurements of all models in one worker process."""
    skipped_names = {"scores", "seeds"} if version == "release" else {"scores"}
    measurements = [name for name in arguments.measurements if name not in skipped_names]
    if not measurements:
        return
    for result in read_results(start_worker(arguments, version, arguments.models, measurements)):
        label = f"{result.pop('measurement')}, {result.pop('model')}, {version}"
        values = ", ".join(f"{name} {value:,.3f}" for name, value in result.items())
        print(f"{label}: {values}", flush=True)


def print_scores(arguments: argparse.Namespace, version: str) -> None:
    """Run one worker process per model and seed, all at the same time."""
    processes_by_model = {
        model_name: [
            start_worker(arguments, version, [model_name], ["scores"], seed)
            for seed in range(arguments.seed_count)
        ]
        for model_name in arguments.models
    }
    for model_name, processes in processes_by_model.items():
        scores = [result["val msle"] for process in processes for result in read_results(process)]
        summary = f"{statistics.mean(scores):.3f} ± {statistics.stdev(scores):.3f}"
        print(f"scores, {model_name}, {version}: {summary}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("--release", type=Path, help="a directory with the release's package")
    parser.add_argument("--eager", action="store_true", help="use no graphs and no kernels")
    parser.add_argument("--models", nargs="+", default=MODEL_NAMES)
    parser.add_argument(
        "--measurements", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS)
    )
    parser.add_argument("--cascades", type=int, default=30_000)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--seed-count", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0, help=argparse.SUPPRESS)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--is-release", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        run_worker(arguments)
        return
    device_name = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
    print(f"{device_name}, PyTorch {torch.__version__}", flush=True)
    versions = ["current", "release"] if arguments.release else ["current"]
    for version in versions:
        print_timings(arguments, version)
    if "scores" in arguments.measurements:
        for version in versions:
            print_scores(arguments, version)


if __name__ == "__main__":
    main()
