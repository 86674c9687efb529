"""A predictive distribution of growth, represented by quantiles."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from cascnet.data.arrays import Array

QUANTILE_LEVELS = (0.005, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98, 0.995)
# Beyond the last level, the survival function is a power law with this exponent.
TAIL_EXPONENT = 1.5

_Z_SCORES = np.array([NormalDist().inv_cdf(level) for level in QUANTILE_LEVELS])


@dataclass(frozen=True, eq=False)
class GrowthDistribution:
    """The distribution of each cascade's growth.

    Attributes:
        knots: Quantiles at `QUANTILE_LEVELS` of the dequantized growth, which is the growth plus
            a uniform number in [0, 1), `[cascade_count, level_count]`.
    """

    knots: Array

    def get_quantiles(self, levels: tuple[float, ...]) -> Array:
        """Return integer quantiles at some `QUANTILE_LEVELS`, `[cascade_count, len(levels)]`."""
        return np.floor(self.knots[:, [QUANTILE_LEVELS.index(level) for level in levels]])

    def compute_survival(self, growth: Array) -> Array:
        """Return the probability of growing by at least `growth`, `[cascade_count]`.

        Between knots, the z-score is linear in the logarithm of the growth.
        """
        from scipy.special import ndtr

        log_knots = np.log(self.knots)
        log_growth = np.log(np.maximum(growth, 1))
        fractions = (log_growth[:, None] - log_knots[:, :-1]) / np.diff(log_knots).clip(min=1e-12)
        survival = ndtr(-_Z_SCORES[0] - fractions.clip(0, 1) @ np.diff(_Z_SCORES))
        survival *= np.exp(-TAIL_EXPONENT * (log_growth - log_knots[:, -1]).clip(min=0))
        survival -= QUANTILE_LEVELS[0] * np.expm1((log_growth - log_knots[:, 0]).clip(max=0))
        return np.where(growth > 0, survival, 1)

    def compute_coverage(self, growth: Array, low: float = 0.05, high: float = 0.95) -> float:
        """Return the coverage of the intervals between the quantile levels `low` and `high`.

        It is the expected fraction of cascades whose randomized probability integral transform
        lies between the two levels.
        """
        cumulative = (self.knots - growth[:, None]).clip(0, 1)
        upper = cumulative[:, QUANTILE_LEVELS.index(high)]
        lower = cumulative[:, QUANTILE_LEVELS.index(low)]
        return float(np.mean(upper - lower))
