"""The 17 benchmark sets, which are read from $CASCNET_DATA.

The first four have presets, and are split without purging, as for the published comparisons. The
others were converted to event tables from their publishers' exports, and have the default split.
As a script, this prints the counts of each set.

    python experiments/benchmark_sets.py [NAME ...]
"""

import argparse
import logging
import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cascnet
from cascnet import Cascades, DataSplits, SplitConfig, Task
from cascnet.cli.overrides import expand_overrides

PRESET_SETS = ("weibo_ced", "twitter1516", "hepph", "reddit_ireland")
CONVERTED_SET_TASKS = {
    "reddit_aigamedev": Task("2h", "3d", min_observed=5),
    "github_bitcoin": Task("6h", "30d", min_observed=5),
    "stackexchange_travel": Task("30min", "7d", min_observed=3),
    "discourse_slicer": Task("6h", "30d", min_observed=3),
    "mail_r_devel": Task("6h", "7d", min_observed=2),
    "memetracker_phrases": Task("1h", "7d", min_observed=5),
    "douban": Task("180d", "730d", min_observed=2),
    "twitter_higgs": Task("15min", "24h", min_observed=5),
    "twitter_pheme": Task("10min", "24h", min_observed=5),
    "twitter_urls": Task("1h", "24h", min_observed=2),
    "vis_papers": Task("1096d", "3652d", min_observed=1),
    "twitter_conferences": Task("10min", "24h", min_observed=1),
    "twitter_covid_news": Task("12h", "7d", min_observed=2),
}
ALL_SETS = (*PRESET_SETS, *CONVERTED_SET_TASKS)
# The period of douban is too short for purging.
UNPURGED_SETS = (*PRESET_SETS, "douban")


class Benchmark(NamedTuple):
    """The cascades of a benchmark set, its task, and its splits."""

    cascades: Cascades
    task: Task
    splits: DataSplits


def get_split_config(set_name: str) -> SplitConfig:
    """Return the split settings of a benchmark set."""
    return SplitConfig(purge=set_name not in UNPURGED_SETS)


@cache
def load_benchmark(set_name: str) -> Benchmark:
    """Read, cut and split one of `ALL_SETS`."""
    if set_name in CONVERTED_SET_TASKS:
        path = Path(os.environ.get("CASCNET_DATA", "data")) / set_name / "events.parquet"
        task = CONVERTED_SET_TASKS[set_name]
    else:
        (job,) = expand_overrides([f"data={set_name}"], multirun=False)
        path = job.config["data"]["path"]
        task = Task(**job.config["task"])
    cascades = cascnet.read(path)
    splits = get_split_config(set_name).split_examples(cascades, task.select(cascades))
    return Benchmark(cascades, task, splits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=ALL_SETS, metavar="NAME")
    arguments = parser.parse_args()
    logging.getLogger("cascnet").setLevel("WARNING")
    print("| Set | Train | Validation | Test | Test observed | Test growth |")
    print("|---|--:|--:|--:|--:|--:|")
    for set_name in arguments.names or ALL_SETS:
        splits = load_benchmark(set_name).splits
        counts = [*splits.sizes.values(), splits.test.observed.size.sum(), splits.test.growth.sum()]
        print(f"| `{set_name}` | {' | '.join(f'{count:,}' for count in counts)} |")


if __name__ == "__main__":
    main()
