"""Time rescaling by a platform's daily activity profile (the time mapping of Gao, Ma and Chen)."""

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.counts import CountSeries
from cascnet.data.timestamps import DAY, HOUR
from cascnet.tasks.observed import Observed

HOURS_PER_DAY = 24
# The lower bound on the activity of an hour, as a fraction of the mean activity.
MIN_RELATIVE_ACTIVITY = 0.05


def estimate_hourly_activity(train: Observed) -> Array:
    """Estimate the relative activity in each hour of the day (UTC).

    Events are weighted so that every cascade contributes equally.

    Returns:
        The smoothed activity profile, `[24]`, with mean 1.
    """
    timestamps = train.spread(train.published) + train.delay
    hours = (timestamps % DAY // HOUR).astype(int)
    event_weights = train.spread(1 / train.event_counts)
    activity = np.bincount(hours, weights=event_weights, minlength=HOURS_PER_DAY)
    if train.counts is not None:
        activity += _sum_intervals_per_hour(train.counts, train.published)
    smoothed = np.roll(activity, 1) + 2 * activity + np.roll(activity, -1)
    clipped = np.maximum(smoothed, MIN_RELATIVE_ACTIVITY * smoothed.mean())
    return clipped / clipped.mean()


def integrate_activity(activity: Array, start: Array, delay: Array) -> Array:
    """Integrate the activity profile from `start` to `start + delay`.

    Args:
        activity: Relative activity per hour of the day, `[24]`, with mean 1.
        start: Unix timestamps in seconds.
        delay: Durations in seconds, broadcastable with `start`.

    Returns:
        The rescaled durations in seconds. A full day maps to a full day.
    """
    hour_edges = np.arange(HOURS_PER_DAY + 1) * HOUR
    cumulative_activity = np.append(0, activity.cumsum()) * HOUR
    start_time_of_day = start % DAY
    day_counts, end_time_of_day = np.divmod(start_time_of_day + delay, DAY)
    return (
        day_counts * DAY
        + np.interp(end_time_of_day, hour_edges, cumulative_activity)
        - np.interp(start_time_of_day, hour_edges, cumulative_activity)
    )


def _sum_intervals_per_hour(counts: CountSeries, published: Array) -> Array:
    """Sum each cascade's fraction of events per hour of the day, `[24]`, at constant rates."""
    durations = counts.ends - counts.starts
    start_timestamps = np.repeat(published, counts.lengths) + counts.starts
    rates = counts.interval_counts / np.repeat(1 + counts.totals, counts.lengths) / durations
    # Row `hour` is a profile with mean 1 that is 0 in all other hours.
    profiles = HOURS_PER_DAY * np.eye(HOURS_PER_DAY)
    sums = [rates @ integrate_activity(row, start_timestamps, durations) for row in profiles]
    return np.array(sums) / HOURS_PER_DAY
