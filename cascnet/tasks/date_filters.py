"""The filters of a task on publication times."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.cascades import Cascades
from cascnet.data.timestamps import Timestamp
from cascnet.data.year_numbers import parse_data_timestamp
from cascnet.utils.errors import CascnetError


def iterate_date_filters(
    cascades: Cascades,
    start: Timestamp | None,
    end: Timestamp | None,
    hour_range: tuple[int, ...] | None,
    timezone: str,
) -> Iterator[tuple[str, Array]]:
    """Yield the description and the keep mask of each filter that is not None."""
    published = cascades.published
    if (start, end, hour_range) != (None, None, None) and not cascades.has_timestamps:
        raise CascnetError("The task filters by publication time, which the data lacks.")
    if start is not None:
        yield (
            f"published from {start}",
            published >= parse_data_timestamp(cascades, start, timezone),
        )
    if end is not None:
        yield f"published before {end}", published < parse_data_timestamp(cascades, end, timezone)
    if hour_range is not None:
        start_hour, end_hour = hour_range
        zone = ZoneInfo(timezone)
        hours = np.array([datetime.fromtimestamp(time, zone).hour for time in published.tolist()])
        if start_hour < end_hour:
            keep_mask = (hours >= start_hour) & (hours < end_hour)
        else:  # The range includes midnight.
            keep_mask = (hours >= start_hour) | (hours < end_hour)
        yield f"published from {start_hour}:00 to {end_hour}:00", keep_mask
