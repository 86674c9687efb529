"""Temporal features of the observed events. Times are in seconds, and rates in events per hour."""

import numpy as np

from cascnet.data.arrays import Array, map_chunks
from cascnet.data.events import Events
from cascnet.data.timestamps import DAY, HOUR, TIME_RESOLUTION
from cascnet.features.attributes import compute_calendar_features
from cascnet.features.intervals import compute_interval_statistics
from cascnet.features.timing import count_events_before, get_recorded_durations
from cascnet.tasks.observed import Observed
from cascnet.utils.jit import compile_jit

BIN_COUNT = 6
# The feature `last_<percent>pct` counts the events in that final percentage of the window.
RECENT_PERCENTS = (2, 5, 10, 20, 35, 50, 75, 90)
# The output columns of `_fill_delay_statistics`, in order.
_STATISTIC_NAMES = (
    "first_delay",
    "fifth_delay",
    "median_delay",
    "mean_delay",
    "delay_deviation",
    "last_age",
    "third_last_age",
    "tenth_last_age",
    "longest_gap",
    "mean_reaction",
    "typical_reaction",
)


def is_available(cascades: Events, window: float) -> bool:
    """Return whether `window` is above 0 or `cascades` have absolute timestamps."""
    return window > 0 or cascades.has_timestamps


def compute_features(observed: Observed) -> dict[str, Array]:
    """Compute the arrival features, the window's length, and the calendar features of its end."""
    features = {}
    if observed.window.any():
        features = compute_arrival_features(observed) | {"window": observed.window}
    if observed.has_timestamps:
        window_ends = observed.published + observed.window
        features["hour_of_day"] = window_ends % DAY / HOUR
        features |= compute_calendar_features(window_ends)
    return features


def compute_arrival_features(observed: Observed) -> dict[str, Array]:
    """Compute event counts, rates and delay statistics, each `[cascade_count]`.

    `early` and `late` refer to the two halves of the window. For a count table, all features
    describe only the recorded part of the window, which is the fraction `recorded_share` of it.
    """
    inner_bin_edges = np.arange(1, BIN_COUNT) / BIN_COUNT
    recent_starts = 1 - np.array(RECENT_PERCENTS) / 100
    window_fractions = np.concatenate([inner_bin_edges, recent_starts])
    cumulative_counts = count_events_before(observed, window_fractions)
    counts_before_edges, counts_before_recent = np.hsplit(cumulative_counts, [BIN_COUNT - 1])

    event_counts = observed.size
    features = {"size": event_counts}
    bin_counts = np.diff(counts_before_edges, prepend=0, append=event_counts[:, None])
    for index in range(BIN_COUNT):
        features[f"bin_{index + 1}"] = bin_counts[:, index]
    for index, percent in enumerate(RECENT_PERCENTS):
        features[f"last_{percent}pct"] = event_counts - counts_before_recent[:, index]

    early_counts = counts_before_edges[:, BIN_COUNT // 2 - 1]
    late_counts = event_counts - early_counts
    recorded_durations = get_recorded_durations(observed)
    recorded_hours = np.where(recorded_durations > 0, recorded_durations, np.nan) / HOUR
    features["early_rate"] = 2 * early_counts / recorded_hours
    features["late_rate"] = 2 * late_counts / recorded_hours
    features["late_share"] = late_counts / event_counts
    if observed.counts is None:
        return features | _compute_delay_statistics(observed)
    features["recorded_share"] = recorded_durations / observed.window.clip(min=TIME_RESOLUTION)
    features["intervals"] = observed.counts.lengths
    return features | compute_interval_statistics(observed.counts)


def _compute_delay_statistics(observed: Observed) -> dict[str, Array]:
    statistics = np.empty((len(observed), len(_STATISTIC_NAMES)))

    def fill_chunk(start: int, stop: int) -> None:
        _fill_delay_statistics(
            observed.delay, observed.parent, observed.ptr, observed.window, statistics, start, stop
        )

    map_chunks(fill_chunk, observed.ptr)
    return dict(zip(_STATISTIC_NAMES, statistics.T, strict=True))


@compile_jit
def _fill_delay_statistics(
    delays: Array, parents: Array, ptr: Array, windows: Array, output: Array, start: int, stop: int
) -> None:
    """Write the `_STATISTIC_NAMES` of the cascades in `range(start, stop)` to `output`.

    The reaction time of an event is its delay after its parent. A statistic that requires more
    events than were observed is censored at the window.
    """
    for cascade in range(start, stop):
        local_delays = delays[ptr[cascade] : ptr[cascade + 1]]
        local_parents = parents[ptr[cascade] : ptr[cascade + 1]]
        window = windows[cascade]
        event_count = len(local_delays)
        reshare_count = event_count - 1

        longest_gap = window - local_delays[-1]
        reaction_sum = 0.0
        log_reaction_sum = 0.0
        for event in range(1, event_count):
            longest_gap = max(longest_gap, local_delays[event] - local_delays[event - 1])
            reaction_time = local_delays[event] - local_delays[local_parents[event]]
            reaction_sum += reaction_time
            log_reaction_sum += np.log1p(reaction_time)
        median_delay = (local_delays[event_count // 2] + local_delays[(event_count - 1) // 2]) / 2

        output[cascade, 0] = local_delays[1] if reshare_count >= 1 else window
        output[cascade, 1] = local_delays[5] if reshare_count >= 5 else window
        output[cascade, 2] = median_delay
        output[cascade, 3] = local_delays.mean()
        output[cascade, 4] = local_delays.std()
        output[cascade, 5] = window - local_delays[-1]
        output[cascade, 6] = window - local_delays[max(event_count - 3, 0)]
        output[cascade, 7] = window - local_delays[max(event_count - 10, 0)]
        output[cascade, 8] = longest_gap
        if reshare_count:
            output[cascade, 9] = reaction_sum / reshare_count
            output[cascade, 10] = np.expm1(log_reaction_sum / reshare_count)
        else:
            output[cascade, 9] = window
            output[cascade, 10] = window
