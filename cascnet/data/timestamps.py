"""Parsing and formatting of durations and timestamps, which the library stores as seconds."""

import math
import re
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cascnet.utils.config import ValidationRule

HOUR = 3600.0
DAY = 24 * HOUR
# The resolution of stored times, in seconds. It replaces a window of 0 as a divisor.
TIME_RESOLUTION = 1e-6
# The Unix time of the year 5138. A larger timestamp must be in a unit finer than seconds.
MAX_TIMESTAMP_SECONDS = 1e11

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {
    ("ns", "nanosecond", "nanoseconds"): 1e-9,
    ("us", "microsecond", "microseconds"): 1e-6,
    ("ms", "millisecond", "milliseconds"): 1e-3,
    ("s", "sec", "secs", "second", "seconds"): 1.0,
    ("m", "min", "mins", "minute", "minutes"): 60.0,
    ("h", "hr", "hour", "hours"): HOUR,
    ("d", "day", "days"): DAY,
    ("w", "week", "weeks"): 7 * DAY,
    ("y", "yr", "year", "years"): 365.25 * DAY,
}
_SECONDS_PER_UNIT = {alias: seconds for aliases, seconds in _UNITS.items() for alias in aliases}
# A number followed by a unit, such as "1.5h".
_TERM_PATTERN = r"(\d+(?:\.\d*)?|\.\d+)\s*([a-z]+)\s*"
_DURATION_PATTERN = f"(?:{_TERM_PATTERN})+"


def get_seconds_per_unit(unit: str) -> float:
    """Return the length in seconds of a case-insensitive unit, such as "ms" or "hours"."""
    if unit.lower() not in _SECONDS_PER_UNIT:
        raise ValueError(f"Unknown time unit {unit!r}.")
    return _SECONDS_PER_UNIT[unit.lower()]


def parse_duration(value: Any, minimum: float = TIME_RESOLUTION) -> float:
    """Convert a duration to seconds, rounded to the microsecond.

    Args:
        value: A number of seconds, a `timedelta`, or a string such as "30min" or "1h30m".
        minimum: The smallest valid result.

    Raises:
        ValueError: If `value` is not a finite duration of at least `minimum` seconds.
    """
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, str) and re.fullmatch(_DURATION_PATTERN, value.strip().lower()):
        terms = re.findall(_TERM_PATTERN, value.lower())
        seconds = sum(float(number) * get_seconds_per_unit(unit) for number, unit in terms)
    else:
        seconds = float(value)
    seconds = round(seconds, 6)
    if isinstance(value, bool) or not minimum <= seconds < math.inf:
        raise ValueError(f"Expected a finite duration of at least {minimum:g}s, got {value!r}.")
    return seconds


def format_duration(seconds: float) -> str:
    """Return the shortest exact string for a duration, which `parse_duration` can parse."""
    if not seconds:
        return "0s"
    if seconds % DAY == 0 and seconds > DAY:
        return f"{seconds / DAY:.0f}d"
    for unit in ("h", "min"):
        if seconds % _SECONDS_PER_UNIT[unit] == 0:
            return f"{seconds / _SECONDS_PER_UNIT[unit]:.0f}{unit}"
    return f"{seconds:.6f}".rstrip("0").rstrip(".") + "s"


def format_duration_label(seconds: float) -> str:
    """Like `format_duration`, whose strings are part of run identities, but also in years."""
    year_count, remainder = divmod(seconds, _SECONDS_PER_UNIT["y"])
    return f"{year_count:.0f}y" if year_count and not remainder else format_duration(seconds)


def format_approximate_duration(seconds: float) -> str:
    """Format a duration to three significant digits, in the largest unit that it reaches."""
    units = (unit for unit in ("y", "d", "h", "min") if seconds >= _SECONDS_PER_UNIT[unit])
    largest_unit = next(units, "s")
    rounded_value = float(f"{seconds / _SECONDS_PER_UNIT[largest_unit]:.3g}")
    return f"{rounded_value:g}{largest_unit}"


def parse_timestamp(value: str | float, zone: str = "UTC", unit: str | None = None) -> float:
    """Convert a timestamp to Unix time in seconds.

    Args:
        value: An ISO 8601 string, or a number of `unit` since the epoch.
        zone: The time zone of a string that has no UTC offset.
        unit: The unit of a number. The default is seconds.
    """
    if not isinstance(value, str):
        return value * get_seconds_per_unit(unit or "s")
    parsed = datetime.fromisoformat(value)
    if parsed.tzinfo is None:
        parsed = parsed.replace(tzinfo=ZoneInfo(zone))
    return parsed.timestamp()


def format_timestamp(seconds: float) -> str:
    """Format a Unix time in seconds as a date and time in UTC."""
    return f"{_EPOCH + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S} UTC"


def _normalize_timestamp(value: Any) -> str | float:
    """Return `value` as an ISO 8601 string or a finite number. Its zone and unit apply later."""
    if isinstance(value, date):
        return value.isoformat()
    try:
        number = float(value)
    except ValueError:
        datetime.fromisoformat(value)  # Raises ValueError if the string is invalid.
        return value
    if not math.isfinite(number):
        raise ValueError(f"Expected a finite timestamp, got {value!r}.")
    return number


def _validate_time_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (ZoneInfoNotFoundError, OSError):
        raise ValueError(f"Unknown time zone {name!r}.") from None


def _validate_time_unit(unit: str) -> str:
    get_seconds_per_unit(unit)  # Raises ValueError if the unit is unknown.
    return unit


Duration = Annotated[
    float, ValidationRule("a duration above 0, such as 30min, 1h or 730d", parse_duration)
]
WindowDuration = Annotated[
    float,
    ValidationRule("0, or a duration such as 30min or 1h", partial(parse_duration, minimum=0)),
]
Timestamp = Annotated[
    Any, ValidationRule("a time such as 2024-05-31T18:00, or a number", _normalize_timestamp)
]
TimeZone = Annotated[
    str, ValidationRule("a time zone such as UTC or Asia/Shanghai", _validate_time_zone)
]
TimeUnit = Annotated[
    str, ValidationRule("one of ns, us, ms, s, min, h, d, w, y", _validate_time_unit)
]
