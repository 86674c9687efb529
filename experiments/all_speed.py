"""Time every model and command, through Python and the shell, on a small and a large file.

A neural model trains for one epoch, on the default device. The cache is off. Python calls are timed
after the libraries are imported, and commands from the start of the process to its end.

    python experiments/all_speed.py [commands] [MODEL ...] [--no-shell]
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from measurement import measure_seconds, print_row

import cascnet
from cascnet.models.registry import list_model_names

SMALL_SIMULATION = {"cascades": 300, "users": 5000}
LARGE_SIMULATION = {"cascades": 10_000, "users": 50_000}
COMMANDS_WITHOUT_DATA = ("--help", "list", "download", "predictability ceiling --r0 0.2")


class Operation(NamedTuple):
    """A Python call, and the arguments of the equivalent `cascnet` command."""

    function: Callable[[], object]
    arguments: list[object]


def time_command(*arguments: object) -> float:
    """Return the seconds that `cascnet` takes in a new process."""
    command = [sys.executable, "-m", "cascnet", *map(str, arguments)]
    return measure_seconds(lambda: subprocess.run(command, check=True, capture_output=True))


def time_model(model_name: str, path: Path, use_shell: bool) -> list[float]:
    """Return the seconds to prepare, train and predict, and then those of the two commands."""
    run = cascnet.train(path, model_name, trainer={"max_epochs": 1})
    timings = run.metrics["timings"]
    durations = [
        timings.get("prepare_seconds", 0),
        timings["fit_seconds"],
        measure_seconds(lambda: run.model.predict(path)),
    ]
    if use_shell:
        run_directory = path.with_name(f"{path.stem}-{model_name}")
        overrides = [f"model={model_name}", f"data.path={path}", f"output={run_directory}"]
        durations.append(time_command("train", *overrides, "trainer.max_epochs=1"))
        forecast_path = run_directory / "forecast.csv"
        durations.append(time_command("predict", run_directory, path, "-o", forecast_path))
    return durations


def prepare_operations(path: Path) -> dict[str, Operation]:
    """Return the operations on the data file `path`, after training the runs that they read."""
    runs_directory = path.with_suffix("")
    output_path = path.with_name("out.csv")
    for model_name in ("loglinear", "ridge"):
        cascnet.train(path, model_name, output=runs_directory / model_name)
    search_space = {"model.estimate": ["mean", "median"]}
    search_arguments = ["search", "model=loglinear", "model.estimate=mean,median", "--trials", 2]
    return {
        "inspect": Operation(lambda: cascnet.inspect(path), ["inspect", path]),
        "convert": Operation(
            lambda: cascnet.to_frame(path).write_csv(output_path), ["convert", path, output_path]
        ),
        "features": Operation(
            lambda: cascnet.feature_table(path), ["features", path, "-o", output_path]
        ),
        "predict cascnet-base": Operation(
            lambda: cascnet.load("cascnet-base").predict(path),
            ["predict", "cascnet-base", path, "-o", output_path],
        ),
        "evaluate": Operation(
            lambda: cascnet.evaluate(runs_directory / "ridge", path),
            ["evaluate", runs_directory / "ridge", path],
        ),
        "compare": Operation(lambda: cascnet.compare(runs_directory), ["compare", runs_directory]),
        "search": Operation(
            lambda: cascnet.search(path, search_space, model="loglinear", trials=2),
            [*search_arguments, f"data.path={path}", f"output={runs_directory}-search"],
        ),
        "predictability ladder": Operation(
            lambda: cascnet.ladder(path), ["predictability", "ladder", path]
        ),
    }


def print_durations(name: str, durations: list[float]) -> None:
    """Print a table row of durations in seconds."""
    print_row(name, *(f"{seconds:.2f}" for seconds in durations))


def print_command_timings(small_path: Path, large_path: Path) -> None:
    """Time each command, and its Python call after a warm-up."""
    print("Python and shell on the small file, and then on the large one")
    for command in COMMANDS_WITHOUT_DATA:
        print_durations(command, [time_command(*command.split())])
    small_operations = prepare_operations(small_path)
    large_operations = prepare_operations(large_path)
    for name, small_operation in small_operations.items():
        small_operation.function()
        durations = []
        for operation in (small_operation, large_operations[name]):
            durations += [measure_seconds(operation.function), time_command(*operation.arguments)]
        print_durations(name, durations)


def print_model_timings(
    model_names: list[str], small_path: Path, large_path: Path, use_shell: bool
) -> None:
    """Time each model, after a warm-up that loads its libraries and compiled code."""
    print("Prepare, train and predict in Python, and train and predict in the shell; small, large")
    for model_name in model_names:
        time_model(model_name, small_path, use_shell=False)
        small_durations = time_model(model_name, small_path, use_shell)
        large_durations = time_model(model_name, large_path, use_shell)
        print_durations(model_name, small_durations + large_durations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["commands", *list_model_names()])
    parser.add_argument("--no-shell", action="store_true", help="time the models only in Python")
    arguments = parser.parse_args()
    os.environ["CASCNET_CACHE"] = "off"
    logging.getLogger("cascnet").setLevel("WARNING")
    with tempfile.TemporaryDirectory() as temporary_directory:
        small_path = Path(temporary_directory) / "small.csv"
        large_path = Path(temporary_directory) / "large.csv"
        cascnet.to_frame(cascnet.simulate(**SMALL_SIMULATION, seed=7)).write_csv(small_path)
        cascnet.to_frame(cascnet.simulate(**LARGE_SIMULATION, seed=7)).write_csv(large_path)
        if "commands" in arguments.names:
            print_command_timings(small_path, large_path)
        model_names = [name for name in arguments.names if name != "commands"]
        print_model_timings(model_names, small_path, large_path, not arguments.no_shell)


if __name__ == "__main__":
    main()
