"""Parse time columns: numbers, durations, and timestamps in common string formats."""

from typing import NamedTuple

import polars as pl

from cascnet.data.arrays import Array
from cascnet.data.readers.options import ReadOptions
from cascnet.data.readers.source_table import SourceTable
from cascnet.data.readers.values import is_mostly_numeric, parse_number_column
from cascnet.data.timestamps import MAX_TIMESTAMP_SECONDS, get_seconds_per_unit

_ISO_FORMATS = ("%+", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f")
# Complete formats, which are not combined with `_TIME_OF_DAY_FORMATS`. Twitter uses the first.
_DATETIME_FORMATS = ("%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y", "%Y%m%d %H%M%S")
_UNAMBIGUOUS_DATE_FORMATS = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %B %Y",
    "%B %d %Y",
    "%d-%B-%Y",
    "%d-%B-%y",
    "%a %d %B %Y",
    "%A %B %d %Y",
)
# The strftime directives of a numeric date, for each value of the option `date_order`.
_DIRECTIVES_BY_DATE_ORDER = {"dmy": ["dmY", "dmy"], "mdy": ["mdY", "mdy"], "ymd": ["ymd"]}
_DATE_SEPARATORS = "/.-"
_TIME_OF_DAY_FORMATS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p")

_ISO_DATE_PATTERN = r"^\d{4}-\d\d-\d\d"
_AMBIGUOUS_DATE_PATTERN = r"^\d\d?[/.-]\d\d?[/.-]\d"
_MIN_YEAR = 1000
_MAX_FORMATS_PER_COLUMN = 12
_MICROSECONDS_PER_SECOND = 1e6


class TimeColumn(NamedTuple):
    """A parsed time column.

    Attributes:
        seconds: The times in seconds, `[row_count]`. Timestamps count from the Unix epoch.
        unit: For a numeric column, the option `time_unit`, or "assumed" if that is not set and the
            numbers were read as seconds. None for timestamps and durations.
    """

    seconds: Array
    unit: str | None = None


class _ParseResult(NamedTuple):
    """Microseconds since the Unix epoch, and a mask of the strings that matched no format."""

    microseconds: pl.Series
    is_unparsed: pl.Series


def parse_time_column(table: SourceTable, name: str, options: ReadOptions) -> TimeColumn:
    """Parse the column `name`, which contains numbers, durations or timestamps."""
    column = table[name]
    if column.dtype == pl.Duration:
        return TimeColumn(column.dt.total_microseconds().to_numpy() / _MICROSECONDS_PER_SECOND)
    has_date_strings = column.dtype == pl.String and not is_mostly_numeric(column)
    if has_date_strings or column.dtype in (pl.Date, pl.Datetime):
        microseconds = _parse_timestamps(table, name, options)
        return TimeColumn(microseconds.to_numpy() / _MICROSECONDS_PER_SECOND)

    time_unit = options.time_unit or "s"
    seconds = parse_number_column(table, name) * get_seconds_per_unit(time_unit)
    table.raise_if_invalid(name, seconds.is_null(), "the value is missing.")
    table.raise_if_invalid(
        name,
        seconds.abs() > MAX_TIMESTAMP_SECONDS,
        f"{{}} is too large for the time unit {time_unit!r}. "
        "Set the option `time_unit`, for example to ms for milliseconds.",
    )
    return TimeColumn(seconds.to_numpy(), options.time_unit or "assumed")


def _parse_timestamps(table: SourceTable, name: str, options: ReadOptions) -> pl.Series:
    """Convert a column of strings, dates or datetimes to microseconds since the Unix epoch."""
    column = table[name]
    if column.dtype == pl.Date:
        column = column.cast(pl.Datetime("us"))
    if column.dtype == pl.String:
        microseconds = _parse_timestamp_strings(table, name, options)
    else:
        microseconds = _to_epoch_microseconds(column, options.timezone)
    table.raise_if_invalid(
        name,
        microseconds.is_null(),
        f"{{}} is skipped or repeated by a clock change in {options.timezone}. Add its UTC offset.",
    )
    return microseconds


def _parse_timestamp_strings(table: SourceTable, name: str, options: ReadOptions) -> pl.Series:
    """Parse a string column, and raise if two date orders fit it with different results."""
    iso_datetimes = _parse_uniform_iso_strings(table[name])
    if iso_datetimes is not None:
        return _to_epoch_microseconds(iso_datetimes, options.timezone)

    strings = _normalize_timestamp_strings(table[name])
    date_orders = [options.date_order] if options.date_order else list(_DIRECTIVES_BY_DATE_ORDER)
    if not strings.str.contains(_AMBIGUOUS_DATE_PATTERN).any():
        date_orders = date_orders[:1]
    results = [
        _parse_with_date_order(strings, date_order, options.timezone) for date_order in date_orders
    ]
    best_result = min(results, key=lambda result: result.is_unparsed.sum())
    table.raise_if_invalid(
        name,
        best_result.is_unparsed,
        "cannot read {} as a timestamp. Use a format such as 2024-05-31 18:00:00.",
    )
    for result in results:
        if not result.is_unparsed.any():
            table.raise_if_invalid(
                name,
                result.microseconds != best_result.microseconds,
                "the order of day, month and year in {} is ambiguous. "
                "Set the option `date_order` to dmy, mdy or ymd.",
            )
    return best_result.microseconds


def _parse_uniform_iso_strings(strings: pl.Series) -> pl.Series | None:
    """Parse `strings` if all have the same ISO 8601 format, and otherwise return None.

    This is the fast path for the common case. It skips normalization and takes a single pass.
    """
    first_string = strings.head(1)
    if not first_string.str.contains(_ISO_DATE_PATTERN).item():
        return None
    for format_string in _ISO_FORMATS:
        if _is_parsable(first_string, format_string):
            datetimes = _parse_with_format(strings, format_string)
            if not datetimes.has_nulls():
                return datetimes
    return None


def _normalize_timestamp_strings(strings: pl.Series) -> pl.Series:
    """Unify CJK dates, separators and UTC offsets, to reduce the number of formats to try."""
    return (
        strings.str.replace(r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일] ?", "$1-$2-$3 ")
        .str.replace(r"^(\d{4})$", "$1-01")  # A year or a month maps to its first day.
        .str.replace(r"^(\d{4}-\d\d)$", "$1-01")
        .str.strip_chars()
        .str.replace(r"(\d)T(\d)", "$1 $2")
        .str.replace(r"(:\d\d),(\d)", "$1.$2")
        .str.replace_all(r"[,\s]+", " ")
        .str.replace(r"(?i) ?(Z|UTC|GMT)$", "+00:00")
        .str.replace(r"(?i) ?(UTC|GMT)? ?([+-]\d\d(:?\d\d)?)$", "$2")
    )


def _list_formats(date_order: str) -> list[str]:
    """Return the strftime formats to try for `date_order`, in order of priority."""
    numeric_date_formats = [
        separator.join(f"%{directive}" for directive in directives)
        for directives in _DIRECTIVES_BY_DATE_ORDER[date_order]
        for separator in _DATE_SEPARATORS
    ]
    format_strings = list(_DATETIME_FORMATS)
    for date_format in (*_UNAMBIGUOUS_DATE_FORMATS, *numeric_date_formats):
        for time_format in _TIME_OF_DAY_FORMATS:
            format_strings.append(f"{date_format} {time_format}")
            format_strings.append(f"{date_format} {time_format}%#z")
        format_strings.append(date_format)
    return format_strings


def _parse_with_date_order(strings: pl.Series, date_order: str, timezone: str) -> _ParseResult:
    """Parse `strings`, which may mix several formats.

    Each iteration detects the format of the first unparsed string and applies it to the column.
    """
    format_strings = _list_formats(date_order)
    microseconds = pl.repeat(None, len(strings), dtype=pl.Int64, eager=True)
    is_unparsed = pl.repeat(True, len(strings), eager=True)
    for _ in range(_MAX_FORMATS_PER_COLUMN):
        sample = strings.filter(is_unparsed).head(1)
        matches = (candidate for candidate in format_strings if _is_parsable(sample, candidate))
        format_string = next(matches, None)
        if format_string is None:
            break
        datetimes = _parse_with_format(strings, format_string)
        microseconds = microseconds.fill_null(_to_epoch_microseconds(datetimes, timezone))
        is_unparsed &= datetimes.is_null()
        if not is_unparsed.any():
            break
    return _ParseResult(microseconds, is_unparsed)


def _is_parsable(sample: pl.Series, format_string: str) -> bool:
    return _parse_with_format(sample, format_string).count() > 0


def _parse_with_format(strings: pl.Series, format_string: str) -> pl.Series:
    """Parse `strings` as datetimes, with nulls where `format_string` does not match."""
    datetimes = strings.str.to_datetime(format_string, time_unit="us", strict=False)
    # %Y also accepts the 24 in 1/2/24, as a year of the first century.
    return datetimes.set((datetimes.dt.year() < _MIN_YEAR).fill_null(False), None)


def _to_epoch_microseconds(datetimes: pl.Series, timezone: str) -> pl.Series:
    """Convert datetimes to microseconds since the Unix epoch, localizing naive ones to `timezone`.

    Local times that are ambiguous or nonexistent because of a clock change become null.
    """
    if getattr(datetimes.dtype, "time_zone", None) is None:
        datetimes = datetimes.dt.replace_time_zone(timezone, ambiguous="null", non_existent="null")
    return datetimes.dt.epoch("us")


def reject_numeric_dates(table: SourceTable, times: Array, *, is_daily: bool = False) -> None:
    """Raise if `times` look like dates stored as numbers, which must not be read as seconds.

    A spreadsheet's serial dates are recognized by their fractions, or else by `is_daily`.
    """
    min_time = times.min()
    max_time = times.max()
    if min_time > 1900 and max_time < 2040 and not (times % 1).any():
        hint = "a year. Set the option `time_unit` to y"
    elif (
        min_time > 25_569 and max_time < 55_000 and (is_daily or (times % 1).any())
    ):  # 1970 to 2050.
        hint = "a spreadsheet's serial date number. Set the option `time_unit` to d"
    elif min_time > 19e6 and max_time < 21e6 and _has_valid_month_and_day(times):
        hint = "a date. Format it as 2024-05-31, or set the option `time_unit`"
    else:
        return
    table.raise_if_invalid(
        "time", table["time"].is_not_null(), f"{{}} may be {hint} (or s for seconds)."
    )


def _has_valid_month_and_day(numbers: Array) -> bool:
    """Return whether the last four digits of all `numbers` are in the range of a date's MMDD."""
    return bool((numbers % 100 < 32).all() and (numbers % 10_000 < 1232).all())
