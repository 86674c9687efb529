"""Statistics of the intervals of a count table. Times are in seconds, and rates per hour."""

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.counts import CountSeries
from cascnet.data.timestamps import HOUR
from cascnet.utils.jit import compile_jit

# The output columns of `_compute_statistics_matrix`, in order.
_STATISTIC_NAMES = (
    "first_rate",
    "last_rate",
    "peak_rate",
    "peak_age",
    "last_age",
    "mean_delay",
    "delay_deviation",
)


def compute_interval_statistics(counts: CountSeries) -> dict[str, Array]:
    """Compute the rates, ages and delays of each series, each `[cascade_count]`.

    `peak_age` and `last_age` are the times to the end of the series from the end of the interval
    with the highest rate, and of the last one with an event. The delays are those of the counted
    events, at a constant rate within each interval. An undefined statistic is NaN.
    """
    matrix = _compute_statistics_matrix(
        counts.ptr, counts.starts, counts.ends, counts.interval_counts.astype(float)
    )
    return dict(zip(_STATISTIC_NAMES, matrix.T, strict=True))


@compile_jit
def _compute_statistics_matrix(ptr: Array, starts: Array, ends: Array, counts: Array) -> Array:
    """Return the `_STATISTIC_NAMES` of each series, `[cascade_count, statistic_count]`."""
    output = np.full((len(ptr) - 1, len(_STATISTIC_NAMES)), np.nan)
    durations = ends - starts
    midpoints = starts + durations / 2
    rates = HOUR * counts / durations
    for cascade in range(len(ptr) - 1):
        first = ptr[cascade]
        stop = ptr[cascade + 1]
        if first == stop:
            continue
        peak = first + np.argmax(rates[first:stop])
        total_count = 0.0
        delay_sum = 0.0
        last_active_end = 0.0
        for interval in range(first, stop):
            total_count += counts[interval]
            delay_sum += counts[interval] * midpoints[interval]
            if counts[interval] > 0:
                last_active_end = ends[interval]

        output[cascade, 0] = rates[first]
        output[cascade, 1] = rates[stop - 1]
        output[cascade, 2] = rates[peak]
        output[cascade, 3] = ends[stop - 1] - ends[peak]
        output[cascade, 4] = ends[stop - 1] - last_active_end
        if total_count > 0:
            mean_delay = delay_sum / total_count
            squared_error_sum = 0.0
            for interval in range(first, stop):
                # The second term is the variance of a uniform distribution.
                mean_square = (midpoints[interval] - mean_delay) ** 2 + durations[
                    interval
                ] ** 2 / 12
                squared_error_sum += counts[interval] * mean_square
            output[cascade, 5] = mean_delay
            output[cascade, 6] = np.sqrt(squared_error_sum / total_count)
    return output
