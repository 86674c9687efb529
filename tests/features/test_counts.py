"""Tests of the features of count tables, of event columns and of the window's length."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import cascnet
from cascnet import Task
from cascnet.features.activity import estimate_hourly_activity
from cascnet.features.groups import history, temporal
from cascnet.features.timing import count_events_per_bin
from tests.count_tables import bin_events, read_series
from tests.helpers import as_frame, fit_on_splits, read_rows, split_cascades

# Half of the default window is recorded, because the last interval extends past its end.
SERIES = [(600, 6), (1200, 12), (1800, 0), (4000, 1000)]


def test_temporal_features_describe_only_recorded_intervals():
    features = temporal.compute_features(Task().cut(read_series(SERIES)))

    expected = {
        "size": 19,
        "bin_1": 4,
        "bin_3": 6,
        "bin_6": 0,
        "last_50pct": 6,
        "early_rate": 13 * 4,
        "late_rate": 6 * 4,
        "recorded_share": 0.5,
        "intervals": 3,
        "first_rate": 36,
        "last_rate": 0,
        "peak_rate": 72,
        "peak_age": 600,
        "last_age": 600,
        "mean_delay": 700,
        "delay_deviation": np.sqrt((400**2 + 2 * 200**2) / 3 + 600**2 / 12),
        "window": 3600,
    }
    assert {name: features[name][0] for name in expected} == pytest.approx(expected)
    assert "mean_reaction" not in features


def test_rates_are_missing_without_recorded_interval():
    table = cascnet.feature_table(read_series([(4000, 5)]), ["temporal"])
    columns = [f"temporal.{name}" for name in ("size", "recorded_share", "late_rate", "last_rate")]
    assert table.select(columns).row(0) == (1, 0, None, None)


def test_bins_are_exact_for_billions():
    observed = Task().cut(read_series([(900, 3 * 10**10), (1800, 1)]))
    assert count_events_per_bin(observed, 2).tolist() == [[3 * 10**10 + 1, 1]]


def test_hourly_activity_spreads_counts_over_their_intervals():
    observed = Task("6h").cut(read_series([(3600, 0), (3 * 3600, 7), (6 * 3600, 0)]))
    hourly_counts = np.zeros(24)
    hourly_counts[:3] = [1, 3.5, 3.5]
    smoothed = np.roll(hourly_counts, 1) + 2 * hourly_counts + np.roll(hourly_counts, -1)
    expected = np.maximum(smoothed, 0.05 * smoothed.mean())
    np.testing.assert_allclose(estimate_hourly_activity(observed), expected / expected.mean())


def test_author_outcome_is_known_only_after_interval_of_horizon():
    cascades = read_series([(1800, 1), (4 * 3600, 6)], [(1800, 1)], [(1800, 1)])
    cascades = replace(
        cascades,
        published=cascades.published + np.array([0, 2, 4]) * 3600,
        user=np.full_like(cascades.user, 7),
    )
    task = Task("1h", "2h")
    state = history.fit_state(task.select(cascades).examples)

    features = history.compute_features(task.cut(cascades), state)

    assert features["author_past_cascades"].tolist() == [0, 0, 1]
    assert "returning_share" not in features


def test_event_column_features_skip_missing_and_later_values():
    rows = [(1, 0, 2.0), (1, 10, -4.0), (1, 20, None), (1, 4000, 99.0), (2, 0, None)]
    cascades = read_rows("cascade time score", *rows, event_columns=["score"])

    table = cascnet.feature_table(cascades, ["event_columns"])

    statistics = {"root": 2, "mean": -1, "min": -4, "max": 2, "sum": -2, "last": -4}
    expected = {f"event_columns.score_{name}": [value, None] for name, value in statistics.items()}
    assert table.drop("cascade").to_dict(as_series=False) == expected
    root_table = cascnet.feature_table(cascades, ["event_columns"], observe=0)
    assert root_table.columns == ["cascade", "event_columns.score_root"]


def test_learner_reads_event_columns_by_default(simulated):
    log_growth = simulated.spread(Task().select(simulated).examples.log_growth)
    frame = as_frame(simulated).select("cascade", "time", score=pl.Series(log_growth))
    cascades = cascnet.read(frame, event_columns=["score"], end="2030-01-01")

    run = cascnet.train(cascades, "ridge", split={"purge": False})

    assert run.metrics["test"]["msle"] < 0.1
    with pytest.raises(cascnet.CascnetError, match="need numeric event columns"):
        run.model.predict(simulated)


@pytest.mark.parametrize("task_options", [{}, {"observe_events": 3}])
def test_learner_reads_window_length_only_if_it_varies(simulated, task_options):
    splits = split_cascades(simulated, **task_options)
    model = fit_on_splits("ridge", splits, {"groups": ["temporal"]}, task=task_options)
    # Another feature can equal the window's length, in which case it replaces it.
    table = temporal.compute_features(splits.train.observed)
    columns = [table[name.removeprefix("temporal.")] for name in model.inputs["names"]]
    is_read = any(np.array_equal(values, splits.train.observed.window) for values in columns)
    assert is_read == bool(task_options)


def test_binned_twitter_matches_its_event_times(real_data):
    frame = pl.read_parquet(real_data / "twitter1516/events.parquet", columns=["cascade", "time"])
    events = cascnet.read(frame)
    counts = cascnet.read(bin_events(events, 600 * np.arange(1, 145)))
    event_splits = split_cascades(events, min_observed=10)
    count_splits = split_cascades(counts, min_observed=10)
    errors = []
    for splits in (event_splits, count_splits):
        assert (splits.test.observed.size.sum(), splits.test.growth.sum()) == (76_694, 83_448)
        forecast = fit_on_splits("gbm", splits).forecast(splits.test.observed)
        errors.append(np.mean((np.log2(1 + forecast.growth) - splits.test.log_growth) ** 2))

    np.testing.assert_array_equal(count_splits.train.growth, event_splits.train.growth)
    np.testing.assert_array_equal(
        count_splits.train.observed.size, event_splits.train.observed.size
    )
    assert errors[1] == pytest.approx(errors[0], rel=0.1)
