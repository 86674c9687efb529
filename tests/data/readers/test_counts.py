"""Tests of reading, repairing and exporting count tables."""

import numpy as np
import polars as pl
import pytest

import cascnet
from cascnet import CascnetError

HOUR = 3600
DAY = 86_400
PUBLISHED = 1_714_521_600  # 2024-05-01 00:00 UTC.
COUNT_CSV = """cascade,time,count,published_at
b,2024-05-01 13:00,12.0,2024-05-01 12:00
a,2024-05-01 04:00,1.2e9,2024-05-01 01:00
a,2024-05-01 02:00,5000000000,2024-05-01 01:00
"""


@pytest.fixture
def read_csv(tmp_path):
    """Return a function that writes a string to a file and reads it."""

    def write_and_read(content, **options):
        path = tmp_path / "counts.csv"
        path.write_text(content)
        return cascnet.read(path, **options)

    return write_and_read


def list_intervals(cascades):
    """Return pairs of an end in seconds and a cumulative count."""
    return list(zip(cascades.counts.ends, cascades.counts.cumulative_counts, strict=True))


def test_count_table_gives_roots_and_series_with_and_without_cache(read_csv):
    for cascades in (read_csv(COUNT_CSV), read_csv(COUNT_CSV)):
        assert cascades.ids.tolist() == ["a", "b"]
        assert cascades.provides == ("counts",)
        assert cascades.lengths.tolist() == [1, 1]
        assert cascades.first_row.tolist() == [1, 0]
        assert (cascades.published - PUBLISHED).tolist() == [HOUR, 12 * HOUR]
        assert list_intervals(cascades) == [(HOUR, 5e9), (3 * HOUR, 6.2e9), (HOUR, 12)]
        assert cascades.event_counts.tolist() == [6_200_000_001, 13]
        assert cascades.repairs == {}
        assert cascades.coverage.recorded_until is cascades.coverage.follow_up is None


def test_equivalent_sources_give_equal_cascades(read_csv):
    expected = read_csv(COUNT_CSV).fingerprint
    totals = pl.DataFrame(
        {"id": ["a", "a", "b"], "time": [1, 3, 1], "views": [5 * 10**9, 62 * 10**8, 12]}
    )
    items = pl.DataFrame(
        {"cascade": ["a", "b"], "time": ["2024-05-01 01:00", "2024-05-01 12:00"], "popularity": 1}
    )
    options = {"columns": {"cascade": "id", "cumulative_count": "views"}, "items": items}
    cascades = cascnet.read(totals.with_columns(count=0), time_unit="h", **options)
    assert cascades.fingerprint == expected
    assert cascades.provides == ("counts",)
    assert cascades.unused_columns == ("count",)

    unix_times = pl.Series([2, 4, 13]) * HOUR + PUBLISHED
    assert cascnet.read(totals.with_columns(time=unix_times), **options).fingerprint == expected


@pytest.mark.parametrize(
    ("column", "rows", "expected_intervals", "expected_repairs"),
    [
        ("count", "1,5 1,5 2,1", [(1, 5), (2, 6)], {"repeated_interval": 1}),
        ("count", "1,5 2,NA 3,1", [(1, 5)], {"missing_count": 2}),
        ("count", "1,5 2,-3 3,4", [(1, 5), (2, 5), (3, 6)], {"falling_count": 1}),
        ("count", "-1,2 0,0 1,5", [(1, 7)], {"early_count": 1}),
        ("count", "0,0", [], {}),
        ("cumulative_count", "1,5 2, 3,9", [(1, 5), (3, 9)], {"missing_count": 1}),
        ("cumulative_count", "1,5 2,3 3,9", [(1, 5), (2, 5), (3, 9)], {"falling_count": 1}),
        ("cumulative_count", "1,5 1,7", [(1, 7)], {"conflicting_count": 1}),
    ],
)
def test_repairs_use_only_earlier_rows(
    read_csv, column, rows, expected_intervals, expected_repairs
):
    cascades = read_csv(f"cascade,time,{column}\n" + "".join(f"a,{row}\n" for row in rows.split()))
    assert list_intervals(cascades) == expected_intervals
    assert cascades.repairs == expected_repairs
    assert cascnet.read(cascnet.to_frame(cascades)).fingerprint == cascades.fingerprint


@pytest.mark.parametrize(
    ("times", "published", "options", "expected_days"),
    [
        (["2024-05-01", "2024-05-02"], "2024-05-01 12:00", {}, [0.5, 1.5]),
        (["2024-05-01", "2024-05-02"], "2024-05-01", {"timezone": "Asia/Tokyo"}, [1, 2]),
        (["2024-05-02", "2024-05-03"], "2024-05-01", {}, [1, 2]),
        (["2024-05-02", "2024-05-03"], "2024-05-01", {"interval_label": "start"}, [2, 3]),
        (["2024-05-02", "2024-05-03"], None, {}, [1, 2]),
        (["2024-05-06", "2024-05-13"], "2024-05-08", {}, [5, 12]),
        (["2024-01", "2024-02"], "2024-01-11", {}, [21, 50]),
        ([2019, 2021], 2019, {"time_unit": "y"}, [365.25, 3 * 365.25]),
        ([0, 1], None, {"time_unit": "d", "interval_label": "start"}, [1, 2]),
        (["2024-05-01 06:00", "2024-05-01 12:00"], None, {}, [0.25, 0.5]),
    ],
)
def test_times_resolve_to_interval_ends(times, published, options, expected_days):
    frame = pl.DataFrame({"cascade": 1, "time": times, "count": [3, 4], "published_at": published})
    cascades = cascnet.read(frame, **options)
    assert (cascades.counts.ends / DAY).tolist() == expected_days
    assert cascades.counts.cumulative_counts.tolist() == [3, 7]
    assert cascnet.read(cascnet.to_frame(cascades)).fingerprint == cascades.fingerprint


def test_cascade_without_publication_time_has_no_root(read_csv):
    cascades = read_csv(COUNT_CSV.replace("2024-05-01 12:00", ""))
    assert cascades.has_root.tolist() == [True, False]
    assert cascades.repairs == {"absent_root": 1}


@pytest.mark.parametrize(
    ("options", "expected_lengths"),
    [({"end": "2024-05-01 03:59"}, [1, 0]), ({"follow_up": "2h"}, [1, 1])],
)
def test_stated_limits_drop_later_intervals(read_csv, options, expected_lengths):
    assert read_csv(COUNT_CSV, **options).counts.lengths.tolist() == expected_lengths


def test_start_excludes_earlier_cascades_from_task(read_csv):
    cascades = read_csv(COUNT_CSV, start="2024-05-01 06:00")
    assert cascnet.Task(0, "1h").select(cascades).examples.growth.tolist() == [12]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("cascade,time,count\na,1,2\na,1,3", {}, "line 2.*Sum these rows"),
        ("cascade,time,count\na,1,2.5", {}, "line 2.*not an integer"),
        ("cascade,time,count\na,1,1e19", {}, "too large"),
        ("cascade,time,count\na,1,", {}, "has no values"),
        ("cascade,time,count\na,45426,1\na,45427,1", {}, "serial date"),
        ("cascade,time,count\na,2019,1", {}, "time_unit"),
        ("cascade,time,count\na,2024-05-01 10:00,1", {}, "published_at"),
        ("cascade,time,count\na,0,1\nb,0,1\nc,0,1", {}, "interval_label"),
        ("cascade,time,count\na,0,1\na,2,1\na,5,1", {"interval_label": "start"}, "one length"),
        ("cascade,time\na,0\na,1", {"interval_label": "end"}, "requires a count table"),
        ("cascade,time,count,user\na,1,2,u", {}, "--column count=count"),
        ("cascade,time,count,x\na,1,2,3", {"event_columns": ["x"]}, "requires an event table"),
    ],
)
def test_invalid_count_table_raises(read_csv, content, options, message):
    with pytest.raises(CascnetError, match=message):
        read_csv(content, **options)


def test_options_decide_between_counts_and_events(read_csv):
    content = "cascade,time,count,user\na,1,2,u\na,2,3,v"
    counts = read_csv(content, columns={"count": "count"})
    assert counts.event_counts.tolist() == [6]
    assert counts.unused_columns == ("user",)
    events = read_csv(content, event_columns=["count"])
    assert events.counts is None
    np.testing.assert_array_equal(events.event_attributes, [[2], [3]])


def test_graph_conversions_reject_counts(read_csv):
    cascades = read_csv(COUNT_CSV)
    with pytest.raises(CascnetError, match="individual events"):
        cascnet.to_networkx(cascades)
    with pytest.raises(CascnetError, match="individual events"):
        cascnet.to_pyg(cascades, 0)


def read_series(times, **options):
    return cascnet.read(pl.DataFrame({"cascade": "a", "time": times, "count": 10}), **options)


def test_calendar_periods_have_equal_lengths():
    years = read_series([f"{year}-01-01" for year in range(2000, 2005)])
    assert cascnet.Task("3y", "5y").select(years).examples.observed.size.tolist() == [31]
    days = read_series([f"2024-10-{day}" for day in range(26, 30)], timezone="Europe/Berlin")
    assert (days.counts.ends / 86_400).tolist() == [1, 2, 3, 4]


def test_later_rows_do_not_move_estimated_publication():
    times = [f"2024-03-01 0{hour}:30" for hour in (1, 2, 3)]
    later_times = [f"2024-03-0{day} 00:30" for day in range(2, 9)]
    assert read_series(times + later_times).published == read_series(times).published


def test_model_rejects_dates_that_are_inferred_to_have_other_label():
    rows = [(i, f"2024-03-0{day}", 10, "2024-03-01") for i in range(20) for day in (1, 2, 3)]
    frame = pl.DataFrame(rows, ["cascade", "time", "count", "published_at"], orient="row")
    model = cascnet.train(
        frame, "loglinear", observe="2d", horizon="3d", split={"purge": False}
    ).model
    later_rows = frame.filter(pl.col("time") > "2024-03-01")
    with pytest.raises(cascnet.CascnetError, match="--interval-label start"):
        model.predict(later_rows)
    assert model.predict(cascnet.read(later_rows, interval_label="start"))["observed"][0] == 11
