"""Event counts in equal time bins of the observation window."""

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.timestamps import TIME_RESOLUTION
from cascnet.tasks.observed import Observed


def get_recorded_durations(observed: Observed) -> Array:
    """Return the length in seconds of the recorded part of each window, `[cascade_count]`.

    In a count table, it ends with the last interval within the window. The remainder of the window
    is unrecorded, which does not mean that it has no events.
    """
    return observed.window if observed.counts is None else observed.counts.last_ends


def count_events_before(observed: Observed, fractions: Array) -> Array:
    """Count the events, including the root, before `fractions` of each recorded duration.

    Returns:
        `[cascade_count, len(fractions)]`. For a count table they are interpolated, in float64.
    """
    delays = get_recorded_durations(observed)[:, None] * fractions
    if observed.counts is None:
        return observed.count_before(delays)
    return 1 + observed.counts.interpolate_counts(delays, np.arange(len(observed)))


def compute_time_bins(observed: Observed, bin_count: int) -> Array:
    """Return the time bin of each event, `[event_count]`, among `bin_count` equal bins."""
    event_windows = observed.spread(observed.window.clip(min=TIME_RESOLUTION))
    bin_indices = observed.delay * bin_count // event_windows
    return np.minimum(bin_indices, bin_count - 1).astype(np.int64)


def count_events_per_bin(observed: Observed, bin_count: int) -> Array:
    """Count the events in equal bins of each recorded duration, `[cascade_count, bin_count]`."""
    if observed.counts is not None:
        bin_ends = np.arange(1, bin_count + 1) / bin_count
        return np.diff(count_events_before(observed, bin_ends), prepend=0)
    row_offsets = observed.spread(np.arange(len(observed)) * bin_count)
    flat_indices = row_offsets + compute_time_bins(observed, bin_count)
    return np.bincount(flat_indices, minlength=len(observed) * bin_count).reshape(-1, bin_count)


def compute_recent_log_counts(observed: Observed, bin_count: int) -> Array:
    """Compute log2(1 + event count) from the start of each time bin to the end of the window.

    Returns:
        `[cascade_count, bin_count]`, in float32. Column 0 covers the full window, and the last
        column covers only the last bin.
    """
    if not bin_count:
        return np.empty((len(observed), 0), np.float32)
    event_counts = count_events_per_bin(observed, bin_count)
    suffix_sums = event_counts[:, ::-1].cumsum(axis=1)[:, ::-1]
    return np.log2(1 + suffix_sums).astype(np.float32)
