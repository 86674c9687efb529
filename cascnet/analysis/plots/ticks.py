"""Tick positions and labels that stay readable on a short axis."""

from collections.abc import Iterator, Sequence
from typing import Any, override

import numpy as np
from matplotlib.ticker import Formatter, Locator, MaxNLocator

from cascnet.data.arrays import Array
from cascnet.data.timestamps import format_approximate_duration, parse_duration

TICK_FONT_SIZE = 7
MAX_LINEAR_INTERVAL_COUNT = 6
# The width of a digit, and the minimum gap between two labels, as multiples of the font size.
CHARACTER_WIDTH = 0.64
LABEL_GAP = 0.7

_MAGNITUDE_SUFFIXES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))
_DURATION_UNITS_SECONDS = np.array([parse_duration(f"1{unit}") for unit in "smhdy"])
# Each list is used if the previous ones have too few ticks within the limits of the axis.
_DURATION_TICKS_SECONDS = [
    np.array([parse_duration(duration) for duration in durations.split()])
    for durations in (
        "1ms 1s 1min 1h 1d 30d 1y 10y 100y",
        "1ms 10ms 0.1s 1s 10s 1min 10min 1h 6h 1d 7d 30d 1y 5y 20y 100y",
        "1s 3s 10s 30s 1min 3min 10min 30min 1h 3h 6h 12h 1d 3d 7d 14d 30d 90d 1y 2y 5y 10y 20y",
    )
]


def format_compact_number(value: float) -> str:
    """Format a number as 0.01, 1, 100, 1k, 2.5M or 1B."""
    for magnitude, suffix in _MAGNITUDE_SUFFIXES:
        if abs(value) >= magnitude:
            return f"{value / magnitude:g}{suffix}"
    return f"{value:.10f}".rstrip("0") if 1e-6 <= abs(value) < 1e-4 else f"{value:g}"


class NumberFormatter(Formatter):
    """Labels of compact numbers. On a linear axis, those below 1,000 have equally many decimals."""

    @override
    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.fix_minus(format_compact_number(x))

    @override
    def format_ticks(self, values: Sequence[float]) -> list[str]:
        axis: Any = self.axis
        magnitude = np.abs(values).max(initial=0)
        if axis.get_scale() != "linear" or not 1e-4 <= magnitude < 1e3:
            return [self(value) for value in values]
        decimal_count = max(len(f"{value:.8f}".rstrip("0").partition(".")[2]) for value in values)
        return [self.fix_minus(f"{value:z.{decimal_count}f}") for value in values]


class DurationFormatter(Formatter):
    """Labels of seconds, such as 1min, 1h or 1d."""

    @override
    def __call__(self, x: float, pos: int | None = None) -> str:
        return format_approximate_duration(x)


class RoundLocator(Locator):
    """Ticks at round numbers on a linear or logarithmic axis, whose labels do not overlap.

    Attributes:
        is_integer: Whether only integers have ticks.
    """

    axis: Any
    min_tick_count = 3

    def __init__(self, is_integer: bool = False) -> None:
        self.is_integer = is_integer
        self._cached_key: tuple[Any, ...] = ()
        self._cached_ticks = np.empty(0)

    @override
    def __call__(self) -> Any:
        # Matplotlib requests the ticks many times per rendering.
        limits = sorted(self.axis.get_view_interval())
        key = (*limits, self._get_axis_length(), self.axis.get_scale(), self.is_integer)
        if key != self._cached_key:
            self._cached_key = key
            self._cached_ticks = self.tick_values(*limits)
        return self._cached_ticks

    @override
    def tick_values(self, vmin: float, vmax: float) -> Any:
        if self._is_logarithmic():
            for candidates in self._generate_log_ticks(vmin, vmax):
                ticks = self._filter_ticks(candidates, vmin, vmax)
                if len(ticks) >= self.min_tick_count:
                    return self._subsample_ticks(ticks, vmin, vmax)
        for interval_count in range(MAX_LINEAR_INTERVAL_COUNT, 1, -1):
            candidates = self._compute_linear_ticks(vmin, vmax, interval_count)
            ticks = self._filter_ticks(candidates, vmin, vmax)
            if not self._has_overlap(ticks, vmin, vmax):
                break
        return self._subsample_ticks(ticks, vmin, vmax)

    @override
    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        if not self._is_logarithmic():
            return super().nonsingular(v0, v1)
        low, high = sorted((v0, v1))
        if not 0 < high < np.inf:
            return 1, 10
        if low <= 0:
            low = min(self.axis.get_minpos(), high)
        return (low / 2, high * 2) if np.isclose(low, high, atol=0) else (low, high)

    def _generate_log_ticks(self, low: float, high: float) -> Iterator[Array]:
        """Yield candidates for a logarithmic axis, from the sparsest to the densest."""
        powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
        yield powers
        yield np.outer(powers, (1, 2, 5)).ravel()

    def _compute_linear_ticks(self, low: float, high: float, interval_count: int) -> Array:
        locator = MaxNLocator(
            interval_count, steps=[1, 2, 5, 10], integer=self.is_integer, min_n_ticks=1
        )
        return np.asarray(locator.tick_values(low, high))

    def _filter_ticks(self, ticks: Array, low: float, high: float) -> Array:
        keep_mask = (ticks >= low - 1e-9 * abs(low)) & (ticks <= high + 1e-9 * abs(high))
        if self.is_integer:
            keep_mask &= ticks == ticks.round()
        return ticks[keep_mask]

    def _subsample_ticks(self, ticks: Array, low: float, high: float) -> Array:
        """Return every n-th tick, for the smallest n at which no labels overlap. 1 is kept."""
        anchor_index = int(np.argmax(ticks == 1)) if len(ticks) else 0
        stride = 1
        while self._has_overlap(ticks[anchor_index % stride :: stride], low, high):
            stride += 1
        return ticks[anchor_index % stride :: stride]

    def _has_overlap(self, ticks: Array, low: float, high: float) -> bool:
        if len(ticks) < 2:
            return False
        scale = np.log if self._is_logarithmic() else np.asarray
        gaps = np.diff(scale(ticks)) / (scale(high) - scale(low)) * self._get_axis_length()
        extents = np.ones(len(ticks))
        if self.axis.axis_name == "x":
            labels = self.axis.get_major_formatter().format_ticks(ticks)
            extents = CHARACTER_WIDTH * np.array([len(label) for label in labels])
        required_gaps = TICK_FONT_SIZE * ((extents[1:] + extents[:-1]) / 2 + LABEL_GAP)
        return bool((gaps < required_gaps).any())

    def _get_axis_length(self) -> float:
        """Return the length of the axis in points."""
        axes = self.axis.axes
        pixel_count = axes.bbox.width if self.axis.axis_name == "x" else axes.bbox.height
        return pixel_count * 72 / axes.figure.dpi

    def _is_logarithmic(self) -> bool:
        return self.axis.get_scale() == "log"


class DurationLocator(RoundLocator):
    """Ticks at round durations on an axis of seconds."""

    min_tick_count = 4

    @override
    def _generate_log_ticks(self, low: float, high: float) -> Iterator[Array]:
        yield from _DURATION_TICKS_SECONDS

    @override
    def _compute_linear_ticks(self, low: float, high: float, interval_count: int) -> Array:
        unit = _DURATION_UNITS_SECONDS[high >= 2 * _DURATION_UNITS_SECONDS].max(initial=1)
        return unit * super()._compute_linear_ticks(low / unit, high / unit, interval_count)
