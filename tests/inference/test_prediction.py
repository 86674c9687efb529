"""Tests of the table that `Model.predict` returns, and of its input checks."""

import pytest

import cascnet
from cascnet import CascnetError
from tests.helpers import as_frame, read_rows

ROWS = [
    *[("complete", time) for time in (1000, 1100, 9000)],
    ("small", 1000),
    *[("recent", time) for time in (8000, 8100, 8500, 8600)],
    *[("latest", time) for time in (8800, 8900)],
]


@pytest.fixture(scope="module")
def model(simulated):
    return cascnet.train(simulated, "loglinear", min_observed=2).model


def summarize_rows(table):
    """Map each cascade to its observed size, whether it has a forecast, and its status."""
    return {
        cascade: (observed_size, growth is not None, status)
        for cascade, observed_size, growth, _, status, *_ in table.iter_rows()
    }


def test_every_cascade_has_row_and_status(model):
    table = model.predict(read_rows("cascade time", *ROWS))
    assert table.columns == ["cascade", "observed", "predicted_growth", "predicted_size", "status"]
    assert summarize_rows(table) == {
        "complete": (2, True, "ok"),
        "small": (1, False, "too_few_events"),
        "latest": (2, False, "data_ends_in_window"),
        "recent": (4, False, "data_ends_in_window"),
    }
    assert table["predicted_size"].equals(table["observed"] + table["predicted_growth"])


def test_as_of_excludes_later_events_and_open_windows(model):
    expected = {
        "complete": (2, True, "ok"),
        "small": (1, False, "too_few_events"),
        "latest": (0, False, "not_published"),
        "recent": (3, False, "window_open"),
    }
    assert summarize_rows(model.predict(read_rows("cascade time", *ROWS), as_of=8500)) == expected
    assert summarize_rows(model.predict(read_rows("cascade time", *ROWS, end=8500))) == expected


def test_as_of_before_first_event_marks_all_unpublished(model):
    table = model.predict(read_rows("cascade time", *ROWS), as_of="1970-01-01")
    assert set(table["status"]) == {"not_published"}


def test_window_other_than_training_window_raises(model, simulated):
    assert len(model.predict(simulated, observe="60min", horizon="1d")) == len(simulated)
    with pytest.raises(CascnetError, match=r"trained for 1h -> 24h.*observe 2h"):
        model.predict(simulated, observe="2h")


def test_missing_column_error_lists_compatible_models():
    with pytest.raises(CascnetError, match=r"needs the column .*'user'.*loglinear"):
        cascnet.train(read_rows("cascade time", *ROWS), "deephawkes")


def test_time_unit_is_required_after_training_in_other_unit(simulated):
    events = as_frame(simulated)
    events_in_minutes = events.select("cascade", time=events["time"] / 60)
    model = cascnet.train(cascnet.read(events_in_minutes, time_unit="min"), "loglinear").model
    with pytest.raises(CascnetError, match="--time-unit min"):
        model.predict(events_in_minutes)


def test_fraction_of_unknown_users_is_logged(simulated, messages):
    options = {"name": "deephawkes", "min_user_cascades": 1}
    model = cascnet.train(simulated, options, trainer={"max_epochs": 1}).model
    known_user = as_frame(simulated)["user"][0]
    rows = [(1, time, user, known_user) for time, user in enumerate([known_user, "a", "b", "c"])]
    model.predict(read_rows("cascade time user parent_user", *rows))
    assert "75.0% of the 4 observed users" in messages.text
