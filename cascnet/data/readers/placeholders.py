"""Create placeholder events for formats that store only a count of the events after a window."""

from dataclasses import replace

import numpy as np

from cascnet.data.arrays import Array, compute_offsets
from cascnet.data.cascades import Cascades
from cascnet.data.ids import NO_ID
from cascnet.utils.errors import CascnetError

MAX_PLACEHOLDER_COUNT = 100_000_000


def append_placeholders(cascades: Cascades, counts: Array, delay: float) -> Cascades:
    """Append events that have no user to each cascade, as children of its root.

    Args:
        cascades: The cascades to extend.
        counts: The number of events to append to each cascade, `[cascade_count]`.
        delay: The delay of the new events in seconds. It must exceed that of every existing event.
    """
    # The sum is computed in floating point, because untrusted counts could overflow an integer.
    total_count = counts.astype(float).sum()
    if total_count > MAX_PLACEHOLDER_COUNT:
        raise CascnetError(
            f"The labels count {total_count:,.0f} events; the limit is {MAX_PLACEHOLDER_COUNT:,}."
        )
    counts = counts.astype(np.int64)
    insert_indices = np.repeat(cascades.ptr[1:], counts)
    return replace(
        cascades,
        ptr=cascades.ptr + compute_offsets(counts),
        delay=np.insert(cascades.delay, insert_indices, delay),
        parent=np.insert(cascades.parent, insert_indices, 0),
        user=np.insert(cascades.user, insert_indices, NO_ID),
        followers=np.insert(cascades.followers, insert_indices, np.nan),
    )
