"""The division of forecasts into the contributions of their features or events."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cascnet.data.arrays import Array
from cascnet.tasks.forecast import MAX_LOG_GROWTH

GROWTH_SCALE = "growth"
LOG_GROWTH_SCALE = "log2(1 + growth)"
CLIPPING_SOURCE = "clipping"
# Relative to 1 + |baseline| + |forecast|. It allows for the rounding error of float32.
ADDITIVITY_TOLERANCE = 1e-6


class NamedContributions(NamedTuple):
    """The contributions of features, or of other sources that have a name.

    Attributes:
        names: The name of each source, `[source_count]`.
        values: `[cascade_count, source_count]`. NaN marks a source that a cascade does not have.
    """

    names: Sequence[str]
    values: Array


class RangeContributions(NamedTuple):
    """The contributions of ranges of consecutive events, or of a count table's intervals.

    Attributes:
        cascade_indices: The cascade of each range, `[range_count]`.
        starts: The first index of each range within its cascade, `[range_count]`.
        stops: The index that follows each range, `[range_count]`.
        values: `[range_count]`.
    """

    cascade_indices: Array
    starts: Array
    stops: Array
    values: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Attribution:
    """The explanation of each cascade's forecast.

    Attributes:
        baseline: The value from which the contributions are measured, `[cascade_count]`.
        forecast: The value that `predict` reports, on `scale`, `[cascade_count]`.
        scale: The unit of the baseline, the forecast and the contributions: one string, or one per
            cascade.
        method: How the contributions were computed: one string, or one per cascade.
        named: The contributions of named sources.
        ranges: The contributions of events or intervals.
    """

    baseline: Array
    forecast: Array
    scale: str | Array
    method: str | Array
    named: NamedContributions | None = None
    ranges: RangeContributions | None = None

    @classmethod
    def from_terms(
        cls,
        terms: NamedContributions,
        baseline: float | Array,
        growth: Array,
        *,
        scale: str = LOG_GROWTH_SCALE,
        bounds: tuple[float, float] = (0, MAX_LOG_GROWTH),
        method: str = "linear",
    ) -> Self:
        """Explain forecasts that are `baseline` plus the sum of `terms`, clipped to `bounds`.

        Args:
            terms: The terms of each cascade.
            baseline: The intercept, on `scale`.
            growth: The model's forecasts as counts, `[cascade_count]`.
            scale: `LOG_GROWTH_SCALE` or `GROWTH_SCALE`.
            bounds: The limits of a forecast, on `scale`.
            method: The name of the method.
        """
        unclipped = baseline + terms.values.sum(1)
        return cls(
            baseline=np.broadcast_to(baseline, len(growth)),
            forecast=np.log2(1 + growth) if scale == LOG_GROWTH_SCALE else growth,
            scale=scale,
            method=method,
            named=append_clipping(terms, unclipped.clip(*bounds) - unclipped),
        )

    def check_additivity(self) -> Array:
        """Return a mask of the cascades whose contributions sum to `forecast - baseline`."""
        totals = np.zeros(len(self.forecast))
        if self.named is not None:
            totals += np.nansum(self.named.values, axis=1)
        if self.ranges is not None:
            totals += np.bincount(self.ranges.cascade_indices, self.ranges.values, len(totals))
        tolerance = ADDITIVITY_TOLERANCE * (1 + abs(self.baseline) + abs(self.forecast))
        return abs(self.forecast - self.baseline - totals) <= tolerance


def append_clipping(terms: NamedContributions, changes: Array) -> NamedContributions:
    """Add the source `clipping` to the cascades whose forecast a limit `changes`."""
    values = np.where(abs(changes) > ADDITIVITY_TOLERANCE / 2, changes, np.nan)
    names = [*terms.names, CLIPPING_SOURCE]
    return NamedContributions(names, np.column_stack([terms.values, values]))
