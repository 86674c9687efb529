"""Simple linear regression, shared by several model families."""

from typing import NamedTuple

import numpy as np

from cascnet.data.arrays import Array


class Line(NamedTuple):
    """The coefficients of y = intercept + slope * x."""

    intercept: float
    slope: float


def fit_least_squares_line(x: Array, y: Array) -> Line:
    """Fit y = intercept + slope * x by least squares. The slope is 0 if `x` is constant."""
    slope = np.cov(x, y, bias=True)[0, 1] / x.var() if np.ptp(x) else 0.0
    return Line(intercept=float(y.mean() - slope * x.mean()), slope=float(slope))
