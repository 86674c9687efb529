"""A platform's profile, from its finished cascades: daily activity, growth curve and sizes."""

from typing import Any

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.timestamps import HOUR
from cascnet.features.activity import estimate_hourly_activity
from cascnet.tasks.observed import Observed

# The delays at which the growth curve is sampled, as fractions of the horizon.
HORIZON_FRACTIONS = np.geomspace(2.0**-16, 1, 33)
SIZE_QUANTILE_LEVELS = (0.05, 0.5, 0.95)
MAX_PROFILE_CASCADES = 20_000


def compute_platform_profile(finished: Observed) -> dict[str, Any]:
    """Compute the profile of a platform.

    Args:
        finished: Cascades that were all observed up to the same horizon.

    Returns:
        A dictionary that can be stored in a checkpoint, with these keys:

        - `horizon`: The horizon in seconds.
        - `curve`: The mean log size at each of `HORIZON_FRACTIONS`.
        - `sizes`: The quantiles of the log final size at `SIZE_QUANTILE_LEVELS`.
        - `activity`: The relative activity in each hour of the day, or an empty array if unknown.
    """
    stride = 1 + len(finished) // MAX_PROFILE_CASCADES
    sample = finished.take(np.arange(0, len(finished), stride))
    horizon = float(sample.window[0])
    sizes = sample.count_before(np.tile(horizon * HORIZON_FRACTIONS, (len(sample), 1)))
    # Timestamps without a time of day would attribute all activity to midnight.
    has_time_of_day = sample.has_timestamps and len(np.unique(sample.published // HOUR % 24)) > 1
    return {
        "horizon": horizon,
        "curve": np.log(sizes).mean(axis=0),
        "sizes": np.quantile(np.log(sample.size), SIZE_QUANTILE_LEVELS),
        "activity": estimate_hourly_activity(sample) if has_time_of_day else np.empty(0),
    }


def interpolate_mean_log_size(profile: dict[str, Any], delays: Array) -> Array:
    """Evaluate the profile's growth curve at `delays`, in seconds. It is constant past its ends."""
    curve_delays = profile["horizon"] * HORIZON_FRACTIONS
    return np.interp(np.log(delays), np.log(curve_delays), profile["curve"])
