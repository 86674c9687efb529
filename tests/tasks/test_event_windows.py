"""Tests of windows that end with a number of events."""

import polars as pl
import pytest

import cascnet
from cascnet import CascnetError, Task
from tests.helpers import as_frame, read_rows

DELAYS = {
    "fast": [0, 10, 20, 30, 40, 50],
    "tied": [0, 5, 5, 5, 2000],
    "short": [0, 10],
    "late": [0, 10, 1500],
}


def read_delays(**options):
    rows = [(name, 10_000 + delay) for name, delays in DELAYS.items() for delay in delays]
    return read_rows("cascade time", *rows, **options)


def test_window_ends_with_kth_event_and_later_ties_are_growth():
    examples = Task(observe_events=3, horizon=1000).select(read_delays(end=10**6)).examples
    observed = examples.observed
    assert observed.ids.tolist() == ["fast", "tied"]
    assert observed.delay.tolist() == [0, 10, 20, 0, 5, 5]
    assert observed.window.tolist() == [21, 6]
    assert examples.growth.tolist() == [3, 1]


def test_doubling_label_compares_growth_with_k():
    task = Task(observe_events=3, horizon=1000, target="double")
    examples = task.select(read_delays(end=10**6)).examples
    labels = task.prediction_target.build_labels(examples.observed.size, examples.growth)
    assert labels.tolist() == [1, 0]


@pytest.fixture(scope="module")
def model(simulated):
    return cascnet.train(simulated, "ridge", observe_events=3, horizon=1000).model


@pytest.mark.parametrize(
    ("as_of", "expected"),
    [
        (None, ["ok", "too_few_events", "too_few_events", "ok"]),
        (10_015, ["window_open", "window_open", "window_open", "ok"]),
    ],
)
def test_status_tells_open_window_from_too_few_events(simulated, as_of, expected):
    run = cascnet.train(simulated, "loglinear", observe_events=3, horizon=1000)
    table = run.model.predict(read_delays(end=10**6), as_of=as_of)
    assert table["cascade"].to_list() == ["fast", "late", "short", "tied"]
    assert table["status"].to_list() == expected


def test_forecast_ignores_events_after_kth(model, simulated, tmp_path):
    events = as_frame(simulated)
    early_events = events.filter(pl.int_range(pl.len()).over("cascade") < 3)
    model.save(tmp_path)
    expected = model.predict(cascnet.read(events, end="2030-01-01"))
    assert expected["predicted_growth"].n_unique() > 10
    assert (
        cascnet.load(tmp_path)
        .predict(cascnet.read(early_events, end="2030-01-01"))
        .equals(expected)
    )
    with pytest.raises(CascnetError, match="trained for 3 events"):
        model.predict(simulated, observe="1h")


def test_size_filter_that_excludes_k_raises_error():
    with pytest.raises(CascnetError, match=r"task\.min_observed=1"):
        Task(observe_events=5, min_observed=10)


def test_stated_window_replaces_event_window_of_fitted_model(model, simulated):
    assert cascnet.CascadeDataModule(simulated).get_training_data(model).task.observe_events == 3
    task = cascnet.CascadeDataModule(simulated, observe=100).get_training_data(model).task
    assert (task.observe, task.observe_events) == (100, None)
