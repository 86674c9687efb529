"""Counts of the other cascades that are active at the end of the observation window.

Unlike other features, these depend on which other cascades the data set contains.
"""

from cascnet.data.arrays import Array
from cascnet.data.events import Events
from cascnet.tasks.observed import Observed


def is_available(cascades: Events, window: float) -> bool:
    """Return whether `cascades` have absolute timestamps."""
    return cascades.has_timestamps


def compute_features(observed: Observed) -> dict[str, Array]:
    """Return the number of concurrent cascades, and of those that are no older than each one."""
    return {
        "active_rivals": observed.concurrent_counts[:, 0],
        "newer_rivals": observed.concurrent_counts[:, 1],
    }
