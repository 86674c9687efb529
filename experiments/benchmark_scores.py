"""Print the test msle of every size model, with its default settings, on the benchmark sets.

A cell has the mean over seeds, their standard deviation for a neural model, and the seconds of one
run. In parentheses is the 95% interval of the difference from the set's best model, from `compare`.
A score is bold if that interval includes 0. The named models are trained unless their runs are
finished, and the table includes every run in the output directory.

    python experiments/benchmark_scores.py [MODEL ...] [--sets NAME ...]
"""

import argparse
import logging
from itertools import product
from pathlib import Path
from typing import Any

from benchmark_sets import ALL_SETS, PRESET_SETS, get_split_config, load_benchmark
from measurement import print_row

import cascnet
from cascnet.models.registry import get_model_class, iterate_model_classes
from cascnet.runs.result import PREDICTIONS_FILE, RunResult

DEFAULT_OUTPUT_DIRECTORY = Path("runs/benchmark")
FINE_TUNED_LABEL = "cascnet init=cascnet-base fit.lr=1e-3"
SKIP_GRAM_LABEL = "deepcas model.pretrain=true fit.user_lr=5e-5"
# The arguments of `cascnet.train` for each label that is not just a model's name.
VARIANT_OPTIONS: dict[str, dict[str, Any]] = {
    FINE_TUNED_LABEL: {"model": "cascnet", "init": "cascnet-base", "fit": {"lr": 1e-3}},
    SKIP_GRAM_LABEL: {"model": {"name": "deepcas", "pretrain": True}, "fit": {"user_lr": 5e-5}},
}
# Rows are sorted by their total msle on this many sets. The fourth set has no users.
RANKING_SET_COUNT = 3


def get_model_name(label: str) -> str:
    """Return the first word of a label, which is followed by the settings of a variant."""
    return label.split()[0]


def get_row_label(group_name: str) -> str:
    """Return the label of the group of runs that `cascnet.compare` calls `group_name`."""
    if "cascnet-base" in group_name:
        return FINE_TUNED_LABEL
    if "pretrain=true" in group_name.lower():
        return SKIP_GRAM_LABEL
    return get_model_name(group_name)


def train_seeds(label: str, set_name: str, seed_count: int, output_directory: Path) -> None:
    """Train a model on a set that has its inputs. A model that is not neural gets one seed."""
    cascades, task, _ = load_benchmark(set_name)
    model_class = get_model_class(get_model_name(label))
    if "growth" not in model_class.targets or not set(model_class.needs) <= set(cascades.provides):
        return
    is_neural = issubclass(model_class, cascnet.NeuralModel)
    for seed in range(seed_count if is_neural else 1):
        cascnet.train(
            cascades,
            task=task,
            split=get_split_config(set_name),
            seed=seed,
            output=output_directory / "{run}",
            **VARIANT_OPTIONS.get(label, {"model": model_class.name}),
        )


def read_runs(set_name: str, output_directory: Path) -> list[RunResult]:
    """Return the finished runs in `output_directory` that were trained on a benchmark set."""
    data_path = load_benchmark(set_name).cascades.source["path"]
    paths = sorted(output_directory.glob(f"*/{PREDICTIONS_FILE}"))
    runs = (RunResult.from_directory(path.parent) for path in paths)
    return [run for run in runs if run.config["data"]["path"] == data_path]


def compare_runs(set_name: str, output_directory: Path) -> dict[str, dict[str, Any]]:
    """Return the rows of `cascnet.compare` for one set, by label."""
    table = cascnet.compare(read_runs(set_name, output_directory))
    return {get_row_label(row["name"]): row for row in table.iter_rows(named=True)}


def format_cell(row: dict[str, Any] | None) -> str:
    """Format a row of `cascnet.compare`, which is None if the model cannot run on the set."""
    if row is None:
        return "no users"
    score = f"{row['mean']:.3f}"
    if row["baseline"] or row["low"] <= 0:
        score = f"**{score}**"
    if row["std"] is not None:
        score += f" ± {row['std']:.3f}"
    interval = "best" if row["baseline"] else f"{row['low']:+.2f}, {row['high']:+.2f}"
    decimals = 1 if row["seconds"] < 10 else 0
    return f"{score} ({interval}) {row['seconds']:.{decimals}f} s"


def print_scores(set_names: list[str], output_directory: Path) -> None:
    """Print a table with one row per model and one column per set."""
    columns = [compare_runs(set_name, output_directory) for set_name in set_names]

    def compute_total_msle(label: str) -> float:
        return sum(rows[label]["mean"] for rows in columns[:RANKING_SET_COUNT] if label in rows)

    print_row("Model", *set_names)
    print("|---|" + "---|" * len(columns))
    for label in sorted(columns[0], key=compute_total_msle):
        print_row(f"`{label}`", *(format_cell(rows.get(label)) for rows in columns))


def main() -> None:
    size_models = [cls.name for cls in iterate_model_classes() if cls.targets[0] == "growth"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*size_models, *VARIANT_OPTIONS])
    parser.add_argument("--sets", nargs="+", choices=ALL_SETS, default=PRESET_SETS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--output", type=Path, default=DEFAULT_OUTPUT_DIRECTORY)
    arguments = parser.parse_args()
    logging.getLogger("cascnet").setLevel("WARNING")

    # `compare` names a variant by its differences from the default model, so that is trained too.
    labels = []
    for label in arguments.models:
        labels += [get_model_name(label), label]
    for label, set_name in product(dict.fromkeys(labels), arguments.sets):
        train_seeds(label, set_name, arguments.seeds, arguments.output)
    print_scores(arguments.sets, arguments.output)


if __name__ == "__main__":
    main()
