"""Read a count table, which has one row per cascade and time interval."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from cascnet.data.arrays import Array, compute_offsets
from cascnet.data.cascades import Cascades
from cascnet.data.counts import CountSeries
from cascnet.data.readers.count_times import CountRows, resolve_interval_times
from cascnet.data.readers.options import COUNT_COLUMNS, ReadOptions
from cascnet.data.readers.publications import (
    add_publication_times,
    parse_publication_times,
    read_publications,
)
from cascnet.data.readers.roots import find_rootless_rows
from cascnet.data.readers.source_table import SourceTable
from cascnet.data.readers.values import factorize_cascade_ids, parse_number_column
from cascnet.data.trees import assemble_cascades
from cascnet.utils.errors import CascnetError

# Larger integers are not exact as float64, which is the type that numbers are parsed as.
MAX_COUNT = 2**53

_EVENT_ONLY_COLUMNS = ("user", "parent_user", "event", "parent_event")


def find_count_column(table: SourceTable, options: ReadOptions) -> str | None:
    """Return the name of the column that has the counts, or None if `table` is an event table.

    Raises:
        CascnetError: If the table has both counts and event columns, and no option decides.
    """
    attribute_names = {name.casefold() for name in options.event_columns or ()}
    names = [name for name in COUNT_COLUMNS if name in table and name not in attribute_names]
    if not names:
        return None
    mapped_names = [name for name in names if name in options.columns]
    # Cumulative counts take precedence, because they remain valid after a missing row.
    count_name = (mapped_names or names)[-1]
    event_names = [name for name in _EVENT_ONLY_COLUMNS if name in table]
    if event_names and not mapped_names:
        raise CascnetError(
            f"{table.origin} has the columns {count_name!r} and {event_names[0]!r}, so its rows "
            "may be counts per interval or events. If they are counts, map the column explicitly, "
            f"as in --column {count_name}={count_name}. If they are events, rename the column, or "
            "list it in the option `event_columns`."
        )
    if options.event_columns:
        raise CascnetError(
            f"The option `event_columns` requires an event table, but {table.origin} has counts "
            f"per interval in the column {count_name!r}."
        )
    return count_name


def read_counts(table: SourceTable, count_name: str, options: ReadOptions) -> Cascades:
    """Build cascades that have a root and a series of counts each.

    Args:
        table: The rows, without nulls in `cascade` and `time`.
        count_name: One of `COUNT_COLUMNS`.
        options: The reading options.
    """
    cascade_ids, cascade_indices = factorize_cascade_ids(table)
    cascade_count = len(cascade_ids)
    rows = CountRows(cascade_indices, _parse_counts(table, count_name), count_name != "count")
    if "published_at" in table:
        known_times = parse_publication_times(table, cascade_indices, options)
    else:
        known_times = read_publications(cascade_ids, options).times
    is_known = np.isfinite(known_times)
    times = resolve_interval_times(table, rows, known_times, options)

    date_label = "start" if times.is_shifted else "end"
    repairs = table.repairs.copy()
    repairs["start_label"] = len(times.ends) * times.is_shifted
    counts = _build_series(table, rows, times.ends, cascade_count, repairs)
    roots = assemble_cascades(cascade_ids, np.arange(cascade_count), np.zeros(cascade_count))
    cascades = add_publication_times(roots, times.published, table.origin)

    # Estimated and known publication times would give incomparable windows in one data set.
    has_root = is_known | ~is_known.any()
    has_root[cascade_indices[find_rootless_rows(table)]] = False
    repairs["absent_root"] = int(np.count_nonzero(~has_root))
    if cascades.has_timestamps and not is_known.any():
        repairs["estimated_publication"] = cascade_count
    first_row = np.full(cascade_count, len(cascade_indices))
    np.minimum.at(first_row, cascade_indices, np.arange(len(cascade_indices)))
    used_names = ("cascade", "time", "published_at", "has_root", count_name)
    ignored_names = [name for name in table.names if name not in used_names]
    return replace(
        cascades,
        counts=counts,
        provides=("counts",),
        first_row=first_row,
        has_root=has_root,
        time_unit=times.unit,
        date_label=date_label if times.is_date else None,
        repairs=dict(+repairs),  # Unary plus removes counts of zero.
        has_item_times="published_at" not in table and bool(is_known.any()),
        unused_columns=(*ignored_names, *table.unused_columns),
    )


def _parse_counts(table: SourceTable, name: str) -> Array:
    """Parse the column `name` as integers, stored as float64 with NaN where missing."""
    counts = parse_number_column(table, name, is_count=True)
    if counts.is_null().all():
        raise CascnetError(f"The column {name!r} of {table.origin} has no values.")
    table.raise_if_invalid(name, counts % 1 != 0, "{} is not an integer. Round the counts.")
    table.raise_if_invalid(name, counts.abs() >= MAX_COUNT, "{} is too large for a count.")
    return counts.to_numpy()


def _build_series(
    table: SourceTable, rows: CountRows, ends: Array, cascade_count: int, repairs: Counter[str]
) -> CountSeries:
    """Sort, accumulate and repair the rows, and add the repairs to `repairs`.

    No repair changes a count on the basis of a later row.
    """
    columns = {"cascade": rows.cascade_indices, "end": ends, "count": rows.counts}
    frame = pl.DataFrame(columns, nan_to_null=True).with_row_index("row")
    frame = frame.sort("cascade", "end", "count", descending=[False, False, True], nulls_last=True)
    frame = _drop_repeated_times(table, frame, rows.is_cumulative, repairs)

    count = pl.col("count")
    is_recorded = count.is_not_null()
    if not rows.is_cumulative:
        # Every total after a missing count is unknown too.
        is_recorded = count.is_null().cum_sum().over("cascade") == 0
    recorded_frame = frame.filter(is_recorded)
    repairs["missing_count"] = len(frame) - len(recorded_frame)

    total = count if rows.is_cumulative else count.cum_sum().over("cascade")
    frame = recorded_frame.with_columns(total=total).with_columns(
        maximum=pl.col("total").clip(lower_bound=0).cum_max().over("cascade")
    )
    if (frame["maximum"] >= MAX_COUNT).any():
        raise CascnetError(f"The counts of a cascade in {table.origin} exceed {MAX_COUNT:,}.")
    repairs["falling_count"] = int((frame["total"] < frame["maximum"]).sum())
    repairs["early_count"] = int(((frame["end"] <= 0) & (frame["count"] != 0)).sum())

    frame = frame.filter(pl.col("end") > 0)
    lengths = np.bincount(frame["cascade"].to_numpy(), minlength=cascade_count)
    return CountSeries(
        ptr=compute_offsets(lengths),
        ends=frame["end"].to_numpy(writable=True),
        cumulative_counts=frame["maximum"].cast(pl.Int64).to_numpy(writable=True),
    )


def _drop_repeated_times(
    table: SourceTable, frame: pl.DataFrame, is_cumulative: bool, repairs: Counter[str]
) -> pl.DataFrame:
    """Keep the first row of each cascade and end in the sorted `frame`, which has the maximum.

    Raises:
        CascnetError: If such rows have different counts that are not cumulative, because they may
            be either parts of a sum or corrections.
    """
    is_repeat = ((frame["cascade"].diff() == 0) & (frame["end"].diff() == 0)).fill_null(False)
    is_conflict = is_repeat & (frame["count"].diff() != 0).fill_null(False)
    if not is_cumulative and is_conflict.any():
        is_invalid = np.zeros(len(frame), bool)
        is_invalid[frame["row"].filter(is_conflict).to_numpy()] = True
        table.raise_if_invalid(
            "time",
            pl.Series(is_invalid),
            "another row of this cascade has the time {} and a different count. Sum these rows, "
            "or keep one.",
        )
    repairs["conflicting_count"] = int(is_conflict.sum())
    repairs["repeated_interval"] = int(is_repeat.sum()) - repairs["conflicting_count"]
    return frame.filter(~is_repeat)
