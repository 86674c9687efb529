"""Tests of the observation window, the labels and the filters of `Task`."""

from dataclasses import fields

import pytest

from cascnet import CascnetError, Task
from tests.helpers import read_rows

SECONDS_PER_HOUR = 3600


def test_window_and_horizon_are_exclusive_and_size_includes_root():
    cascades = read_rows("cascade time", *[(1, delay) for delay in (0, 9, 10, 19, 20)])
    examples = Task(10, 20).select(cascades).examples
    assert (examples.observed.size.tolist(), examples.growth.tolist()) == ([2], [2])
    assert examples.observed.delay.tolist() == [0, 9]


def test_zero_window_observes_only_root():
    cascades = read_rows("cascade time", (1, 0), (1, 0), (1, 50), (1, 9000), (1, 90_000))
    examples = Task(observe=0).select(cascades).examples
    assert (examples.observed.size.tolist(), examples.growth.tolist()) == ([1], [3])


def test_observed_cascades_omit_fields_that_depend_on_later_events(simulated):
    field_names = {field.name for field in fields(Task().cut(simulated))}
    assert field_names.isdisjoint({"end", "repairs", "text_users"})


def test_selection_counts_cascades_after_each_filter():
    rows = [
        (1, 100),
        (1, 101),
        (2, 100),
        (3, 100),
        (3, 101),
        (3, 102),
        (4, 180),
        (4, 181),
        (5, 181),
        (5, 200),
    ]
    cascades = read_rows("cascade time", *rows)
    selection = Task(10, 20, min_observed=2, max_observed=2).select(cascades)
    assert list(selection.counts.values()) == [5, 4, 3, 2]
    assert selection.examples.observed.ids.tolist() == [1, 4]


def test_explicit_end_marks_latest_cascades_as_finished():
    cascades = read_rows("cascade time", (1, 100), (2, 200), end=220)
    assert len(Task(10, 20).select(cascades).cascade_indices) == 2


@pytest.mark.parametrize(
    ("options", "expected_ids"),
    [
        ({"hours": [8, 10]}, [8, 9]),
        ({"hours": [8, 10], "timezone": "Asia/Shanghai"}, [0, 1]),
        ({"hours": [23, 1]}, [0, 23]),
        ({"published_after": "1970-01-02T03:00", "published_before": "1970-01-02T05:00"}, [3, 4]),
    ],
)
def test_selection_filters_by_publication_time(options, expected_ids):
    rows = [(hour, (24 + hour) * SECONDS_PER_HOUR) for hour in range(24)]
    cascades = read_rows("cascade time", *rows, end=10**6)
    assert Task(**options).select(cascades).examples.observed.ids.tolist() == expected_ids


def test_horizon_far_beyond_longest_delay_raises():
    with pytest.raises(CascnetError, match="no event comes later than 1h"):
        Task().select(read_rows("cascade time", (1, 0), (1, SECONDS_PER_HOUR)))


def test_empty_selection_reports_filter_counts():
    with pytest.raises(CascnetError, match="1 in the data, 0 finished"):
        Task().select(read_rows("cascade time", (1, 100), (1, 200)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observe": "2h", "horizon": "1h"}, "must be longer"),
        ({"observe": -1}, "0, or a duration"),
        ({"target": "size"}, "needs the final size"),
        ({"target": "classes", "class_edges": [5, 5]}, "increasing"),
        ({"size": 50}, "only with task.target=size"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises(CascnetError, match=message):
        Task(**options)


def test_task_round_trips_through_dict():
    task = Task("90s", "730d", hours=[8, 19], published_before="1997-01-01")
    assert Task.from_dict(task.as_dict()) == task
