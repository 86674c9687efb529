"""Read an event table, which has one row per event.

The table can be delimited text, Parquet, JSON, an Excel workbook, or a Polars or pandas frame.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cascnet.data.arrays import Array
from cascnet.data.cascades import Cascades
from cascnet.data.coverage import Coverage, infer_start
from cascnet.data.ids import create_id_series
from cascnet.data.readers.count_table import find_count_column, read_counts
from cascnet.data.readers.dates import parse_time_column, reject_numeric_dates
from cascnet.data.readers.layouts import EVENT_LAYOUTS
from cascnet.data.readers.options import TABLE_COLUMNS, ReadOptions
from cascnet.data.readers.publications import (
    add_items_without_events,
    add_publication_times,
    parse_publication_times,
    read_publications,
)
from cascnet.data.readers.roots import (
    EventRows,
    append_roots,
    find_missing_roots,
    find_rootless_rows,
)
from cascnet.data.readers.schema import ColumnSchema
from cascnet.data.readers.source_table import SourceTable, load_table
from cascnet.data.readers.threads import assign_cascades
from cascnet.data.readers.values import (
    collect_hashed_ids,
    compute_root_keys,
    factorize_cascade_ids,
    parse_attribute_column,
    parse_id_column,
    parse_number_column,
)
from cascnet.data.trees import assemble_cascades
from cascnet.utils.errors import CascnetError

_ID_COLUMNS = ("user", "parent_user", "event", "parent_event")
_COLUMN_MAPPING_HINT = (
    "Map a column with data.columns.cascade=NAME (train), "
    '--column cascade=NAME (other commands) or columns={"cascade": NAME} (Python).'
)


class EventTable(NamedTuple):
    """A table with one row per event and no nulls in the columns `cascade` and `time`.

    Attributes:
        table: The rows.
        is_flat: Whether `parent_event` only identifies the root and does not describe a tree.
    """

    table: SourceTable
    is_flat: bool


def read_file(path: Path, options: ReadOptions) -> Cascades:
    """Read an event table from a file, a directory or a glob pattern."""
    return read_events(path, options)


def read_events(source: Any, options: ReadOptions) -> Cascades:
    """Read an event table or a count table from a path or a frame.

    A root that has no row is added if the column `published_at` or the item table gives its time.
    """
    table, is_flat = load_event_table(source, options)
    count_name = find_count_column(table, options)
    if count_name is not None:
        return read_counts(table, count_name, options)
    columns, text_users = _parse_optional_columns(table)
    cascade_ids, cascade_indices = factorize_cascade_ids(table)
    times, time_unit = parse_time_column(table, "time", options)
    rows = EventRows(cascade_indices, times, columns)

    publications = read_publications(cascade_ids, options)
    has_item_times = bool(np.isfinite(publications.times).any())
    if "published_at" in table:
        has_item_times = False
        publication_times = parse_publication_times(table, cascade_indices, options)
        publications = publications._replace(times=publication_times)

    is_relative = _has_relative_times(rows, publications.times)
    if not is_relative:
        if time_unit == "assumed":
            reject_numeric_dates(table, times)
        cascade_ids, rows, publications = add_items_without_events(cascade_ids, rows, publications)

    root_keys = compute_root_keys(create_id_series(cascade_ids))
    root_times = np.zeros(len(cascade_ids)) if is_relative else publications.times
    repairs = table.repairs.copy()
    if np.isfinite(root_times).any():
        is_root_missing = find_missing_roots(rows, root_times, root_keys, table.origin)
        repairs["added_root"] = int(is_root_missing.sum())
        if is_root_missing.any():
            rows = append_roots(rows, is_root_missing, root_times, root_keys, publications.authors)
            text_users = np.unique(np.append(text_users, publications.text_users))
    has_added_roots = repairs["added_root"] > 0

    attribute_names = options.event_columns or ()
    cascades = assemble_cascades(
        cascade_ids,
        rows.cascade_indices,
        rows.times,
        root_keys=root_keys,
        attributes=_parse_event_attributes(table, attribute_names, len(rows.times)),
        **rows.columns,
    )
    if is_relative:
        cascades = add_publication_times(cascades, publications.times, table.origin)
    else:
        start = infer_start(cascades, times.min()) if has_added_roots else None
        cascades = replace(cascades, coverage=Coverage(start=start, end=float(times.max())))

    cascades.has_root[cascade_indices[find_rootless_rows(table)]] = False
    repairs["absent_root"] = int(np.count_nonzero(~cascades.has_root))
    if is_flat:
        provides = tuple(name for name in cascades.provides if name != "parents")
        cascades = replace(cascades, provides=provides)
    return replace(
        cascades,
        text_users=text_users,
        event_attribute_names=attribute_names,
        time_unit=time_unit,
        repairs=cascades.repairs | +repairs,  # Unary plus removes counts of zero.
        has_item_times=has_item_times and (is_relative or has_added_roots),
        unused_columns=table.unused_columns,
    )


def load_event_table(source: Any, options: ReadOptions) -> EventTable:
    """Load the event columns of a path or a frame, and assign each row to a cascade."""
    attribute_names = options.event_columns or ()
    schema = ColumnSchema(
        names=(*TABLE_COLUMNS, "has_root", *attribute_names),
        required=("time", *attribute_names),
        custom_names=options.columns,
        error_hint=_COLUMN_MAPPING_HINT,
        layouts=EVENT_LAYOUTS,
        identifying_names=("cascade", "time"),
    )
    table = load_table(source, schema, options.encoding)
    if table.frame.is_empty():
        raise CascnetError(f"{table.origin} contains no events.")
    table, is_flat = assign_cascades(table, schema)
    table.raise_if_null("time")
    return EventTable(table, is_flat)


def _parse_optional_columns(table: SourceTable) -> tuple[dict[str, Array], Array]:
    """Parse the user, event and follower columns that `table` has.

    Returns:
        The values of each column by name, `[row_count]`, and the distinct user IDs that are not
        plain integers.
    """
    id_columns = {name: parse_id_column(table, name) for name in _ID_COLUMNS if name in table}
    for name in ("user", "event"):
        if f"parent_{name}" in id_columns and name not in id_columns:
            raise CascnetError(
                f"{table.origin} has the column 'parent_{name}', but no {name!r} to refer to."
            )
    columns = {name: ids.keys for name, ids in id_columns.items()}
    if "followers" in table:
        columns["followers"] = _parse_follower_counts(table)
    if "user" not in id_columns:
        return columns, np.empty(0, object)
    users = id_columns["user"]
    return columns, collect_hashed_ids(users.keys, users.raw_ids)


def _parse_follower_counts(table: SourceTable) -> Array:
    counts = parse_number_column(table, "followers", is_count=True)
    table.raise_if_invalid("followers", counts < 0, "{} is negative. Leave an unknown count blank.")
    return counts.to_numpy()


def _parse_event_attributes(
    table: SourceTable, names: tuple[str, ...], row_count: int
) -> Array | None:
    """Parse the columns `names` as float32, `[row_count, len(names)]`, or return None for none.

    The rows after those of `table` belong to added roots, and are NaN.
    """
    if not names:
        return None
    attributes = np.full((row_count, len(names)), np.nan, np.float32)
    for index, name in enumerate(names):
        values = parse_attribute_column(table, name, is_count=name == "followers").cast(pl.Float32)
        table.raise_if_invalid(name, values.is_infinite(), "{} is too large for float32.")
        attributes[: len(values), index] = values.to_numpy()
    return attributes


def _has_relative_times(rows: EventRows, publication_times: Array) -> bool:
    """Return whether the event times are relative to each root.

    They are if most cascades have an event at time 0, or if all event times are non-negative and
    below half of the earliest publication time.
    """
    zero_time_cascade_count = len(np.unique(rows.cascade_indices[rows.times == 0]))
    if 2 * zero_time_cascade_count > len(publication_times):
        return True
    finite_times = publication_times[np.isfinite(publication_times)]
    if len(finite_times) == 0:
        return False
    return bool(rows.times.min() >= 0 and rows.times.max() < finite_times.min() / 2)
