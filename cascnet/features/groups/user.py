"""Features of the author, of the item's non-content columns, and of the exposed audience."""

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.events import Events
from cascnet.features.groups.content import CONTENT_COLUMNS
from cascnet.features.users import compute_local_user_indices
from cascnet.tasks.observed import Observed


def is_available(cascades: Events, window: float) -> bool:
    """Return whether `cascades` have observed users, follower counts or non-content columns."""
    has_users = window > 0 and cascades.counts is None and "users" in cascades.provides
    return has_users or "followers" in cascades.provides or bool(_get_item_columns(cascades))


def compute_features(observed: Observed) -> dict[str, Array]:
    """Compute the user features that the data supports, each `[cascade_count]`."""
    features = _get_item_columns(observed)
    root_indices = observed.ptr[:-1]
    has_reshares = observed.window.any() and observed.counts is None
    if has_reshares and "users" in observed.provides:
        distinct_user_counts = (
            np.maximum.reduceat(compute_local_user_indices(observed), root_indices) + 1
        )
        features["distinct_users"] = distinct_user_counts
        features["repeat_share"] = 1 - distinct_user_counts / observed.size
    if "followers" in observed.provides:
        features["root_followers"] = observed.followers[root_indices]
        if has_reshares:
            features |= _compute_audience_features(observed)
    return features


def _compute_audience_features(observed: Observed) -> dict[str, Array]:
    """Aggregate the follower counts of each cascade's events. A missing count is treated as 0."""
    root_indices = observed.ptr[:-1]
    follower_counts = np.nan_to_num(observed.followers).astype(float)
    late_follower_counts = np.where(observed.elapsed >= 0.5, follower_counts, 0.0)
    total_followers = np.add.reduceat(follower_counts, root_indices)
    mean_log_followers = np.add.reduceat(np.log1p(follower_counts), root_indices) / observed.size
    return {
        "total_followers": total_followers,
        "late_followers": np.add.reduceat(late_follower_counts, root_indices),
        "typical_followers": np.expm1(mean_log_followers),
        "largest_followers": np.maximum.reduceat(follower_counts, root_indices),
        "reshares_per_1000_exposed": 1000 * (observed.size - 1) / (1 + total_followers),
    }


def _get_item_columns(cascades: Events) -> dict[str, Array]:
    """Return the item columns that do not belong to the content group."""
    item_columns = zip(cascades.item_names, cascades.items.T, strict=True)
    return {name: values for name, values in item_columns if name not in CONTENT_COLUMNS}
