"""The periods that a data set recorded, and their inference from the events.

Outside these periods, an absence of events is missing data and not a count of zero.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.events import Events
from cascnet.data.timestamps import DAY, HOUR

# A follow-up period is inferred if this many cascades are active in its last quarter.
MIN_ACTIVE_CASCADES = 5
# An end is inferred if more than this many cascades would be expected to outlive the last event.
# Without an end, that number has an exponential distribution with mean 1.
MAX_EXPECTED_SURVIVORS = 3
# The last events are outliers if the gap before them is this many times the period in which the
# ten preceding cascades ended.
OUTLIER_GAP_RATIO = 10
MIN_EVENTS_FOR_RESOLUTION = 20

_PRECEDING_CASCADE_COUNT = 10
_RESOLUTION_SAMPLE_SIZE = 100_000
_ROUND_DURATIONS = (365.25 * DAY, DAY, HOUR, 1800.0, 600.0, 60.0, 1.0)


@dataclass(frozen=True)
class Coverage:
    """The limits of a recording.

    Times are Unix times, and all values are in seconds. None means that no limit is known.

    Attributes:
        start: The time at which recording started.
        end: The time at which recording ended.
        follow_up: The duration for which each cascade was recorded.
        last_event: If `end` is None, the last time that is known to have been recorded.
        resolution: The resolution of the timestamps, or 0 if it is a second or finer.
        has_times: False if the format has no event times, so that the delays are placeholders.
        label_delay: If the format has only a count of the events after its window, the delay of
            the placeholder events that represent them.
        overrides: Which of "start", "end" and "follow_up" the user specified.
    """

    start: float | None = None
    end: float | None = None
    follow_up: float | None = None
    last_event: float | None = None
    resolution: float = 0.0
    has_times: bool = True
    label_delay: float | None = None
    overrides: tuple[str, ...] = ()

    @property
    def recorded_until(self) -> float | None:
        """The last time that is known to have been recorded."""
        return self.last_event if self.end is None else self.end

    @property
    def max_window(self) -> float:
        """The longest observation window that has event times.

        An `end` that the user specified takes precedence over an inferred `follow_up`.
        """
        if self.label_delay is not None:
            return self.label_delay
        ignores_follow_up = "end" in self.overrides and "follow_up" not in self.overrides
        if self.follow_up is None or ignores_follow_up:
            return math.inf
        return self.follow_up

    def compute_recorded_durations(self, published: Array) -> Array:
        """Return the seconds for which each cascade was recorded without a gap from its root.

        Args:
            published: The publication times, `[cascade_count]`.
        """
        durations = np.full(len(published), self.follow_up or math.inf)
        if self.end is not None:
            durations = np.minimum(durations, self.end - published)
        if self.start is not None:
            durations = np.where(published < self.start, 0, durations)
        return durations


def infer_coverage(events: Events, coverage: Coverage, overrides: dict[str, float]) -> Coverage:
    """Complete a reader's `coverage` with limits that are inferred from `events`.

    Args:
        events: All events of the data set.
        coverage: The limits that the reader derived from the format.
        overrides: The user's values of "start", "end" and "follow_up", which take precedence.
    """
    if coverage.has_times and coverage.label_delay is None:
        lifetimes = events.lifetimes
        resolution = infer_resolution(events)
        if events.has_timestamps:
            last_event = _find_last_event(events, lifetimes)
            is_censored = _is_censored_at(last_event, events.published, lifetimes)
            if "follow_up" in overrides:
                end = last_event if coverage.end is not None and is_censored else None
                coverage = replace(coverage, end=end)
            elif coverage.end is not None or is_censored:
                coverage = replace(coverage, end=last_event)
            else:
                coverage = replace(coverage, last_event=last_event)
            # A cascade with an outlying timestamp must not determine the follow-up period.
            lifetimes = np.where(events.published + lifetimes <= last_event, lifetimes, 0)
        follow_up = _infer_follow_up(events, lifetimes, resolution)
        coverage = replace(coverage, resolution=resolution, follow_up=follow_up)
    return replace(coverage, **overrides, overrides=tuple(overrides))  # type: ignore[arg-type]


def infer_start(events: Events, first_recorded: float) -> float | None:
    """Return `first_recorded` if a root precedes it by far more than a first reply usually takes.

    Args:
        events: All events of the data set.
        first_recorded: The time of the first event that has a record, as opposed to one that is
            only referenced by a later record.
    """
    has_reply = (events.published >= first_recorded) & (events.lengths > 1)
    if has_reply.any():
        first_reply_indices = events.ptr[:-1][has_reply] + 1
        max_typical_delay = np.quantile(events.delay[first_reply_indices], 0.95)
    else:
        max_typical_delay = (events.published + events.lifetimes).max() - first_recorded
    starts_late = first_recorded - events.published.min() > 2 * max_typical_delay
    return float(first_recorded) if starts_late else None


def infer_resolution(events: Events) -> float:
    """Return the largest duration that divides every delay, or a calendar month or year.

    The result is in seconds, and is 0 unless it is a multiple of a minute.
    """
    stride = 1 + len(events.delay) // _RESOLUTION_SAMPLE_SIZE
    delays = events.delay[::stride]
    delays = delays[delays > 0].round(3)
    if len(delays) < MIN_EVENTS_FOR_RESOLUTION or (delays % 1).any():
        return 0.0
    resolution = float(np.gcd.reduce(delays.astype(np.int64)))
    if resolution == DAY and events.has_timestamps:
        # Months and years vary in length, so their greatest common divisor is a day.
        distinct_times = np.unique(events.spread(events.published) + events.delay)
        if len(events.delay) > 2 * len(distinct_times):
            resolution = float(np.diff(distinct_times).min())
    is_round = resolution % 60 == 0 and len(np.unique(delays)) > 1
    return resolution if is_round else 0.0


def round_up_duration(duration: float, tolerance: float) -> float:
    """Round `duration` up to a multiple of the largest unit that adds at most `tolerance`."""
    candidates = (math.ceil(duration / unit) * unit for unit in _ROUND_DURATIONS)
    return next((value for value in candidates if value <= duration + tolerance), duration)


def infer_label_delay(largest_delay: float) -> float:
    """Return the observation window at which a file was truncated, from its largest delay."""
    tolerance = max(largest_delay / 4, 1)
    return round_up_duration(math.nextafter(largest_delay, math.inf), tolerance)


def _find_last_event(events: Events, lifetimes: Array) -> float:
    """Return the time of the last event, ignoring a few outliers that follow a long gap."""
    end_times = np.sort(events.published + lifetimes)
    max_outlier_count = max(3, len(events.delay) // 10_000)
    first_index = max(len(end_times) - 1 - max_outlier_count, _PRECEDING_CASCADE_COUNT)
    for index in range(first_index, len(end_times) - 1):
        period = end_times[index] - end_times[index - _PRECEDING_CASCADE_COUNT]
        gap = end_times[index + 1] - end_times[index]
        if period and gap > max(OUTLIER_GAP_RATIO * period, DAY):
            recorded_count = events.count_before(end_times[index] + 1 - events.published).sum()
            if len(events.delay) - recorded_count <= max_outlier_count:
                return float(end_times[index])
    return float(end_times[-1])


def _is_censored_at(last_event: float, published: Array, lifetimes: Array) -> bool:
    """Return whether several cascades would be expected to have events after `last_event`."""
    ages = (last_event - published).round(6)
    longer_counts = len(lifetimes) - np.searchsorted(np.sort(lifetimes), ages, side="right")
    expected_survivor_count = int(longer_counts[ages >= 0].sum()) / len(lifetimes)
    return expected_survivor_count > MAX_EXPECTED_SURVIVORS


def _infer_follow_up(events: Events, lifetimes: Array, resolution: float) -> float | None:
    """Return the delay at which all cascades stop, if they stop abruptly."""
    max_lifetime = float(lifetimes.max())
    # Without publication times, a burst within one cascade is the only sign that it is still
    # active, so events are counted instead of cascades.
    delays = lifetimes if events.has_timestamps else events.delay
    active_count = np.count_nonzero(delays > 0.75 * max_lifetime)
    if active_count < MIN_ACTIVE_CASCADES:
        return None
    is_in_second_half = (events.delay > max_lifetime / 2) & (events.delay < max_lifetime)
    if not is_in_second_half.any() and not resolution:
        return None  # Events at one isolated delay are placeholders for later ones.
    # The last of n events in a quarter occurs about 1 / 4n before the limit, and rarely 5 / 4n.
    return round_up_duration(max_lifetime, 1.25 * max_lifetime / active_count + resolution)
