"""Tests of the windows and labels of count tables."""

from dataclasses import replace

import numpy as np
import pytest

import cascnet
from cascnet import Task
from cascnet.data.arrays import compute_offsets
from cascnet.data.counts import CountSeries
from tests.helpers import read_rows

BILLION = 10**9
# The end of each interval in seconds, and the number of events in it.
INTERVALS = [
    [(10, 4), (20, 6), (40, 10)],
    [(5, 3 * BILLION), (25, 4 * BILLION), (55, 9 * BILLION)],
    [(10, 1), (39, 1)],  # Stops before the horizon.
    [(30, 5), (50, 5)],  # Has no interval within the window.
]


@pytest.fixture(scope="module")
def cascades():
    roots = read_rows("cascade time", *((i, 1000 + i) for i in range(4)), end=10**6)
    series = CountSeries(
        compute_offsets(np.array([len(intervals) for intervals in INTERVALS])),
        np.array([end for intervals in INTERVALS for end, _ in intervals], float),
        np.concatenate([np.cumsum([n for _, n in intervals]) for intervals in INTERVALS]),
    )
    return replace(roots, counts=series, provides=("counts",))


def test_window_keeps_complete_intervals_and_label_is_interpolated(cascades):
    selection = Task(20, 40).select(cascades)
    examples = selection.examples
    assert examples.observed.ids.tolist() == [0, 1]
    assert examples.observed.size.tolist() == [11, 1 + 3 * BILLION]
    assert examples.observed.counts.last_ends.tolist() == [20, 5]
    assert examples.growth.tolist() == [10, 4 * BILLION + 9 * BILLION // 2]
    assert selection.counts["counted up to the horizon"] == 3


def test_observed_counts_exclude_interval_that_spans_cut(cascades):
    observed = Task(20, 40).cut(cascades)
    assert observed.count_before(19.9).tolist() == [11, 1 + 3 * BILLION, 2, 1]
    assert observed.counts.interval_counts.tolist() == [4, 6, 3 * BILLION, 1]
    assert observed.counts.starts.tolist() == [0, 10, 0, 0]


def test_label_is_known_only_after_interval_that_spans_horizon(cascades):
    assert Task(20, 40).select(cascades).examples.label_ends.tolist() == [1040, 1056]


def test_other_series_with_same_ids_and_intervals_do_not_count_as_learned():
    def read_counts(seed):
        counts = np.random.default_rng(seed).poisson(50, size=(60, 4))
        rows = [(i, 10 * (j + 1), int(count)) for (i, j), count in np.ndenumerate(counts)]
        return read_rows("cascade time count", *rows)

    model = cascnet.train(read_counts(0), "loglinear", observe=20, horizon=40).model
    assert cascnet.evaluate(model, read_counts(0))["n"] == 9
    assert cascnet.evaluate(model, read_counts(1))["n"] >= 58
