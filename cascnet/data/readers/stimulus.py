"""Join an exogenous time series per cascade, such as the daily number of shares of a video."""

from dataclasses import replace
from typing import Any

import numpy as np

from cascnet.data.arrays import concatenate_ranges
from cascnet.data.cascades import Cascades
from cascnet.data.readers.dates import parse_time_column
from cascnet.data.readers.options import ReadOptions
from cascnet.data.readers.side_table import load_side_table
from cascnet.data.readers.values import parse_number_column
from cascnet.utils.errors import CascnetError

# The limit on `cascade_count * max_row_count`, because the series are padded to equal length.
MAX_PADDED_ROW_COUNT = 200_000_000

_COLUMNS = ("time", "stimulus")
# Larger times, in seconds, are taken to be Unix timestamps rather than delays.
_MAX_RELATIVE_TIME = 1e9


def join_stimulus(cascades: Cascades, source: Any, options: ReadOptions) -> Cascades:
    """Join a table with the columns `cascade`, `time` and `stimulus`.

    The times must be absolute if those of the events are, and relative to the root otherwise.
    A row that precedes its root gets a delay of 0.

    Returns:
        A copy of `cascades` whose `stimulus`, `[cascade_count, max_row_count, 2]`, contains pairs
        of a delay in seconds and an amount, sorted by delay and padded with zeros.
    """
    table, cascade_indices = load_side_table(
        source, cascades.ids, options, column_names=_COLUMNS, required_names=_COLUMNS
    )
    amount_column = parse_number_column(table, "stimulus")
    is_invalid = amount_column.is_null() | (amount_column < 0)
    table.raise_if_invalid("stimulus", is_invalid, "{} is not a number of 0 or more.")
    amounts = amount_column.to_numpy()
    table.raise_if_null("time")
    times = parse_time_column(table, "time", options).seconds

    is_matched = cascade_indices >= 0
    delays = (times - np.nan_to_num(cascades.published)[cascade_indices]).round(6)
    is_only_stimulus_relative = np.median(delays[is_matched]) < -np.median(times) / 2
    is_only_stimulus_absolute = not cascades.has_timestamps and times.min() > _MAX_RELATIVE_TIME
    if is_only_stimulus_relative or is_only_stimulus_absolute:
        raise CascnetError(
            f"{table.origin} and the events must both have absolute times, or neither."
        )

    # Unmatched rows have the cascade index -1, so they sort first.
    unmatched_count = np.count_nonzero(~is_matched)
    sort_order = np.lexsort((amounts, delays, cascade_indices))[unmatched_count:]
    sorted_cascade_indices = cascade_indices[sort_order]
    row_counts = np.bincount(sorted_cascade_indices, minlength=len(cascades))
    max_row_count = row_counts.max()
    if max_row_count * len(cascades) > MAX_PADDED_ROW_COUNT:
        raise CascnetError(
            f"{table.origin} has {max_row_count:,} rows for one cascade. Aggregate them by day."
        )

    stimulus = np.zeros((len(cascades), max_row_count, 2))
    indices_in_cascade = concatenate_ranges(np.zeros_like(row_counts), row_counts)
    pairs = np.stack([delays.clip(min=0), amounts], axis=1)
    stimulus[sorted_cascade_indices, indices_in_cascade] = pairs[sort_order]
    return replace(cascades, stimulus=stimulus, provides=(*cascades.provides, "stimulus"))
