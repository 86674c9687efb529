"""Features that are available when a cascade is published."""

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.events import Events
from cascnet.data.timestamps import DAY

# Weekdays are numbered from Monday, which is 0. The Unix epoch was a Thursday.
_EPOCH_WEEKDAY = 3
_SATURDAY = 5


def compute_publication_features(cascades: Events) -> dict[str, Array]:
    """Return the item columns, the calendar features and the follower count of the root.

    A feature is omitted if the data lacks its source. Counts have heavy tails, so item columns
    and follower counts are transformed by asinh.

    Returns:
        One array of shape `[cascade_count]` per feature name.
    """
    features = dict(zip(cascades.item_names, np.arcsinh(cascades.items.T), strict=True))
    if cascades.has_timestamps:
        features |= compute_calendar_features(cascades.published)
    if "followers" in cascades.provides:
        root_indices = cascades.ptr[:-1]
        features["root_followers"] = np.arcsinh(cascades.followers[root_indices], dtype=float)
    return features


def compute_calendar_features(timestamps: Array) -> dict[str, Array]:
    """Encode Unix `timestamps` as a cyclic time of day and a weekend indicator, both in UTC."""
    days_since_epoch = timestamps / DAY
    phase = 2 * np.pi * (days_since_epoch % 1)
    weekday = (days_since_epoch + _EPOCH_WEEKDAY) % 7
    return {
        "time_of_day_sin": np.sin(phase),
        "time_of_day_cos": np.cos(phase),
        "on_weekend": (weekday >= _SATURDAY).astype(float),
    }
