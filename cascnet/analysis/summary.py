"""Summary statistics of a data set, and their layout as tables."""

import math
from typing import Any

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.ids import NO_ID
from cascnet.data.reading import as_cascades
from cascnet.data.timestamps import format_approximate_duration
from cascnet.data.year_numbers import format_data_timestamp

QUANTILE_LEVELS = {"min": 0, "median": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}


def inspect(cascades: Any) -> dict[str, Any]:
    """Return the counts, repairs, coverage, and size and lifetime quantiles of a data set.

    A count table also has `intervals`, and the quantiles `interval_count` and `interval_seconds`.
    Its lifetimes are the recorded durations of its series.

    Args:
        cascades: `Cascades`, or a path or frame for `cascnet.read`.
    """
    cascades = as_cascades(cascades)
    coverage = cascades.coverage
    sorted_users = np.sort(cascades.user)
    summary = {
        "cascades": len(cascades),
        "events": int(cascades.event_counts.sum()),
        "users": int(np.count_nonzero(np.diff(sorted_users, prepend=NO_ID))),
        "repairs": cascades.repairs,
        "provides": list(cascades.provides),
        "simulated": cascades.simulated,
        "first_published": format_data_timestamp(cascades, cascades.published.min())
        if cascades.has_timestamps
        else None,
        "last_published": format_data_timestamp(cascades, cascades.published.max())
        if cascades.has_timestamps
        else None,
        "start": None
        if coverage.start is None
        else format_data_timestamp(cascades, coverage.start),
        "end": None if coverage.end is None else format_data_timestamp(cascades, coverage.end),
        "follow_up_seconds": None if coverage.follow_up == math.inf else coverage.follow_up,
        "resolution_seconds": coverage.resolution or None,
        "has_times": coverage.has_times,
        "unused_columns": list(cascades.unused_columns),
        "size": _compute_quantiles(cascades.compute_final_sizes()),
        "lifetime_seconds": _compute_quantiles(cascades.lifetimes),
    }
    if cascades.event_attribute_names:
        summary["event_columns"] = list(cascades.event_attribute_names)
    if (counts := cascades.counts) is not None:
        summary["intervals"] = len(counts.ends)
        summary["interval_count"] = _compute_quantiles(counts.lengths)
        durations = counts.durations if len(counts.ends) else np.zeros(1)
        summary["interval_seconds"] = _compute_quantiles(durations)
    return summary


def build_overview_rows(summary: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return the label and value rows that give an overview of a result of `inspect`."""
    contents = ["times" if summary["has_times"] else "no times", *summary["provides"]]
    publication_range = "unknown: times are relative to each root"
    if summary["first_published"]:
        publication_range = f"{summary['first_published']} to {summary['last_published']}"
    follow_up = summary["follow_up_seconds"]
    resolution = summary["resolution_seconds"]
    has_counts = "intervals" in summary
    default_follow_up = (
        "to the last interval of each cascade" if has_counts else "no limit detected"
    )
    count_name = "intervals" if has_counts else "users"
    rows = [
        ("cascades", summary["cascades"]),
        ("events", summary["events"]),
        (count_name, summary[count_name]),
        ("repairs", sum(summary["repairs"].values())),
        ("contains", ", ".join(summary["provides"] if has_counts else contents)),
        ("published", publication_range),
        ("data starts", summary["start"] or "at the root of each cascade"),
        ("data ends", summary["end"] or "separately for each cascade"),
        ("follow-up", format_approximate_duration(follow_up) if follow_up else default_follow_up),
    ]
    if not has_counts:
        resolution_text = format_approximate_duration(resolution) if resolution else "1s or finer"
        rows.append(("resolution", resolution_text))
    if "event_columns" in summary:
        rows.append(("event columns", ", ".join(summary["event_columns"])))
    return rows


def build_quantile_table(summary: dict[str, Any]) -> tuple[list[str], list[list[Any]]]:
    """Return the header and rows of the quantiles in a result of `inspect`."""

    def format_durations(name: str) -> list[str]:
        return [format_approximate_duration(seconds) for seconds in summary[name].values()]

    rows = [["events", *summary["size"].values()]]
    if "intervals" in summary:
        rows.append(["intervals", *summary["interval_count"].values()])
        rows.append(["recorded for", *format_durations("lifetime_seconds")])
        rows.append(["length of an interval", *format_durations("interval_seconds")])
    else:
        rows.append(["lifetime", *format_durations("lifetime_seconds")])
    return ["per cascade", *summary["size"]], rows


def build_channel_rows(channel: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return the label and value rows for one entry of a result of `cascnet.channels`."""
    rows = [
        ("items", channel["items"]),
        ("reshares", channel["reshares"]),
    ]
    if channel["top_users"]:
        rows.append(("top users", _format_counts(channel["top_users"])))
    rows.append(("top hashtags", _format_counts(channel["top_hashtags"])))
    if volume := channel["volume"]:
        rows.append(("peak", f"{max(volume['events']):,} events in {volume['period']}"))
    return rows


def _format_counts(counts: dict[str, int]) -> str | None:
    return ", ".join(f"{name} ({count:,})" for name, count in counts.items()) or None


def _compute_quantiles(values: Array) -> dict[str, float]:
    quantiles = np.quantile(values, list(QUANTILE_LEVELS.values()), method="inverted_cdf")
    return dict(zip(QUANTILE_LEVELS, quantiles.tolist(), strict=True))
