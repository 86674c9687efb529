"""Functions that build count tables for tests."""

import numpy as np
import polars as pl

import cascnet


def bin_events(cascades, ends):
    """Return the count table of `cascades` as a frame.

    Args:
        cascades: Cascades that have publication times.
        ends: Interval ends in seconds, `[interval_count]` or `[cascade_count, interval_count]`.
    """
    ends = np.broadcast_to(np.asarray(ends, float), (len(cascades), np.shape(ends)[-1]))
    published = cascades.published.round().repeat(ends.shape[1])
    return pl.DataFrame(
        {
            "cascade": cascades.ids.repeat(ends.shape[1]),
            "time": published + ends.ravel(),
            "count": np.diff(cascades.count_before(ends), prepend=1).ravel(),
            "published_at": published,
        }
    )


def read_series(*series, **options):
    """Read one cascade, published at a midnight, from each list of (end in seconds, count)."""
    published = 19_000 * 86_400
    rows = [
        (cascade, published + float(end), int(count), published)
        for cascade, intervals in enumerate(series)
        for end, count in intervals
    ]
    frame = pl.DataFrame(rows, schema=["cascade", "time", "count", "published_at"], orient="row")
    return cascnet.read(frame, **options)
