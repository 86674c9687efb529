"""Cascade size over time: typical shapes, and the correlation of early size with final size."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.cascades import Cascades
from cascnet.data.reading import as_cascades
from cascnet.data.timestamps import DAY
from cascnet.runs.data_names import get_data_name
from cascnet.tasks.task import Task

GRID_SIZE = 25
MIN_INTERVAL_COUNT = 4
MAX_DELAY_SAMPLE_SIZE = 10**6
MIN_EVENTS_FOR_CLUSTERING = 10
MAX_CLUSTERING_SAMPLE_SIZE = 20_000


class ShapeClusters(NamedTuple):
    """Clusters of growth curves, ordered from the fastest to the slowest.

    Attributes:
        centroids: The cumulative fraction of reshares at each delay, `[cluster_count, GRID_SIZE]`.
        labels: The cluster of each cascade, `[cascade_count]`. It is -1 for a cascade with fewer
            than `MIN_EVENTS_FOR_CLUSTERING` events.
    """

    centroids: Array
    labels: Array


@dataclass(frozen=True, eq=False)
class GrowthCurves:
    """The sizes over time of the cascades that were recorded up to the horizon.

    Attributes:
        ids: Cascade IDs, `[cascade_count]`.
        delays: Seconds since the root, spaced geometrically up to the horizon, `[GRID_SIZE]`.
        sizes: The number of events before each delay, `[cascade_count, GRID_SIZE]`.
        data_name: The short name of the data set.
    """

    ids: Array
    delays: Array
    sizes: Array
    data_name: str = ""

    @classmethod
    def from_cascades(cls, cascades: Any, horizon: Any = None) -> Self:
        """Compute the curves of `Cascades`, a path or a frame.

        The default `horizon` is the 95th percentile of the reshare delays, or the median recorded
        duration of a cascade if that is shorter. For a count table, sizes are interpolated within
        an interval, so the curves start at the median first end and span several intervals.
        """
        cascades = as_cascades(cascades)
        delays = cascades.delay if cascades.counts is None else cascades.counts.ends
        delays = delays[delays > 0]
        stride = 1 + len(delays) // MAX_DELAY_SAMPLE_SIZE
        delays = delays[::stride] if len(delays) else np.array([DAY])
        recorded_durations = cascades.compute_recorded_durations()
        if horizon is None:
            horizon = min(np.quantile(delays, 0.95), np.median(recorded_durations))
            horizon = max(horizon, delays.min())
            horizon = max(horizon, _compute_median_end(cascades, MIN_INTERVAL_COUNT))

        horizon_seconds = Task(0, horizon).horizon
        first_delay = min(np.quantile(delays, 0.02), horizon_seconds / 10)
        median_first_end = _compute_median_end(cascades, 1)
        if 0 < median_first_end < horizon_seconds:
            first_delay = median_first_end
        grid = np.geomspace(first_delay, horizon_seconds, GRID_SIZE)
        sizes = cascades.count_before(np.tile(grid, (len(cascades), 1)))
        complete_mask = recorded_durations >= horizon_seconds
        data_name = get_data_name(cascades.source)
        return cls(cascades.ids[complete_mask], grid, sizes[complete_mask], data_name)

    def compute_correlations(self) -> Array:
        """Return Pearson's r of log size at each delay with log final size, or NaN if undefined."""
        if len(self.sizes) < 3:
            return np.full(len(self.delays), np.nan)
        log_sizes = np.log(self.sizes)
        deviations = log_sizes - log_sizes.mean(0)
        norms = np.sqrt(np.square(deviations).sum(0))
        norms = np.where(norms > 1e-9, norms, np.nan)
        return deviations.T @ deviations[:, -1] / (norms * norms[-1])

    def cluster_shapes(self, cluster_count: int = 4) -> ShapeClusters:
        """Cluster the curves by k-means on their cumulative fraction of reshares."""
        from sklearn.cluster import KMeans

        eligible_mask = self.sizes[:, -1] >= MIN_EVENTS_FOR_CLUSTERING
        reshare_counts = self.sizes[eligible_mask] - 1
        fractions = reshare_counts / reshare_counts[:, -1:]
        sample = fractions[:: 1 + len(fractions) // MAX_CLUSTERING_SAMPLE_SIZE]
        labels = np.full(len(self.sizes), -1)
        cluster_count = min(cluster_count, len(np.unique(sample, axis=0)))
        if not cluster_count:
            return ShapeClusters(np.empty((0, len(self.delays))), labels)

        kmeans = KMeans(cluster_count, n_init=3, random_state=0).fit(sample)
        order = np.argsort(-kmeans.cluster_centers_.mean(1))
        labels[eligible_mask] = np.argsort(order)[kmeans.predict(fractions)]
        return ShapeClusters(kmeans.cluster_centers_[order], labels)


def _compute_median_end(cascades: Cascades, interval_count: int) -> float:
    """Return the median seconds that the first `interval_count` intervals of a series span.

    Shorter series are ignored. The result is 0 if no other remains, or if there are no counts.
    """
    counts = cascades.counts
    if counts is None or counts.lengths.max() < interval_count:
        return 0.0
    offsets = counts.ptr[:-1][counts.lengths >= interval_count]
    return float(np.median(counts.ends[offsets + interval_count - 1]))
