"""Assignment of event rows to cascades, for tables whose `cascade` column is absent or partial."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from cascnet.data.arrays import Array, find_sorted_keys
from cascnet.data.ids import NO_ID
from cascnet.data.readers.schema import ColumnSchema
from cascnet.data.readers.source_table import SourceTable
from cascnet.data.readers.values import MISSING_VALUE_MARKERS, parse_id_column, strip_type_prefix

# Values of `parent_event` that mean that the event has no parent.
_ROOT_MARKERS = ["-1", "0", "root"]
_REDDIT_SUBMISSION_PREFIX = "t3_"


class CascadeAssignment(NamedTuple):
    """The result of `assign_cascades`.

    Attributes:
        table: The table with one row per event and a `cascade` column without nulls.
        has_synthetic_parents: Whether `parent_event` was added only to identify the root, and so
            does not describe a tree.
    """

    table: SourceTable
    has_synthetic_parents: bool = False


def assign_cascades(table: SourceTable, schema: ColumnSchema) -> CascadeAssignment:
    """Determine the cascade of each event in `table`.

    Without a `cascade` column, the cascade is the root of the event's parent links, or else the
    file. An event with a null `cascade` is the root of a cascade that has the event's ID.
    """
    if table["time"].dtype == pl.List:
        table = _expand_sequences(table)
    for name in ("event", "parent_event"):
        if name in table:
            table = table.with_columns(**{name: strip_type_prefix(table[name])})

    if "cascade" not in table:
        if "event" in table and "parent_event" in table:
            return CascadeAssignment(table.with_columns(cascade=_find_root_ids(table)))
        _require_one_cascade_per_file(table, schema)
        return CascadeAssignment(table.with_columns(cascade=table.file_stems))

    cascade_ids = table["cascade"]
    if cascade_ids.dtype == pl.String and (not table.is_typed or "event" in table):
        cascade_ids = cascade_ids.set(
            cascade_ids.is_in(MISSING_VALUE_MARKERS).fill_null(False), None
        )
    if cascade_ids.has_nulls() and "event" in table:
        return _fill_root_cascade_ids(table.with_columns(cascade=cascade_ids))
    table.raise_if_invalid("cascade", cascade_ids.is_null(), "the value is missing.")
    return CascadeAssignment(table)


def _fill_root_cascade_ids(table: SourceTable) -> CascadeAssignment:
    """Replace each null `cascade` with the event ID: a row that names no original is one."""
    _, original_ids = parse_id_column(table, "cascade")
    _, event_ids = parse_id_column(table, "event")
    is_text = original_ids.dtype == pl.String
    if is_text and original_ids.str.starts_with(_REDDIT_SUBMISSION_PREFIX).any():
        event_ids = _REDDIT_SUBMISSION_PREFIX + event_ids.cast(pl.String)
    table = table.with_columns(cascade=pl.coalesce(original_ids, event_ids))
    table.raise_if_invalid("cascade", table["cascade"].is_null(), "the value is missing.")
    if "parent_event" in table or "parent_user" in table:
        return CascadeAssignment(table)
    table = table.with_columns(parent_event=strip_type_prefix(original_ids))
    return CascadeAssignment(table, has_synthetic_parents=True)


def _expand_sequences(table: SourceTable) -> SourceTable:
    """Expand rows that contain lists to one row per element."""
    if "cascade" in table and len(table.origins) > 1:
        # Sequence numbers are unique only within a file.
        qualified_ids = table.file_stems + "/" + table["cascade"].cast(pl.String)
        table = table.with_columns(cascade=qualified_ids)
    list_columns = [name for name in table.names if table[name].dtype == pl.List]
    for name in list_columns:
        has_other_length = table[name].list.len() != table["time"].list.len()
        table.raise_if_invalid(name, has_other_length, "its length differs from that of 'time'.")
    return replace(table, frame=table.frame.explode(list_columns))


def _find_root_ids(table: SourceTable) -> pl.Series:
    """Return the ID of each row's topmost ancestor, which may be a parent that has no row."""
    table.raise_if_invalid("event", table["event"].is_null(), "the value is missing.")
    event_keys, event_ids = parse_id_column(table, "event")
    parent_keys, parent_ids = parse_id_column(table, "parent_event")
    unique_keys, first_rows = np.unique(event_keys, return_index=True)
    parent_key_indices = find_sorted_keys(unique_keys, parent_keys)
    has_parent_row = parent_key_indices >= 0
    row_indices = np.arange(len(event_keys))
    parent_rows = np.where(has_parent_row, first_rows[parent_key_indices], row_indices)

    top_rows = _find_top_rows(parent_rows)
    is_cyclic = pl.Series(parent_rows[top_rows] != top_rows)
    table.raise_if_invalid("parent_event", is_cyclic, "the links from {} form a cycle.")

    lowercase_parent_ids = parent_ids.cast(pl.String).str.to_lowercase()
    is_root_marker = lowercase_parent_ids.is_in(_ROOT_MARKERS).fill_null(True)
    has_absent_parent = pl.Series(~has_parent_row & (parent_keys != NO_ID)) & ~is_root_marker
    root_ids = pl.when(has_absent_parent).then(parent_ids).otherwise(event_ids)
    return pl.select(root_ids).to_series().gather(top_rows)


def _find_top_rows(parent_rows: Array) -> Array:
    """Follow `parent_rows` to its fixed points by pointer jumping, in O(log n) array passes."""
    top_rows = parent_rows
    for _ in range(len(parent_rows).bit_length()):
        next_rows = top_rows[top_rows]
        if np.array_equal(next_rows, top_rows):
            break
        top_rows = next_rows
    return top_rows


def _require_one_cascade_per_file(table: SourceTable, schema: ColumnSchema) -> None:
    """Report `cascade` as missing if a file without that column may contain several cascades."""
    file_count = len(table.origins)
    zero_time_count = table["time"].cast(pl.String).str.contains(r"^0(\.0*)?$").sum()
    root_count = table["parent_user"].null_count() if "parent_user" in table else zero_time_count
    # An unused column may be the cascade ID, unless each file has exactly one event at time 0.
    may_have_id_column = bool(table.unused_columns) and zero_time_count != file_count
    if root_count > file_count or may_have_id_column:
        header = [*table.names, *table.unused_columns]
        raise schema.create_missing_error(table.origin, ["cascade"], header)
