"""Conversion of cascades to the tables that `cascnet.read` accepts."""

from typing import Any

import numpy as np
import polars as pl

from cascnet.data.arrays import Array
from cascnet.data.cascades import Cascades
from cascnet.data.counts import CountSeries
from cascnet.data.ids import create_id_series, create_user_series
from cascnet.data.reading import as_cascades

_SPLIT_NAMES = ["train", "val", "test"]


def to_frame(cascades: Any) -> pl.DataFrame:
    """Return the event table of `cascades`, with one row per event, or else their count table.

    A count table has a row per interval. In an event table, if the recording has an end time,
    `time` is a UTC timestamp. Otherwise `time` is in seconds since the root and `published_at` has
    the publication time, if known, so that reading the table does not infer an end time from its
    last event.

    Args:
        cascades: `Cascades`, or a path or a frame that `cascnet.read` accepts.
    """
    cascades = as_cascades(cascades)
    if cascades.counts is not None:
        return _build_count_table(cascades, cascades.counts)
    cascade_indices = cascades.spread(np.arange(len(cascades)))
    columns: dict[str, Any] = {
        "cascade": create_id_series(cascades.ids).gather(cascade_indices),
        "time": cascades.delay,
    }
    if cascades.has_timestamps:
        publication_microseconds = _to_microseconds(cascades.published)[cascade_indices]
        if cascades.coverage.end is None:
            columns["published_at"] = _to_datetime(publication_microseconds)
        else:
            delay_microseconds = _to_microseconds(cascades.delay)
            columns["time"] = _to_datetime(publication_microseconds + delay_microseconds)
    if "users" in cascades.provides:
        columns["user"] = create_user_series(cascades.user, cascades.text_users)
    # The index within the cascade preserves the order of events with equal times.
    columns["event"] = np.arange(len(cascade_indices)) - cascades.ptr[cascade_indices]
    if "parents" in cascades.provides:
        columns["parent_event"] = pl.Series(cascades.parent).replace(-1, None)
    if "followers" in cascades.provides:
        follower_counts = pl.Series(cascades.followers, nan_to_null=True)
        is_integral = ((follower_counts % 1 == 0) & (follower_counts < 2**62)).all()
        columns["followers"] = follower_counts.cast(pl.Int64 if is_integral else pl.Float64)
    if cascades.event_attributes is not None:
        for name, values in zip(
            cascades.event_attribute_names, cascades.event_attributes.T.copy(), strict=True
        ):
            columns.setdefault(name, values)
    if not cascades.has_root.all():
        columns["has_root"] = cascades.has_root[cascade_indices]
    return pl.DataFrame(columns, nan_to_null=True)


def build_side_tables(cascades: Cascades) -> dict[str, pl.DataFrame]:
    """Return the item table as "items" and the publisher's split as "splits", if available."""
    cascade_ids = create_id_series(cascades.ids)
    item_columns: dict[str, Any] = dict(
        zip(cascades.item_names, cascades.items.T.copy(), strict=True)
    )
    for name in ("text", "channel", "popularity"):
        if name in cascades.provides:
            item_columns[name] = getattr(cascades, name).tolist()

    tables = {}
    if item_columns:
        tables["items"] = pl.DataFrame({"cascade": cascade_ids} | item_columns).fill_nan(None)
    if cascades.split_index.min() >= 0:
        split_names = pl.Series(_SPLIT_NAMES).gather(cascades.split_index.astype(int))
        tables["splits"] = pl.DataFrame({"cascade": cascade_ids, "split": split_names})
    return tables


def _build_count_table(cascades: Cascades, counts: CountSeries) -> pl.DataFrame:
    """Return a row per interval. A cascade without any gets a count of 0 at its publication."""
    cascade_indices = np.repeat(np.arange(len(cascades)), np.maximum(counts.lengths, 1))
    empty_offsets = counts.ptr[:-1][counts.lengths == 0]
    ends = np.insert(counts.ends, empty_offsets, 0)
    columns: dict[str, Any] = {
        "cascade": create_id_series(cascades.ids).gather(cascade_indices),
        "time": ends,
        "count": np.insert(counts.interval_counts, empty_offsets, 0),
    }
    if cascades.has_timestamps:
        publication_microseconds = _to_microseconds(cascades.published)[cascade_indices]
        columns["time"] = _to_datetime(publication_microseconds + _to_microseconds(ends))
        columns["published_at"] = _to_datetime(publication_microseconds)
    if not cascades.has_root.all():
        columns["has_root"] = cascades.has_root[cascade_indices]
    return pl.DataFrame(columns)


def _to_microseconds(seconds: Array) -> Array:
    return (seconds * 1e6).round().astype(np.int64)


def _to_datetime(microseconds: Array) -> pl.Series:
    return pl.Series(microseconds).cast(pl.Datetime("us", "UTC"))
