"""Load a side table, whose rows refer to the cascades of an event table by ID."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cascnet.data.arrays import Array, find_sorted_keys
from cascnet.data.ids import create_id_series
from cascnet.data.readers.options import ReadOptions
from cascnet.data.readers.schema import ColumnSchema
from cascnet.data.readers.source_table import SourceTable, load_table
from cascnet.data.readers.values import compute_root_keys, parse_id_column
from cascnet.utils.errors import CascnetError

# The column names in Reddit's and Bluesky's tables of posts.
_ID_ALIASES = ("id", "uri")
_TIME_ALIASES = ("time", "created_utc", "record.created_at")
_AUTHOR_ALIASES = ("author", "author.did")


class SideTable(NamedTuple):
    """A table whose rows are matched to cascades.

    Attributes:
        table: The rows, with the column `cascade`.
        cascade_indices: The index of each row's cascade, or -1 if there is none, `[row_count]`.
    """

    table: SourceTable
    cascade_indices: Array


def load_side_table(
    source: Any,
    cascade_ids: Array,
    options: ReadOptions,
    *,
    column_names: Sequence[str] = (),
    required_names: Sequence[str] = (),
    include_other_columns: bool = False,
) -> SideTable:
    """Load a side table and match its column `cascade` against `cascade_ids`.

    Args:
        source: A path, or a Polars or pandas frame.
        cascade_ids: The IDs of the event table's cascades, `[cascade_count]`.
        options: Provides the encoding, and the event table's column names as aliases.
        column_names: The columns to load besides `cascade`.
        required_names: The subset of `column_names` that the table must have.
        include_other_columns: Whether to load all remaining columns too.

    Raises:
        CascnetError: If a row has no cascade ID, or if no row matches a cascade.
    """
    schema = ColumnSchema(
        names=("cascade", *column_names),
        required=("cascade", *required_names),
        aliases=_build_aliases(options.columns),
        include_other_columns=include_other_columns,
    )
    table = load_table(source, schema, options.encoding)
    table.raise_if_null("cascade")

    cascade_keys = compute_root_keys(create_id_series(cascade_ids))
    row_keys = compute_root_keys(parse_id_column(table, "cascade").raw_ids)
    sort_order = np.argsort(cascade_keys)
    sorted_indices = find_sorted_keys(cascade_keys[sort_order], row_keys)
    is_matched = sorted_indices >= 0
    if not is_matched.any():
        raise CascnetError(f"No cascade of {table.origin} occurs in the event table.")
    return SideTable(table, np.where(is_matched, sort_order[sorted_indices], -1))


def _build_aliases(custom_names: dict[str, str]) -> dict[str, list[str]]:
    """Return the aliases of a side table's columns, with those from `custom_names` first."""

    def get_custom_names(*canonical_names: str) -> list[str]:
        return [custom_names[name] for name in canonical_names if name in custom_names]

    return {
        "cascade": [*get_custom_names("cascade", "event"), *_ID_ALIASES],
        "published_at": [*get_custom_names("published_at", "time"), *_TIME_ALIASES],
        "user": [*get_custom_names("user"), *_AUTHOR_ALIASES],
    }


def scatter_to_cascades(
    values: Array, cascade_indices: Array, cascade_count: int, fill_value: Any
) -> Array:
    """Reorder the per-row values of a side table by cascade.

    Args:
        values: The values, `[row_count, ...]`.
        cascade_indices: The cascade index of each row, `[row_count]`. Rows with -1 are dropped.
        cascade_count: The number of cascades.
        fill_value: The value for cascades that have no row.

    Returns:
        An array with the dtype of `values`, `[cascade_count, ...]`.
    """
    result = np.full((cascade_count, *values.shape[1:]), fill_value, values.dtype)
    is_matched = cascade_indices >= 0
    result[cascade_indices[is_matched]] = values[is_matched]
    return result
