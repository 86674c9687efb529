"""Reader for the SEISMIC format.

`data.csv` has the events of all cascades, and `index.csv` has the range of rows of each tweet. Row
numbers start at 1, and a range includes both endpoints.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from cascnet.data.arrays import Array, concatenate_ranges
from cascnet.data.cascades import Cascades
from cascnet.data.readers.options import ReadOptions
from cascnet.data.readers.raw_ids import sort_cascade_ids
from cascnet.data.readers.schema import ColumnSchema
from cascnet.data.readers.source_table import SourceTable, load_table
from cascnet.data.readers.tideh import assemble_follower_cascades
from cascnet.data.readers.values import parse_number_column
from cascnet.data.timestamps import DAY, MAX_TIMESTAMP_SECONDS
from cascnet.utils.errors import CascnetError

_EVENT_COLUMNS = ("relative_time_second", "number_of_followers")
_INDEX_COLUMNS = ("tweet_id", "post_time_day", "start_ind", "end_ind")


def read_file(path: Path, index_path: Path, options: ReadOptions) -> Cascades:
    """Read the events in `path`, grouped into cascades by the row ranges in `index_path`."""
    event_schema = ColumnSchema(_EVENT_COLUMNS, required=_EVENT_COLUMNS)
    index_schema = ColumnSchema(_INDEX_COLUMNS, required=_INDEX_COLUMNS)
    event_table = load_table(path, event_schema, options.encoding)
    index_table = load_table(index_path, index_schema, options.encoding)
    if index_table.frame.is_empty():
        raise CascnetError(f"{index_path} contains no cascades.")

    delays = _parse_non_negative_column(event_table, "relative_time_second")
    follower_counts = _parse_non_negative_column(event_table, "number_of_followers")
    publication_days = _parse_non_negative_column(index_table, "post_time_day")
    first_rows = _parse_non_negative_column(index_table, "start_ind")
    last_rows = _parse_non_negative_column(index_table, "end_ind")

    is_out_of_range = (first_rows < 1) | (last_rows < first_rows) | (last_rows > len(delays))
    is_fractional = (first_rows % 1 > 0) | (last_rows % 1 > 0)
    index_table.raise_if_invalid(
        "end_ind",
        pl.Series(is_out_of_range | is_fractional),
        f"the range that ends at {{}} is not a valid range of the {len(delays):,} event rows.",
    )
    tweet_ids = index_table["tweet_id"]
    index_table.raise_if_invalid("tweet_id", tweet_ids.is_null(), "the value is missing.")
    cascade_ids, cascade_indices = sort_cascade_ids(
        _deduplicate_ids(tweet_ids), lambda row_index: f"{index_path}, row {row_index + 1}"
    )

    event_counts = (last_rows - first_rows + 1).astype(np.int64)
    if event_counts.sum() > len(delays):
        raise CascnetError(f"The row ranges in {index_path} overlap.")
    row_indices = concatenate_ranges(first_rows.astype(np.int64) - 1, event_counts)
    cascades = assemble_follower_cascades(
        cascade_ids,
        cascade_indices,
        event_counts,
        delays=delays[row_indices],
        follower_counts=follower_counts[row_indices],
        start_times=publication_days * DAY,
    )
    duplicate_count = len(tweet_ids) - tweet_ids.n_unique()
    return replace(cascades, repairs=cascades.repairs | {"repeated_cascade": duplicate_count})


def _parse_non_negative_column(table: SourceTable, name: str) -> Array:
    values = parse_number_column(table, name)
    is_valid = values.is_between(0, MAX_TIMESTAMP_SECONDS).fill_null(False)
    table.raise_if_invalid(name, ~is_valid, "{} is not a non-negative number.")
    return values.to_numpy()


def _deduplicate_ids(tweet_ids: pl.Series) -> list[str]:
    """Append `#2`, `#3` and so on to the later occurrences of an ID.

    The published index has IDs in exponent notation, and repeats some. They are only labels.
    """
    tweet_id = pl.col(tweet_ids.name).cast(pl.String)
    occurrence = tweet_id.cum_count().over(tweet_id)
    suffixed_id = pl.format("{}#{}", tweet_id, occurrence)
    unique_id = pl.when(occurrence == 1).then(tweet_id).otherwise(suffixed_id)
    return tweet_ids.to_frame().select(unique_id).to_series().to_list()
