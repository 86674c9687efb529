"""The data presets select the cascades of their published protocols."""

import random
from datetime import UTC, datetime, timedelta

import pytest

import cascnet
from cascnet.cli.config_groups import describe_options
from cascnet.cli.overrides import expand_overrides
from cascnet.training.config import RunConfig


def load_preset(preset):
    return RunConfig.from_dict(expand_overrides([f"data={preset}"], False)[0].config)


def compute_casflow_split(lines, is_included, window):
    """Return the IDs of each split as CasFlow's code computes them, line by line."""
    ids = []
    for line in lines:
        cascade_id, _, published, _, paths = line.split("\t")
        observed_count = sum(int(path.split(":")[1]) < window for path in paths.split())
        if is_included(published) and observed_count >= 10:
            ids.append(int(cascade_id))
    random.Random(0).shuffle(ids)
    splits = [[], [], []]
    for position, cascade_id in enumerate(ids):
        split_index = sum(position >= fraction * len(ids) for fraction in (0.7, 0.85))
        splits[split_index].append(cascade_id)
    return [sorted(split) for split in splits]


def to_china_time(published):
    return datetime.fromtimestamp(int(published), UTC) + timedelta(hours=8)


@pytest.mark.parametrize(
    ("preset", "window", "get_publication_time", "is_included"),
    [
        (
            "weibo",
            3600,
            lambda index: 1464710400 + 431 * index,
            lambda time: 8 <= to_china_time(time).hour < 19,
        ),
        (
            "weibo_30min",
            1800,
            lambda index: 1464710400 + 431 * index,
            lambda time: 8 <= to_china_time(time).hour < 18,
        ),
        (
            "twitter_2d",
            172800,
            lambda index: 1333900000 + 1800 * index,
            lambda time: to_china_time(time).day <= 10,
        ),
        (
            "aps",
            1095,
            lambda index: f"{1990 + index % 10}-{1 + index % 12:02}-01",
            lambda time: time <= "1997",
        ),
    ],
)
def test_preset_matches_casflow_protocol(
    tmp_path, preset, window, get_publication_time, is_included
):
    rng = random.Random(1)
    lines = []
    for index in rng.sample(range(200), 200):
        delays = [*rng.choices(range(2 * window), k=rng.randint(5, 40)), 20 * window]
        paths = " ".join(["0:0", *(f"0/{user}:{delay}" for user, delay in enumerate(delays, 1))])
        lines.append(f"{index}\t0\t{get_publication_time(index)}\t0\t{paths}")
    (tmp_path / "dataset.txt").write_text("\n".join(lines))

    cascades = cascnet.read(tmp_path / "dataset.txt")
    config = load_preset(preset)
    splits = config.split.split_examples(cascades, config.task.select(cascades))
    split_ids = [split.observed.ids.tolist() for split in (splits.train, splits.val, splits.test)]
    assert split_ids == compute_casflow_split(lines, is_included, window)


@pytest.mark.parametrize("preset", describe_options("data"))
def test_preset_is_valid_config(preset):
    count_presets = ("stackexchange_votes", "hackernews_points", "youtube_trending")
    is_unfiltered = preset in (
        "simulated",
        "memetracker",
        "android",
        "christianity",
        *count_presets,
    )
    assert (load_preset(preset).task.min_observed == 1) == is_unfiltered


def test_split_group_overrides_preset_split():
    (job,) = expand_overrides(["data=weibo", "split=time"], False)
    assert job.config["split"]["method"] == "time"
