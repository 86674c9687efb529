"""Parse and validate the ID columns and numeric columns of a `SourceTable`."""

from typing import NamedTuple

import numpy as np
import polars as pl

from cascnet.data.arrays import Array, compute_offsets
from cascnet.data.ids import NO_ID, encode_packed_ids, is_hashed
from cascnet.data.readers.source_table import SourceTable

# The strings that R, SQL and Python write for a missing value.
MISSING_VALUE_MARKERS = [
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "NaN",
    "nan",
    "NULL",
    "null",
    "None",
    "<NA>",
    r"\N",
]
BOOLEAN_TO_DIGIT = {"true": "1", "yes": "1", "false": "0", "no": "0"}
# Placeholders for deleted accounts. They are not IDs, because each replaces many users.
_DELETED_USER_MARKERS = ["[deleted]", "[removed]"]
# Spreadsheets store this many significant digits of a number and replace the rest by zeros.
_SPREADSHEET_DIGIT_COUNT = 15
# Reddit prefixes an ID with its object type in references, but not in the object's `id` field.
_TYPE_PREFIX_PATTERN = r"^t[13]_"

_THOUSANDS_PATTERN = r"^[1-9]\d{0,2}(,\d{3})+$"
_NUMBER_PATTERN = r"^[+-]?(\d[\d,]*\.?\d*|\.\d+|[\d.]+,\d+)([eE][+-]?\d+)?$"
_SCIENTIFIC_NOTATION_PATTERN = r"^\d[.,]\d+[eE]\+\d\d$"
_ID_SAMPLE_SIZE = 1000
_NUMBER_SAMPLE_SIZE = 100
_EXPORT_HINT = "Export the IDs again, as text."


class IdColumn(NamedTuple):
    """A parsed column of IDs.

    Attributes:
        keys: The 64-bit key of each ID, or `NO_ID` where it is missing, `[row_count]`.
        raw_ids: The IDs as integers or strings, with nulls where they are missing, `[row_count]`.
    """

    keys: Array
    raw_ids: pl.Series


def parse_id_column(table: SourceTable, name: str) -> IdColumn:
    """Parse the column `name` as IDs.

    Raises:
        CascnetError: If an ID is neither a string nor a number, or lost digits to rounding.
    """
    ids = _parse_ids(table, name)
    _check_spreadsheet_rounding(table, name, ids.keys)
    return ids


def _parse_ids(table: SourceTable, name: str) -> IdColumn:
    column = table[name]
    if column.dtype.is_float():
        exact_integer_limit = 2**24 if column.dtype == pl.Float32 else 2**53
        table.raise_if_invalid(
            name,
            column.abs() >= exact_integer_limit,
            f"the ID {{}} is a floating-point number, and has lost digits. {_EXPORT_HINT}",
        )
        if (column == column.round()).all():
            column = column.cast(pl.Int64)
    if column.dtype.is_integer():
        integer_ids = column.cast(pl.Int64, strict=False)
        fits_int64 = integer_ids.null_count() == column.null_count()
        # Negative integers of 19 digits are hashed, because hashes occupy that range of keys.
        if fits_int64 and (integer_ids > -(10**18)).all():
            return IdColumn(integer_ids.fill_null(NO_ID).to_numpy(), integer_ids)
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        table.raise_if_invalid(name, column.is_not_null(), "{} is neither text nor a number.")
    return _parse_string_ids(table, name, column.cast(pl.String))


def _parse_string_ids(table: SourceTable, name: str, column: pl.Series) -> IdColumn:
    keys = compute_string_keys(column)
    if not is_hashed(keys).any():
        return IdColumn(keys, column)
    table.raise_if_invalid(
        name,
        column.str.contains(_SCIENTIFIC_NOTATION_PATTERN),
        f"the ID {{}} was rounded when it was saved. {_EXPORT_HINT}",
    )
    cleaned_column = _remove_export_artifacts(column, name)
    if cleaned_column.equals(column):
        return IdColumn(keys, column)
    return IdColumn(compute_string_keys(cleaned_column), cleaned_column)


def _remove_export_artifacts(column: pl.Series, name: str) -> pl.Series:
    """Remove formula escapes, missing-value markers and `.0` suffixes from string IDs."""
    if column.str.starts_with("'").any():
        column = column.str.replace(r"^'([=+@-])", "$1")
    if name != "cascade":
        column = replace_with_null(column, MISSING_VALUE_MARKERS + _DELETED_USER_MARKERS)
    # Integer columns with nulls are exported as 123.0. In a column that also has 1.1, though,
    # 1.0 is the ID itself.
    if column.str.ends_with(".0").any() and not column.str.contains(r"^\d+\.\d*[1-9]\d*$").any():
        column = column.str.replace(r"^(-?\d+)\.0$", "$1")
    return column


def _check_spreadsheet_rounding(table: SourceTable, name: str, keys: Array) -> None:
    """Raise if a sample has several long integer IDs, all with only zeros after digit 15."""
    sample = keys[:: 1 + len(keys) // _ID_SAMPLE_SIZE]
    long_keys = np.unique(sample[sample >= 10 ** (_SPREADSHEET_DIGIT_COUNT + 1)]).tolist()
    has_full_precision = any(str(key)[_SPREADSHEET_DIGIT_COUNT:].strip("0") for key in long_keys)
    if len(long_keys) > 1 and not has_full_precision:
        table.raise_if_invalid(
            name,
            pl.Series(keys >= long_keys[0]),
            f"the ID {{}} was rounded to {_SPREADSHEET_DIGIT_COUNT} digits, as by a spreadsheet. "
            f"{_EXPORT_HINT}",
        )


def replace_with_null(column: pl.Series, markers: list[str]) -> pl.Series:
    """Replace each value of a string column that equals one of `markers` with null."""
    return column.set(column.is_in(markers).fill_null(False), None)


def strip_type_prefix(ids: pl.Series) -> pl.Series:
    """Remove Reddit's type prefixes `t1_` and `t3_` from string IDs."""
    if ids.dtype != pl.String or not ids.str.starts_with("t").any():
        return ids
    return ids.str.replace(_TYPE_PREFIX_PATTERN, "")


def compute_root_keys(cascade_ids: pl.Series) -> Array:
    """Compute the keys by which parent links and side tables refer to `cascade_ids`."""
    return compute_string_keys(strip_type_prefix(cascade_ids.cast(pl.String)))


def compute_string_keys(column: pl.Series) -> Array:
    """Compute the 64-bit key of each string ID, `[row_count]`. A null maps to `NO_ID`."""
    byte_counts = column.str.len_bytes().fill_null(0).to_numpy()
    packed_bytes = column.str.join("").cast(pl.Binary).item()
    return encode_packed_ids(np.frombuffer(packed_bytes, np.uint8), compute_offsets(byte_counts))


def collect_hashed_ids(keys: Array, raw_ids: pl.Series) -> Array:
    """Return the sorted, distinct `raw_ids` whose `keys` are hashes and cannot be inverted."""
    hashed_ids = raw_ids.filter(is_hashed(keys))
    return np.array(hashed_ids.unique().sort().to_list(), object)


def is_mostly_numeric(column: pl.Series) -> bool:
    """Return whether most of the first non-null values of a string column are numbers."""
    sample = column.drop_nulls().head(_NUMBER_SAMPLE_SIZE)
    return 2 * sample.str.contains(_NUMBER_PATTERN).sum() > len(sample)


def parse_number_column(table: SourceTable, name: str, *, is_count: bool = False) -> pl.Series:
    """Parse the column `name` as finite `Float64` values or nulls.

    Args:
        table: The table that has the column.
        name: The name of the column.
        is_count: Whether integers are expected, so that `1,234` and `1.234` both mean 1234.

    Raises:
        CascnetError: If a value is not a finite number, or if its comma is ambiguous.
    """
    column = table[name]
    if column.dtype == pl.String:
        column = replace_with_null(column, MISSING_VALUE_MARKERS)
        if is_count:
            column = _remove_thousands_separators(column)
        column = _normalize_commas(table, name, column)
    elif not column.dtype.is_numeric():
        table.raise_if_invalid(name, column.is_not_null(), "{} is not a number.")
    numbers = column.cast(pl.Float64, strict=False)
    is_invalid = column.is_not_null() & ~numbers.is_finite().fill_null(False)
    table.raise_if_invalid(name, is_invalid, "{} is not a number.")
    return numbers


def parse_attribute_column(table: SourceTable, name: str, *, is_count: bool = False) -> pl.Series:
    """Parse the column `name` as `parse_number_column` does, and Booleans as 0 or 1."""
    column = table[name]
    if column.dtype in (pl.String, pl.Boolean):
        strings = column.cast(pl.String)
        strings = strings.str.to_lowercase().replace_strict(BOOLEAN_TO_DIGIT, default=strings)
        table = table.with_columns(**{name: strings})
    return parse_number_column(table, name, is_count=is_count)


def _remove_thousands_separators(column: pl.Series) -> pl.Series:
    """Remove the commas, periods, apostrophes or spaces that group the digits of integers."""
    if column.cast(pl.Int64, strict=False).count() == column.count():
        return column
    comma_grouped = column.str.replace_all(r"[.' \u00a0\u202f]", ",")
    is_grouped = comma_grouped.str.contains(_THOUSANDS_PATTERN).fill_null(False)
    return column.str.replace_all(r"\D", "").zip_with(is_grouped, column)


def _normalize_commas(table: SourceTable, name: str, column: pl.Series) -> pl.Series:
    """Remove commas that separate thousands, or convert decimal commas to periods.

    At least one value of `column` must show which of the two meanings applies.
    """
    has_comma = column.str.contains(",", literal=True)
    if not has_comma.any():
        return column
    if column.str.contains(r",\d{3}[,.]\d").any():
        return column.str.replace_all(r",(\d{3})", "$1")
    if column.filter(has_comma).str.contains(_THOUSANDS_PATTERN).all():
        table.raise_if_invalid(
            name,
            has_comma,
            "the comma in {} is ambiguous: it may be a decimal or a thousands separator. "
            "Save the numbers with a decimal point and without thousands separators.",
        )
    return column.str.replace_all(r"\.(\d{3})\b", "$1").str.replace(",", ".", literal=True)


def factorize_cascade_ids(table: SourceTable) -> tuple[Array, Array]:
    """Return the distinct cascade IDs, and the index of each row's ID among them.

    The IDs are sorted numerically if all are integers, and lexicographically otherwise.
    """
    keys, raw_ids = parse_id_column(table, "cascade")
    # Rows are usually grouped by cascade, so only the first key of each run is sorted.
    run_starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    run_lengths = np.diff(run_starts, append=len(keys))
    unique_keys, first_run_indices, run_cascade_indices = np.unique(
        keys[run_starts], return_index=True, return_inverse=True
    )

    has_hashed_keys = is_hashed(unique_keys).any()
    if has_hashed_keys or (table.is_typed and raw_ids.dtype == pl.String):
        cascade_ids = np.array(raw_ids.gather(run_starts[first_run_indices]).to_list(), object)
    else:
        cascade_ids = unique_keys
    if has_hashed_keys:
        sort_order = np.argsort(cascade_ids)
        cascade_ids = cascade_ids[sort_order]
        run_cascade_indices = np.argsort(sort_order)[run_cascade_indices]
    return cascade_ids, np.repeat(run_cascade_indices, run_lengths)
