"""Tests of growth curves, channel summaries and the HTML report of a data set."""

import numpy as np
import polars as pl
import pytest

import cascnet
from tests.helpers import read_rows


def test_growth_curves_separate_fast_and_slow_cascades():
    rng = np.random.default_rng(0)
    mean_delays = [60] * 15 + [20_000] * 10
    events = [
        (cascade, delay)
        for cascade, mean_delay in enumerate(mean_delays)
        for delay in (0.0, *rng.exponential(mean_delay, 30 + cascade))
    ]
    root_only_event = (99, 0.0)
    cascades = read_rows("cascade time", *events, root_only_event)

    curves = cascnet.GrowthCurves.from_cascades(cascades, "2d")
    assert curves.cluster_shapes(2).labels.tolist() == [0] * 15 + [1] * 10 + [-1]
    log_sizes = np.log(curves.sizes)
    expected_correlation = np.corrcoef(log_sizes[:, 12], log_sizes[:, -1])[0, 1]
    assert curves.compute_correlations()[12] == pytest.approx(expected_correlation)


@pytest.fixture
def posts():
    return pl.DataFrame(
        {
            "cascade": [1, 2, 3, 4],
            "user": ["ann", "ann", "<b>", "cy"],
            "text": ["#R is fun #stats", "more #r", "#Rust <script>", "$x^$ #stats"],
            "time": 1.7e9 + np.array([0, 7300, 10, 20]),
            "popularity": [3, 4, 0, 1],
        }
    )


def test_channels_summarizes_matching_items(posts):
    summary = cascnet.channels(posts, ["#R", "absent"])
    assert summary["#R"] == {
        "items": 2,
        "reshares": 7,
        "top_users": {"ann": 2},
        "top_hashtags": {"#r": 2, "#stats": 1},
        "volume": {"start": "2023-11-14 22:00:00 UTC", "period": "1h", "events": [1, 0, 1]},
    }
    assert summary["absent"]["items"] == 0
    assert list(cascnet.channels(posts)) == ["#r", "#stats", "#rust"]


def test_data_report_escapes_user_text(posts):
    html = cascnet.data_report(posts, terms=["<script>", "#rust"]).to_html()
    assert "&lt;script&gt;" in html
    assert "<script" not in html
    assert "<b>" not in html


def test_data_report_contains_plots_for_large_and_minimal_data(simulated):
    assert cascnet.data_report(simulated).to_html().count("<img") == 5
    minimal_cascades = read_rows("cascade time", (1, 5), (1, 9))
    assert cascnet.data_report(minimal_cascades).to_html().count("<img") == 4
