"""Loading of JSON records as a table.

A nested field becomes a column whose name joins its keys with dots, such as `author.id`.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import polars as pl

from cascnet.data.readers.json_records import iterate_records
from cascnet.data.readers.schema import ColumnMapping, ColumnSchema
from cascnet.data.readers.text import open_bytes

# The header is inferred from this many rows. Later rows can add only fields that the schema names.
HEADER_RECORD_COUNT = 10_000

_REPLIES_KEY = "replies"

# The keys that lead from a record to one of its fields.
type FieldPath = tuple[str, ...]
# The Python types of the values that each field has.
type FieldTypes = dict[FieldPath, set[type]]


class JsonColumns(NamedTuple):
    """The columns loaded from a JSON file, their mapping to a schema, and the repair counts."""

    frame: pl.DataFrame
    mapping: ColumnMapping
    repairs: Counter[str]


@dataclass(frozen=True)
class _RowSource:
    """The objects in a JSON file that are treated as table rows.

    Attributes:
        has_required_fields: Tests whether an object with the given fields is a row.
        includes_top_level: Whether each top-level record is a row.
        includes_nested: Whether the objects inside a record are searched for rows.
    """

    path: Path
    encoding: str | None
    has_required_fields: Callable[[tuple[FieldPath, ...]], bool]
    includes_top_level: bool = True
    includes_nested: bool = False

    def iterate_rows(self, repairs: Counter[str]) -> Iterator[dict[str, Any]]:
        """Yield the rows in file order, and count a truncated last line in `repairs`."""
        for _, record in iterate_records(self.path, self.encoding, repairs):
            if self.includes_top_level:
                yield record
            if self.includes_nested:
                container = record.get(_REPLIES_KEY) if self.includes_top_level else record
                yield from self._find_nested_rows(container)

    def _find_nested_rows(self, container: Any) -> Iterator[dict[str, Any]]:
        """Yield the outermost objects that have the required fields, each followed by its replies.

        This unpacks API pages, such as `{"posts": [...], "cursor": ...}`, and reply trees.
        """
        stack = [container]
        while stack:
            value = stack.pop()
            if isinstance(value, list):
                stack.extend(reversed(value))
            elif isinstance(value, dict):
                field_paths = tuple(field_path for field_path, _ in _flatten_record(value))
                if self.has_required_fields(field_paths):
                    yield value
                    stack.append(value.get(_REPLIES_KEY))
                else:
                    stack.append(list(value.values()))


class _Header(NamedTuple):
    """The fields of the first `HEADER_RECORD_COUNT` rows, and an iterator over the other rows."""

    row_source: _RowSource
    field_types: FieldTypes
    remaining_rows: Iterator[dict[str, Any]]


def read_columns(path: Path, schema: ColumnSchema, encoding: str | None) -> JsonColumns:
    """Load the fields of the JSON file `path` that `schema` needs."""
    row_source, field_types, remaining_rows = _infer_header(path, schema, encoding)
    with open_bytes(path, encoding) as file:
        content = file.read()
    if next(remaining_rows, None):
        _add_unsampled_fields(field_types, schema, content)

    leaf_paths = _list_leaf_paths(field_types)
    mapping = schema.map_columns([".".join(field_path) for field_path in leaf_paths], str(path))
    column_paths = {name: leaf_paths[index] for name, index in mapping.header_indices.items()}
    repairs: Counter[str] = Counter()
    if not row_source.includes_nested:
        # Polars fails on an array, a truncated line, a lone surrogate or a field of mixed types.
        with suppress(pl.exceptions.PolarsError):
            frame = _parse_json_lines(content, column_paths, field_types)
            return JsonColumns(frame, mapping, repairs)

    # Fall back to parsing in Python, and pass the selected fields to Polars as flat JSON Lines.
    flat_lines = (
        orjson.dumps({name: _get_nested_value(row, keys) for name, keys in column_paths.items()})
        for row in row_source.iterate_rows(repairs)
    )
    flat_paths: dict[str, FieldPath] = {name: (name,) for name in column_paths}
    flat_types = {flat_paths[name]: field_types[keys] for name, keys in column_paths.items()}
    frame = _parse_json_lines(b"\n".join(flat_lines), flat_paths, flat_types)
    return JsonColumns(frame, mapping, repairs)


def _infer_header(path: Path, schema: ColumnSchema, encoding: str | None) -> _Header:
    """Determine whether the rows are top-level records, nested objects or both, and sample them."""

    @cache
    def has_required_fields(field_paths: tuple[FieldPath, ...]) -> bool:
        return schema.has_required(map(".".join, field_paths))

    top_level_source = _RowSource(path, encoding, has_required_fields)
    header = _sample_header(top_level_source)
    records_are_rows = has_required_fields(tuple(header.field_types))
    has_replies = any(
        field_path[0] == _REPLIES_KEY and (len(field_path) > 1 or list in value_types)
        for field_path, value_types in header.field_types.items()
    )
    if records_are_rows and not has_replies:
        return header

    nested_header = _sample_header(
        replace(top_level_source, includes_top_level=records_are_rows, includes_nested=True)
    )
    missing_count = schema.count_missing(map(".".join, nested_header.field_types))
    return header if missing_count else nested_header


def _sample_header(row_source: _RowSource) -> _Header:
    rows = row_source.iterate_rows(Counter())
    field_types: FieldTypes = {}
    for row in islice(rows, HEADER_RECORD_COUNT):
        for field_path, value in _flatten_record(row):
            field_types.setdefault(field_path, set()).add(type(value))
    return _Header(row_source, field_types, rows)


def _add_unsampled_fields(field_types: FieldTypes, schema: ColumnSchema, content: bytes) -> None:
    """Add the fields of `schema` that the sampled rows lack, but whose key occurs in `content`."""
    for name in (*schema.names, *schema.custom_names.values()):
        field_path = tuple(name.split("."))
        if field_path not in field_types and orjson.dumps(field_path[-1]) + b":" in content:
            field_types[field_path] = set()


def _list_leaf_paths(field_types: FieldTypes) -> list[FieldPath]:
    """Return the fields without children, which excludes an object that is null in some rows."""
    parent_paths = {
        field_path[:depth] for field_path in field_types for depth in range(len(field_path))
    }
    return [field_path for field_path in field_types if field_path not in parent_paths]


def _get_nested_value(value: Any, field_path: FieldPath) -> Any:
    for key in field_path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _flatten_record(
    record: dict[str, Any], prefix: FieldPath = ()
) -> Iterator[tuple[FieldPath, Any]]:
    """Yield the path and the value of each field of `record` that is not an object."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_record(value, (*prefix, key))
        else:
            yield (*prefix, key), value


def _parse_json_lines(
    content: bytes, column_paths: dict[str, FieldPath], field_types: FieldTypes
) -> pl.DataFrame:
    """Parse the fields in `column_paths`. Scalars are read as strings, to allow mixed types."""
    if not content.lstrip().startswith(b"{"):
        raise pl.exceptions.ComputeError("it contains no JSON object")

    nested_dtypes: dict[str, Any] = {}
    expressions = {}
    for name, field_path in column_paths.items():
        *parent_keys, leaf_key = field_path
        sibling_dtypes = nested_dtypes
        for key in parent_keys:
            sibling_dtypes = sibling_dtypes.setdefault(key, {})
        is_list = list in field_types[field_path]
        sibling_dtypes[leaf_key] = pl.List(pl.String) if is_list else pl.String

        expression = pl.col(field_path[0])
        for key in field_path[1:]:
            expression = expression.struct.field(key)
        expressions[name] = expression

    frame = pl.read_ndjson(content, schema=_build_schema(nested_dtypes)).select(**expressions)
    return frame.with_columns(
        _cast_numeric_column(frame[name], field_types[field_path])
        for name, field_path in column_paths.items()
    )


def _build_schema(nested_dtypes: dict[str, Any]) -> dict[str, Any]:
    """Return a Polars schema in which each nested dictionary is a `pl.Struct`."""
    return {
        key: pl.Struct(_build_schema(dtype)) if isinstance(dtype, dict) else dtype
        for key, dtype in nested_dtypes.items()
    }


def _cast_numeric_column(column: pl.Series, value_types: set[type]) -> pl.Series:
    """Cast `column` to numbers if all sampled values were numbers and all its values convert."""
    non_null_types = value_types - {type(None)}
    if not non_null_types or not non_null_types <= {int, float}:
        return column
    numbers = column.cast(pl.Int64 if non_null_types == {int} else pl.Float64, strict=False)
    return numbers if numbers.null_count() == column.null_count() else column
