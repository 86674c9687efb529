"""Conversion of dates for data whose times are year numbers, such as 2019 with `time_unit=y`.

Such data stores the year number times 365.25 days, which is not a Unix time.
"""

from datetime import UTC, datetime

from cascnet.data.cascades import Cascades
from cascnet.data.timestamps import format_timestamp, get_seconds_per_unit, parse_timestamp

_YEAR = get_seconds_per_unit("y")
# A smaller number of years counts from 1970, as numbers in other units do.
_MIN_YEAR_NUMBER = 1000


def parse_data_timestamp(
    cascades: Cascades, value: str | float, timezone: str, unit: str | None = None
) -> float:
    """Like `parse_timestamp`, but return seconds that are comparable to `cascades.published`."""
    if not isinstance(value, str) or not _has_year_numbers(cascades):
        return parse_timestamp(value, timezone, unit)
    # Year numbers have no time zone, so the year starts in the zone of `value`.
    local_time = datetime.fromisoformat(value).replace(tzinfo=UTC)
    year_start, year_length = _get_year_span(local_time.year)
    return (local_time.year + (local_time.timestamp() - year_start) / year_length) * _YEAR


def convert_to_unix_time(cascades: Cascades, timestamp: float) -> float:
    """Convert seconds that are comparable to `cascades.published` to a Unix time."""
    if not _has_year_numbers(cascades) or timestamp < _MIN_YEAR_NUMBER * _YEAR:
        return timestamp
    year, fraction = divmod(timestamp / _YEAR, 1)
    year_start, year_length = _get_year_span(int(year))
    # A float64 year number resolves about 10 microseconds.
    return round(year_start + fraction * year_length, 3)


def format_data_timestamp(cascades: Cascades, timestamp: float) -> str:
    """Format seconds that are comparable to `cascades.published` as a date and time in UTC."""
    return format_timestamp(convert_to_unix_time(cascades, timestamp))


def _has_year_numbers(cascades: Cascades) -> bool:
    is_yearly = get_seconds_per_unit(cascades.source.get("time_unit") or "s") == _YEAR
    return is_yearly and bool((cascades.published >= _MIN_YEAR_NUMBER * _YEAR).any())


def _get_year_span(year: int) -> tuple[float, float]:
    """Return the Unix time at which `year` starts, and its length in seconds."""
    start, end = (datetime(number, 1, 1, tzinfo=UTC).timestamp() for number in (year, year + 1))
    return start, end - start
