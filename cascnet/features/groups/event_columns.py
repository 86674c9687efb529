"""Aggregates of the numeric event columns that `data.event_columns` selects."""

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.events import Events
from cascnet.tasks.observed import Observed


def is_available(cascades: Events, window: float) -> bool:
    """Return whether `cascades` have numeric event columns."""
    return bool(cascades.event_attribute_names)


def compute_features(observed: Observed) -> dict[str, Array]:
    """Compute the features `COLUMN_STATISTIC` of the observed events, each `[cascade_count]`.

    Missing values are skipped, and a statistic of no values is NaN. With a window of 0, there is
    only the value of the root.
    """
    assert observed.event_attributes is not None
    root_indices = observed.ptr[:-1]
    features: dict[str, Array] = {}
    for name, values in zip(
        observed.event_attribute_names, observed.event_attributes.T, strict=True
    ):
        statistics = {"root": values[root_indices].astype(float)}
        if observed.window.any():
            statistics |= _aggregate_values(values.astype(float), root_indices)
        features |= {f"{name}_{statistic}": result for statistic, result in statistics.items()}
    return features


def _aggregate_values(values: Array, root_indices: Array) -> dict[str, Array]:
    """Aggregate `values`, `[event_count]`, over the events of each cascade."""
    valid_mask = ~np.isnan(values)
    valid_counts = np.add.reduceat(valid_mask, root_indices, dtype=float)
    sums = np.add.reduceat(np.where(valid_mask, values, 0), root_indices)
    sums[valid_counts == 0] = np.nan
    # The index -1 of a cascade without values selects the appended NaN.
    valid_indices = np.where(valid_mask, np.arange(len(values)), -1)
    last_indices = np.maximum.reduceat(valid_indices, root_indices)
    return {
        "mean": sums / valid_counts.clip(min=1),
        "min": np.fmin.reduceat(values, root_indices),
        "max": np.fmax.reduceat(values, root_indices),
        "sum": sums,
        "last": np.append(values, np.nan)[last_indices],
    }
