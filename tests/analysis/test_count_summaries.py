"""Tests of the summaries of count tables."""

import json

import polars as pl
import pytest

import cascnet
from cascnet.analysis.curves import GrowthCurves
from cascnet.analysis.summary import build_overview_rows, build_quantile_table

HOUR = 3600


@pytest.fixture(scope="module")
def cascades():
    counts = pl.DataFrame({"cascade": [1, 1, 2], "time": [1, 4, 1], "count": [10, 3 * 10**9, 4]})
    items = pl.DataFrame(
        {"cascade": [1, 2], "time": ["2024-05-01 00:30", "2024-05-01 01:00"], "text": "#a"}
    )
    return cascnet.read(counts, items=items, time_unit="h")


def test_inspect_counts_events_and_intervals(cascades):
    summary = json.loads(json.dumps(cascnet.inspect(cascades)))
    overview = dict(build_overview_rows(summary))
    assert overview["events"] == 3 * 10**9 + 16
    assert overview["intervals"] == 3
    assert "users" not in overview
    assert summary["size"]["min"] == 5
    assert summary["interval_seconds"]["max"] == 3 * HOUR
    assert build_quantile_table(summary)[1][1] == ["intervals", 1, 1, 2, 2, 2]


def test_growth_curves_omit_series_that_stop_early(cascades):
    curves = GrowthCurves.from_cascades(cascades, "2h")
    assert curves.ids.tolist() == [1]
    assert curves.sizes[0, -1] == 1 + 10 + 10**9


def test_default_growth_curves_span_several_intervals():
    counts = pl.DataFrame({"cascade": [1, 2, 3, 3, 3, 3], "time": [5, 5, 5, 6, 7, 8], "count": 1})
    curves = GrowthCurves.from_cascades(counts)
    assert curves.delays[[0, -1]].tolist() == [5, 8]
    assert curves.ids.tolist() == [3]


def test_channel_volume_distributes_intervals_over_bins(cascades):
    channel = cascnet.channels(cascades)["#a"]
    assert channel["reshares"] == 3 * 10**9 + 14
    expected = [1 + 5, 5 + 5 * 10**8 + 1 + 4, 10**9, 10**9, 5 * 10**8]
    assert channel["volume"]["events"] == expected
