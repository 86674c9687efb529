"""Read the publication time and author of each cascade from the item table or the event table."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cascnet.data.arrays import Array
from cascnet.data.cascades import Cascades
from cascnet.data.ids import NO_ID
from cascnet.data.readers.dates import parse_time_column
from cascnet.data.readers.options import ReadOptions
from cascnet.data.readers.roots import EventRows
from cascnet.data.readers.side_table import load_side_table, scatter_to_cascades
from cascnet.data.readers.source_table import SourceTable
from cascnet.data.readers.values import collect_hashed_ids, parse_id_column, strip_type_prefix
from cascnet.utils.errors import CascnetError


class Publications(NamedTuple):
    """The publication times and authors of items.

    An unmatched item is a row of the item table that has no event in the event table.

    Attributes:
        times: Seconds since the Unix epoch, or NaN if unknown, `[cascade_count]`.
        authors: The authors' keys, or `NO_ID` if unknown, `[cascade_count]`.
        unmatched_ids: The IDs of the unmatched items.
        unmatched_times: Their publication times, `[unmatched_count]`.
        unmatched_authors: Their authors' keys, `[unmatched_count]`.
        text_users: The distinct author IDs that are not plain integers.
    """

    times: Array
    authors: Array
    unmatched_ids: list[Any]
    unmatched_times: Array
    unmatched_authors: Array
    text_users: Array


def read_publications(cascade_ids: Array, options: ReadOptions) -> Publications:
    """Read the columns `published_at` and `user` of the item table, `options.items`.

    All values are unknown if there is no item table, or if it has no absolute times.
    """
    cascade_count = len(cascade_ids)
    if options.items is None:
        return _create_empty_publications(cascade_count)
    table, cascade_indices = load_side_table(
        options.items, cascade_ids, options, column_names=("published_at", "user")
    )
    if "published_at" not in table or table["published_at"].is_null().all():
        return _create_empty_publications(cascade_count)

    has_time = table["published_at"].is_not_null()
    table = table.filter_rows(has_time)
    cascade_indices = cascade_indices[has_time.to_numpy()]
    times = parse_time_column(table, "published_at", options).seconds
    if not times.any():  # The times are relative to each root, like those of the events.
        return _create_empty_publications(cascade_count)

    if "user" in table:
        authors, raw_author_ids = parse_id_column(table, "user")
        text_users = collect_hashed_ids(authors, raw_author_ids)
    else:
        authors = np.full(len(times), NO_ID)
        text_users = np.empty(0, object)
    item_ids = strip_type_prefix(parse_id_column(table, "cascade").raw_ids)
    is_unmatched = cascade_indices < 0
    return Publications(
        times=scatter_to_cascades(times, cascade_indices, cascade_count, np.nan),
        authors=scatter_to_cascades(authors, cascade_indices, cascade_count, NO_ID),
        unmatched_ids=item_ids.filter(is_unmatched).to_list(),
        unmatched_times=times[is_unmatched],
        unmatched_authors=authors[is_unmatched],
        text_users=text_users,
    )


def _create_empty_publications(cascade_count: int) -> Publications:
    return Publications(
        times=np.full(cascade_count, np.nan),
        authors=np.full(cascade_count, NO_ID),
        unmatched_ids=[],
        unmatched_times=np.empty(0),
        unmatched_authors=np.empty(0, np.int64),
        text_users=np.empty(0, object),
    )


def parse_publication_times(
    table: SourceTable, cascade_indices: Array, options: ReadOptions
) -> Array:
    """Parse the column `published_at` of an event table, which may be set in any row of a cascade.

    Args:
        table: The event table.
        cascade_indices: The cascade index of each row, `[row_count]`.
        options: Provides the time unit, time zone and date order.

    Returns:
        Publication times in seconds, or NaN where no row has one, `[cascade_count]`.

    Raises:
        CascnetError: If two rows of a cascade have different values.
    """
    publication_times = np.full(cascade_indices.max() + 1, np.nan)
    has_time = table["published_at"].is_not_null()
    if not has_time.any():
        return publication_times

    table = table.filter_rows(has_time)
    cascade_indices = cascade_indices[has_time.to_numpy()]
    row_times = parse_time_column(table, "published_at", options).seconds
    # The last assignment to an index wins, so reversing keeps the first row of each cascade.
    publication_times[cascade_indices[::-1]] = row_times[::-1]
    table.raise_if_invalid(
        "published_at",
        pl.Series(row_times != publication_times[cascade_indices]),
        "{} differs from the value in the first row of its cascade.",
    )
    return publication_times


def add_items_without_events(
    cascade_ids: Array, rows: EventRows, publications: Publications
) -> tuple[Array, EventRows, Publications]:
    """Add a cascade for each unmatched item, if the item table supplies the roots of the others.

    Omitting these items would bias the sample, because every cascade would have a reply. Only
    items that were published between the first and the last event are added.

    Returns:
        The three arguments, extended and reindexed so that `cascade_ids` is sorted.
    """
    if not publications.unmatched_ids:
        return cascade_ids, rows, publications
    unmatched_times = publications.unmatched_times
    is_added = (unmatched_times >= rows.times.min()) & (unmatched_times <= rows.times.max())
    first_event_delays = rows.compute_first_times(len(cascade_ids)) - publications.times
    missing_root_fraction = np.mean(first_event_delays > 1)
    if not is_added.any() or missing_root_fraction < 0.5:
        return cascade_ids, rows, publications

    added_ids = np.array(publications.unmatched_ids, object)[is_added]
    all_ids = _concatenate_ids(cascade_ids, added_ids)
    all_times = np.append(publications.times, unmatched_times[is_added])
    all_authors = np.append(publications.authors, publications.unmatched_authors[is_added])

    sort_order = np.argsort(all_ids)
    rows = rows._replace(cascade_indices=np.argsort(sort_order)[rows.cascade_indices])
    publications = publications._replace(
        times=all_times[sort_order], authors=all_authors[sort_order]
    )
    return all_ids[sort_order], rows, publications


def _concatenate_ids(cascade_ids: Array, added_ids: Array) -> Array:
    """Concatenate IDs as integers if all are integers, and otherwise as strings."""
    if cascade_ids.dtype != object:
        if all(isinstance(added_id, int) for added_id in added_ids):
            return np.append(cascade_ids, added_ids.astype(cascade_ids.dtype))
        cascade_ids = cascade_ids.astype(str).astype(object)
    # Restore Reddit's type prefix, which was stripped from the IDs of the item table.
    prefix = "t3_" if cascade_ids[0].startswith("t3_") else ""
    prefixed_ids = np.array([f"{prefix}{added_id}" for added_id in added_ids], object)
    return np.append(cascade_ids, prefixed_ids)


def add_publication_times(cascades: Cascades, publication_times: Array, origin: str) -> Cascades:
    """Offset cascades with relative times by `publication_times`, of which all or none are NaN."""
    missing_count = np.isnan(publication_times).sum()
    if 0 < missing_count < len(publication_times):
        raise CascnetError(
            f"The times in {origin} are relative to each root, but the publication time of "
            f"{missing_count:,} cascades is missing."
        )
    return replace(cascades, published=cascades.published + publication_times)
