"""Detect cascades whose root has no row in the event table, and add those roots."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cascnet.data.arrays import Array
from cascnet.data.ids import NO_ID
from cascnet.data.readers.source_table import SourceTable
from cascnet.data.timestamps import DAY, HOUR, format_duration
from cascnet.utils.errors import CascnetError

# Publication times may be floored to one of these resolutions, and then precede the root's row.
_TIME_RESOLUTIONS = (DAY, HOUR, 60.0)
_DEFAULT_TOLERANCE_SECONDS = 1.0
# With fewer cascades, round publication times or equal delays may be a coincidence.
_MIN_CASCADE_COUNT = 3


class EventRows(NamedTuple):
    """The parsed rows of an event table, in source order.

    Attributes:
        cascade_indices: The cascade index of each row, `[row_count]`.
        times: The event times in seconds, `[row_count]`.
        columns: The optional per-row arguments of `assemble` by name, each `[row_count]`.
    """

    cascade_indices: Array
    times: Array
    columns: dict[str, Any]

    def compute_first_times(self, cascade_count: int) -> Array:
        """Compute the earliest time of each cascade, or infinity if it has no row."""
        first_times = np.full(cascade_count, np.inf)
        np.minimum.at(first_times, self.cascade_indices, self.times)
        return first_times

    def find_cascades(self, row_mask: Array, cascade_count: int) -> Array:
        """Return a mask of the cascades that have a row in `row_mask`, `[cascade_count]`."""
        return np.bincount(self.cascade_indices[row_mask], minlength=cascade_count) > 0


def find_missing_roots(rows: EventRows, root_times: Array, root_keys: Array, origin: str) -> Array:
    """Find the cascades whose root has a known time but no row.

    Args:
        rows: The rows of the event table.
        root_times: Seconds on the same time axis as `rows.times`, or NaN, `[cascade_count]`.
        root_keys: The key of each cascade's ID, `[cascade_count]`. Many sources use it as the
            event ID of the root.
        origin: A description of the source, for error messages.

    Returns:
        A Boolean mask, `[cascade_count]`.

    Raises:
        CascnetError: If `root_times` and `rows.times` appear to differ by a time zone offset.
    """
    cascade_count = len(root_times)
    first_times = rows.compute_first_times(cascade_count)
    first_delays = first_times - root_times
    is_missing = first_delays > _compute_tolerance(root_times, first_times)

    if "event" in rows.columns:
        row_root_keys = root_keys[rows.cascade_indices]
        is_first_row = rows.times == first_times[rows.cascade_indices]
        is_root_row = rows.columns["event"] == row_root_keys
        if "parent_event" in rows.columns:
            # A parent ID of 0 marks a root. It does not refer to the cascade with ID 0.
            is_root_reply = (rows.columns["parent_event"] == row_root_keys) & (row_root_keys != 0)
            starts_with_reply = rows.find_cascades(is_first_row & is_root_reply, cascade_count)
            has_root_row = rows.find_cascades(is_root_row, cascade_count)
            is_missing |= starts_with_reply & ~has_root_row & (first_delays >= 0)
        is_missing &= ~rows.find_cascades(is_root_row & is_first_row, cascade_count)

    if is_missing.sum() >= _MIN_CASCADE_COUNT and root_times.any():
        _check_time_zone_offset(first_delays, origin)
    return is_missing


def _check_time_zone_offset(first_delays: Array, origin: str) -> None:
    """Raise if all finite `first_delays` equal the same nonzero multiple of 30 minutes."""
    distinct_delays = np.unique(first_delays[np.isfinite(first_delays)])
    if len(distinct_delays) != 1:
        return
    delay = distinct_delays[0]
    if delay != 0 and delay % (HOUR / 2) == 0:
        raise CascnetError(
            f"In {origin}, every cascade starts exactly {format_duration(delay)} after its "
            "publication time. Use the same time zone for `time` and `published_at`."
        )


def _compute_tolerance(root_times: Array, first_times: Array) -> float:
    """Compute the maximum delay, in seconds, at which a cascade's first row is still its root."""
    finite_root_times = root_times[np.isfinite(root_times)]
    if not finite_root_times.any():  # The times are relative to each root.
        return 0.0
    finite_first_times = first_times[np.isfinite(first_times)]
    for resolution in _TIME_RESOLUTIONS:
        are_root_times_floored = not (finite_root_times % resolution).any()
        if are_root_times_floored and (finite_first_times % resolution).any():
            is_reliable = resolution == DAY or len(finite_root_times) >= _MIN_CASCADE_COUNT
            return resolution if is_reliable else _DEFAULT_TOLERANCE_SECONDS
    return _DEFAULT_TOLERANCE_SECONDS


def append_roots(
    rows: EventRows, is_missing: Array, root_times: Array, root_keys: Array, authors: Array
) -> EventRows:
    """Append a row for each missing root.

    The new row gets the cascade's key as its event ID, so that parent links to the cascade ID
    resolve to it, unless another row of the cascade already has that event ID.

    Args:
        rows: The rows of the event table.
        is_missing: A mask of the cascades that need a root, `[cascade_count]`.
        root_times: Seconds on the same time axis as `rows.times`, `[cascade_count]`.
        root_keys: The key of each cascade's ID, `[cascade_count]`.
        authors: The user key of each root, or `NO_ID`, `[cascade_count]`.
    """
    missing_indices = np.flatnonzero(is_missing)
    root_values: dict[str, Any] = {"user": authors[missing_indices], "followers": np.nan}
    if "event" in rows.columns:
        has_root_key = rows.columns["event"] == root_keys[rows.cascade_indices]
        is_key_in_use = rows.find_cascades(has_root_key, len(root_keys))
        root_values["event"] = np.where(is_key_in_use, NO_ID, root_keys)[missing_indices]
    columns = {
        name: np.append(column, np.broadcast_to(root_values.get(name, NO_ID), len(missing_indices)))
        for name, column in rows.columns.items()
    }
    return EventRows(
        cascade_indices=np.append(rows.cascade_indices, missing_indices),
        times=np.append(rows.times, root_times[missing_indices]),
        columns=columns,
    )


def find_rootless_rows(table: SourceTable) -> Array:
    """Return a mask of the rows whose `has_root` value is false or 0, `[row_count]`."""
    if "has_root" not in table:
        return np.zeros(len(table.frame), bool)
    values = table["has_root"].cast(pl.String).str.to_lowercase()
    return values.is_in(["false", "0"]).fill_null(False).to_numpy()
