"""Determine the publication times and the interval ends of a count table."""

from typing import NamedTuple

import numpy as np
import polars as pl

from cascnet.data.arrays import Array
from cascnet.data.readers.dates import parse_time_column, reject_numeric_dates
from cascnet.data.readers.options import ReadOptions
from cascnet.data.readers.source_table import SourceTable
from cascnet.data.timestamps import DAY, get_seconds_per_unit
from cascnet.utils.errors import CascnetError

# Without publication times, numbers are absolute if all exceed this many seconds (November 1985).
_MIN_ABSOLUTE_TIME = 5e8
# With fewer cascades, counts at or before publication do not show what the times label.
_MIN_CASCADE_COUNT = 3


class CountRows(NamedTuple):
    """The parsed rows of a count table, in source order.

    Attributes:
        cascade_indices: The cascade index of each row, `[row_count]`.
        counts: The value of each row, or NaN if it is missing, `[row_count]`.
        is_cumulative: Whether each value includes the earlier intervals of its cascade.
    """

    cascade_indices: Array
    counts: Array
    is_cumulative: bool


class IntervalTimes(NamedTuple):
    """The times of a count table.

    Attributes:
        ends: The end of each row's interval in seconds since publication, `[row_count]`.
        published: Unix times, which are all NaN if the table has none, `[cascade_count]`.
        unit: The unit of the column `time`, as in `TimeColumn`.
        is_shifted: Whether the times label the starts of intervals, and were moved to their ends.
        is_date: Whether all times are dates without a time of day.
    """

    ends: Array
    published: Array
    unit: str | None
    is_shifted: bool
    is_date: bool


def resolve_interval_times(
    table: SourceTable, rows: CountRows, published: Array, options: ReadOptions
) -> IntervalTimes:
    """Parse the column `time` as interval ends.

    Args:
        table: The count table.
        rows: Its parsed rows.
        published: The known publication times, or NaN, `[cascade_count]`. If the table has
            absolute times, each NaN is replaced by the estimated start of the first interval.
        options: Provides `interval_label`, and the options for parsing times.
    """
    times, unit = parse_time_column(table, "time", options)
    origins = published[rows.cascade_indices]
    has_publications = bool(np.isfinite(published).any())
    if unit is None:
        is_relative = table["time"].dtype == pl.Duration
    elif has_publications:
        is_relative = bool(2 * (times < origins / 2).sum() > np.isfinite(origins).sum())
    else:
        is_relative = times.min() < _MIN_ABSOLUTE_TIME
    if unit == "assumed" and not (is_relative and has_publications):
        # Counts per second are implausible, so a step of 1 suggests days.
        reject_numeric_dates(table, times, is_daily=bool((_compute_gaps(rows, times) == 1).any()))
    if is_relative:
        origins = np.zeros(len(times))

    is_date = not is_relative and _has_only_dates(times, unit, options.timezone)
    if options.interval_label is not None:
        is_shifted = options.interval_label == "start"
    else:
        is_shifted = _has_start_labels(table, rows, times - origins, is_date)
    ends = times
    if is_shifted:
        ends = _add_interval_length(table, rows, times, unit, is_date, options.timezone)

    if not is_relative:
        if np.isnan(published).any():
            starts = times if is_shifted else _estimate_starts(table, rows, times)
            first_starts = np.full(len(published), np.inf)
            np.minimum.at(first_starts, rows.cascade_indices, starts)
            published = np.where(np.isnan(published), first_starts, published)
        origins = published[rows.cascade_indices]
        if is_date and unit is None:
            ends = _subtract_calendar_times(ends, origins, options.timezone)
        else:
            ends = ends - origins
    # Rounding to microseconds keeps floating-point error from moving an end out of a window.
    return IntervalTimes(ends.round(6), published, unit, is_shifted, is_date)


def _subtract_calendar_times(ends: Array, origins: Array, timezone: str) -> Array:
    """Return `ends - origins` in seconds, such that equal calendar periods have equal lengths.

    Otherwise a leap day or a change of daylight saving time would move an end out of a window.
    """
    local_ends = _to_local_times(ends, timezone).dt.replace_time_zone(None)
    local_origins = _to_local_times(origins, timezone).dt.replace_time_zone(None)
    if all((times == times.dt.truncate("1mo")).all() for times in (local_ends, local_origins)):
        year_counts = local_ends.dt.year() - local_origins.dt.year()
        month_counts = 12 * year_counts + local_ends.dt.month() - local_origins.dt.month()
        return month_counts.to_numpy() * (get_seconds_per_unit("y") / 12)
    return (local_ends - local_origins).dt.total_microseconds().to_numpy() / 1e6


def _has_only_dates(times: Array, unit: str | None, timezone: str) -> bool:
    """Return whether all absolute `times` are local midnights, or integer days or years."""
    if unit is not None:
        return unit in ("d", "y") and not (times / get_seconds_per_unit(unit) % 1).any()
    local_times = _to_local_times(times, timezone)
    return bool((local_times == local_times.dt.truncate("1d")).all())


def _has_start_labels(table: SourceTable, rows: CountRows, delays: Array, is_date: bool) -> bool:
    """Return whether the times are dates that name the counted period, instead of its end.

    An interval that ends at or before publication has no events, so a row for it shows that its
    date is not an end. Without publication times, the later end is the safe interpretation.

    Raises:
        CascnetError: If the times are not dates, and most cascades have such a count.
    """
    is_early = (delays <= 0) & (rows.counts > 0)
    if is_date:
        return bool(is_early.any() or (delays < 0).any() or np.isnan(delays).all())
    early_cascade_count = len(np.unique(rows.cascade_indices[is_early]))
    is_common = 2 * early_cascade_count > rows.cascade_indices.max() + 1
    if is_common and early_cascade_count >= _MIN_CASCADE_COUNT and not rows.is_cumulative:
        table.raise_if_invalid(
            "time",
            pl.Series(is_early),
            "{} is not after publication, but its row has a count. If the times are the starts of "
            "the intervals, set the option `interval_label` to start. Otherwise check the time "
            "zone, or set it to end, which adds these counts to each first interval.",
        )
    return False


def _add_interval_length(
    table: SourceTable,
    rows: CountRows,
    starts: Array,
    unit: str | None,
    is_date: bool,
    timezone: str,
) -> Array:
    """Return the ends of intervals of one common length, which may be a calendar month or year."""
    if is_date and unit is not None:
        return starts + get_seconds_per_unit(unit)
    gaps = _compute_gaps(rows, starts)
    if not is_date:
        if not len(gaps) or not np.allclose(gaps / gaps.min(), (gaps / gaps.min()).round()):
            raise CascnetError(
                f"interval_label=start needs intervals of one length, which the times in "
                f"{table.origin} do not show. Write the end of each interval in the column `time`."
            )
        return np.asarray(starts + gaps.min())

    local_starts = _to_local_times(starts, timezone)
    if len(gaps) and (local_starts.dt.day() == 1).all():
        month_counts = (gaps / get_seconds_per_unit("y") * 12).round().astype(np.int64)
        length = (
            "1y" if (local_starts.dt.month() == 1).all() else f"{np.gcd.reduce(month_counts)}mo"
        )
    elif len(gaps) and not rows.is_cumulative:
        length = f"{np.gcd.reduce((gaps / DAY).round().astype(np.int64))}d"
    else:
        length = "1d"
    return local_starts.dt.offset_by(length).dt.epoch("us").to_numpy() / 1e6


def _estimate_starts(table: SourceTable, rows: CountRows, ends: Array) -> Array:
    """Return the start of each interval if it were as long as its cascade's second, `[row_count]`.

    Later intervals are not used, so that appending rows does not move a publication time.
    """
    frame = pl.DataFrame({"cascade": rows.cascade_indices, "end": ends})
    first_gap = pl.col("end").unique().sort().diff().slice(1).first()
    first_gaps = frame.group_by("cascade").agg(first_gap).sort("cascade")["end"]
    if first_gaps.is_null().all():
        raise CascnetError(
            f"{table.origin} has one absolute time per cascade, so the length of its intervals is "
            "unknown. Provide the column `published_at`, or an item table with times."
        )
    # A cumulative count of 0 has no earlier events to cover.
    is_baseline = (rows.counts == 0) & rows.is_cumulative
    lengths = first_gaps.fill_null(first_gaps.median()).to_numpy()
    return np.where(is_baseline, ends, ends - lengths[rows.cascade_indices])


def _compute_gaps(rows: CountRows, times: Array) -> Array:
    """Return the positive differences between the consecutive times of each cascade."""
    order = np.lexsort((times, rows.cascade_indices))
    gaps = np.diff(times[order]).round(6)
    return np.asarray(gaps[(gaps > 0) & (np.diff(rows.cascade_indices[order]) == 0)])


def _to_local_times(times: Array, timezone: str) -> pl.Series:
    microseconds = pl.Series((times * 1e6).round().astype(np.int64))
    return microseconds.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(timezone)
