"""Time the features for a paper's experiments, through Python and the shell, at three sizes.

The inputs are a tenth of twitter1516, all of it, and ten copies of it with new IDs and users. The
cache is off. A Python call starts from cascades that are in memory, unless it is a reading call,
and follows a warm-up on the small input. A command is timed from the start of its process, and
includes reading the file. The models that forecast and explain are trained on the small input.

    python experiments/workflow_speed.py [--no-shell] [TEXT ...]

With TEXT, only the operations whose names contain one of the texts are timed.
"""

import argparse
import logging
import os
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
from all_speed import Operation, time_command
from count_scores import bin_events
from measurement import measure_seconds, print_row

import cascnet

SCALES = (0.1, 1, 10)
HORIZONS = ["2h", "6h", "24h"]
CHECKPOINT_MODELS = ("gbm", "hawkes", "rpp", "deephawkes")
ONE_EPOCH = {"max_epochs": 1}
ID_STRIDE = 10**8


def write_inputs(scale: float, directory: Path) -> None:
    """Write the events with a numeric column, their 10-minute counts, and item vectors."""
    events = pl.read_parquet(Path(os.environ["CASCNET_DATA"]) / "twitter1516" / "events.parquet")
    if scale < 1:
        events = events.filter(pl.col("cascade") % round(1 / scale) == 0)
    id_columns = pl.col("cascade", "user", "parent_user")
    copies = [events.with_columns(id_columns + n * ID_STRIDE) for n in range(max(int(scale), 1))]
    events = pl.concat(copies).with_columns(score=pl.col("user") % 7)
    directory.mkdir()
    events.write_parquet(directory / "events.parquet")
    cascades = cascnet.read(events)
    cascnet.to_frame(bin_events(cascades, 86_400)).write_parquet(directory / "counts.parquet")
    vectors = np.random.default_rng(0).random((len(cascades), 32))
    pl.DataFrame({"cascade": cascades.ids, "v": vectors}).write_parquet(directory / "v.parquet")


def list_training_operations(directory: Path) -> dict[str, Operation]:
    """Return the operations that read data or train a model."""
    events_path = directory / "events.parquet"
    counts_path = directory / "counts.parquet"
    vectors_path = directory / "v.parquet"
    events = cascnet.read(events_path)
    counts = cascnet.read(counts_path)
    extended_events = cascnet.read(events_path, event_columns=["score"], vectors=vectors_path)
    run_numbers = count()

    def create_training(cascades, path, model, overrides=(), **settings):
        output = directory / f"run{next(run_numbers)}"
        arguments = ["train", f"model={model}", f"data.path={path}", f"output={output}", *overrides]
        return Operation(partial(cascnet.train, cascades, model, **settings), arguments)

    train_on_events = partial(create_training, events, events_path, "ridge")
    return {
        "Inspect counts": Operation(
            partial(cascnet.inspect, counts_path), ["inspect", counts_path]
        ),
        **{
            f"Train `{model}` on counts": create_training(counts, counts_path, model)
            for model in ("gbm", "rpp")
        },
        "Train `ridge` on one of five folds": train_on_events(
            ["split=kfold"], split={"method": "kfold"}
        ),
        "Train `ridge` on a rolling fold, with half the labels": train_on_events(
            ["split=rolling", "split.fold=4", "split.label_fraction=0.5"],
            split={"method": "rolling", "fold": 4, "label_fraction": 0.5},
        ),
        "Train `ridge` on windows of 10 events": train_on_events(
            ["task.observe_events=10"], observe_events=10
        ),
        "One epoch of `deephawkes` with vectors and an event column": create_training(
            extended_events,
            events_path,
            "deephawkes",
            [f"data.vectors={vectors_path}", "data.event_columns=[score]", "trainer.max_epochs=1"],
            trainer=ONE_EPOCH,
        ),
    }


def list_analysis_operations(directory: Path, checkpoints: Path) -> dict[str, Operation]:
    """Return the operations that use finished runs, after running a sweep for `compare`."""
    path = directory / "events.parquet"
    events = cascnet.read(path)
    output = ["--output", directory / "output.parquet"]
    sweep_directory = directory / "sweep"
    grid = {"model": ["loglinear", "pinto"], "task.observe": ["30min", "1h"], "split.fold": [0, 1]}
    cascnet.sweep(events, grid, sweep_directory, split={"method": "kfold", "folds": 2})
    table_options = ["--metric", "msle,mape", "--columns", "task.observe"]

    def format_table():
        table = cascnet.compare(sweep_directory, metric="msle,mape", columns="task.observe")
        return cascnet.format_comparison(table, "latex")

    def create_inference(method_name, command, checkpoint, flags=(), **options):
        method = getattr(cascnet.load(checkpoint), method_name)
        return Operation(
            partial(method, events, **options), [command, checkpoint, path, *flags, *output]
        )

    operations = {
        "LaTeX table of 8 runs, with pooled folds": Operation(
            format_table, ["compare", sweep_directory, *table_options, "--latex"]
        ),
        "Plot growth curves as PDF": Operation(
            lambda: cascnet.plots.growth_curves(events).savefig(directory / "curves.pdf"),
            ["plot", path, "--plots", "growth_curves", "--output", directory / "figures"],
        ),
        "Predict as of now, `cascnet-base`": create_inference(
            "predict", "predict", "cascnet-base", ["--as-of", "now"], as_of="now"
        ),
    }
    for name, checkpoint in (("cascnet-base", "cascnet-base"), ("rpp", checkpoints / "rpp")):
        operations[f"Predict three horizons, `{name}`"] = create_inference(
            "predict", "predict", checkpoint, ["--horizon", ",".join(HORIZONS)], horizon=HORIZONS
        )
    operations["Embed, `deephawkes`"] = create_inference(
        "compute_embeddings", "embed", checkpoints / "deephawkes"
    )
    for name in ("gbm", "hawkes", "deephawkes"):
        operations[f"Explain every cascade, `{name}`"] = create_inference(
            "explain_forecast", "explain", checkpoints / name
        )
    return operations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="*", default=[""], metavar="TEXT")
    parser.add_argument("--no-shell", action="store_true", help="time only the Python calls")
    arguments = parser.parse_args()
    os.environ["CASCNET_CACHE"] = "off"
    logging.getLogger("cascnet").setLevel("ERROR")
    with tempfile.TemporaryDirectory() as temporary_directory:
        directories = [Path(temporary_directory) / str(scale) for scale in SCALES]
        for scale, directory in zip(SCALES, directories, strict=True):
            write_inputs(scale, directory)
        checkpoints = directories[0] / "checkpoints"
        for name in CHECKPOINT_MODELS:
            run = cascnet.train(directories[0] / "events.parquet", name, trainer=ONE_EPOCH)
            run.model.save(checkpoints / name)
        small, benchmark, large = (
            list_training_operations(directory) | list_analysis_operations(directory, checkpoints)
            for directory in directories
        )
        print("Seconds in Python at the three sizes, and in the shell at the first and the last")
        for name in small:
            if not any(text in name for text in arguments.texts):
                continue
            small[name].function()
            durations = [measure_seconds(size[name].function) for size in (small, benchmark, large)]
            if not arguments.no_shell:
                durations += [time_command(*size[name].arguments) for size in (small, large)]
            print_row(name, *(f"{seconds:.2f}" for seconds in durations))


if __name__ == "__main__":
    main()
