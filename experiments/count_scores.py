"""Print the test msle of every model that reads counts, with its default settings.

The first table has the three real count sets, with their presets and the default split. Each set
has a column of msle, and one of the seconds of the run. The second table compares twitter1516,
binned into 10-minute counts, with the times of its events. Both versions are split without purging.

    python experiments/count_scores.py [MODEL ...] [--stride N]
"""

import argparse
import logging
import time

import numpy as np
import polars as pl
from measurement import print_row

import cascnet
from cascnet import Cascades, Task
from cascnet.cli.overrides import expand_overrides
from cascnet.models.registry import iterate_model_classes

COUNT_SETS = ("stackexchange_votes", "hackernews_points", "youtube_trending")
BIN_SECONDS = 600


def resolve_preset(set_name: str) -> tuple[str, Task]:
    """Return the path and the task of a preset."""
    (job,) = expand_overrides([f"data={set_name}"], multirun=False)
    return job.config["data"]["path"], Task(**job.config["task"])


def bin_events(events: Cascades, horizon: float) -> Cascades:
    """Convert `events` to a count table with intervals of `BIN_SECONDS` up to `horizon`."""
    ends = np.arange(BIN_SECONDS, horizon + BIN_SECONDS, BIN_SECONDS)
    sizes = events.count_before(np.tile(ends, (len(events), 1)))
    columns = {
        "cascade": events.ids.repeat(len(ends)),
        "time": np.add.outer(events.published, ends).ravel(),
        "cumulative_count": sizes.ravel() - 1,
        "published_at": events.published.repeat(len(ends)),
    }
    return cascnet.read(pl.DataFrame(columns))


def print_scores(
    data_sets: dict[str, tuple[Cascades, Task]], model_names: list[str], stride: int, purge: bool
) -> None:
    """Print a table with a column per data set, using every `stride`-th cascade."""
    rows: dict[str, list[str]] = {}
    for cascades, task in data_sets.values():
        subset = cascades.take(np.arange(0, len(cascades), stride))
        splits = cascnet.SplitConfig(purge=purge).split_examples(subset, task.select(subset))
        constant_error = np.mean((splits.test.log_growth - splits.train.log_growth.mean()) ** 2)
        cells = {
            **{f"{name} cascades": [f"{size:,}", ""] for name, size in splits.sizes.items()},
            "test: sum of observed": [f"{splits.test.observed.size.sum():,}", ""],
            "test: sum of growth": [f"{splits.test.growth.sum():,}", ""],
            "constant": [f"{constant_error:.3f}", ""],
        }
        for name in model_names:
            start_time = time.perf_counter()
            run = cascnet.train(subset, name, task=task, split={"purge": purge})
            seconds = time.perf_counter() - start_time
            cells[f"`{name}`"] = [f"{run.metrics['test']['msle']:.3f}", f"{seconds:.1f}"]
        for label, values in cells.items():
            rows.setdefault(label, []).extend(values)

    print_row("", *(heading for name in data_sets for heading in (name, "Seconds")))
    print_row("---", *["--:"] * (2 * len(data_sets)))
    for label, row in rows.items():
        print_row(label, *row)
    print()


def main() -> None:
    count_models = [cls.name for cls in iterate_model_classes() if cls.supports_counts]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", choices=count_models, metavar="MODEL")
    parser.add_argument("--stride", type=int, default=1, help="use every N-th cascade")
    arguments = parser.parse_args()
    logging.getLogger("cascnet").setLevel("WARNING")
    model_names = arguments.models or count_models

    count_sets = {}
    for set_name in COUNT_SETS:
        path, task = resolve_preset(set_name)
        count_sets[f"`{set_name}`, {task}"] = (cascnet.read(path), task)
    print_scores(count_sets, model_names, arguments.stride, purge=True)

    path, task = resolve_preset("twitter1516")
    events = cascnet.read(pl.read_parquet(path, columns=["cascade", "time"]))
    versions = {
        "`twitter1516`, event times": (events, task),
        "`twitter1516`, 10-minute counts": (bin_events(events, task.horizon), task),
    }
    print_scores(versions, model_names, arguments.stride, purge=False)


if __name__ == "__main__":
    main()
