"""Checks that a data set recorded the window and the labels of a task."""

from dataclasses import replace

import numpy as np

from cascnet.data.cascades import Cascades
from cascnet.data.timestamps import DAY, format_approximate_duration, format_duration
from cascnet.utils.errors import CascnetError

# Without an end or a known follow-up, a horizon this many times the largest delay shows that the
# cascades were followed for less.
MAX_HORIZON_OVER_DELAY = 4


def check_window(cascades: Cascades, observe: float) -> None:
    """Raise if the clock is too coarse to tell which events precede `observe`."""
    resolution = cascades.coverage.resolution
    if 0 < observe < resolution:
        raise CascnetError(
            f"The data's clock has a resolution of {format_duration(resolution)}, so a window of "
            f"{format_duration(observe)} would include later events. Choose a longer `observe`."
        )


def check_labels(cascades: Cascades, observe: float, horizon: float) -> None:
    """Raise unless the data can give the growth from `observe` to `horizon`."""
    coverage = cascades.coverage
    horizon_text = format_duration(horizon)
    if not coverage.has_times:
        assert coverage.follow_up is not None
        if observe > DAY / 2 or horizon % DAY or horizon > coverage.follow_up:
            raise CascnetError(
                "The data has no times. Choose its first label with task.horizon=1d, its second "
                f"with 2d, and so on up to {coverage.follow_up / DAY:.0f}d, and keep task.observe "
                "at 12h or less."
            )
    elif coverage.label_delay is not None:
        _check_counted_labels(cascades, coverage.label_delay, observe, horizon)
    elif coverage.follow_up is not None and horizon > coverage.follow_up:
        source = "data.follow_up says" if "follow_up" in coverage.overrides else "it seems"
        raise CascnetError(
            f"The horizon is {horizon_text}, but {source} that each cascade was followed for only "
            f"{format_approximate_duration(coverage.follow_up)}, so the data holds no labels for "
            "it. Shorten task.horizon, or state a longer data.follow_up if the cascades had ended "
            "by then."
        )
    elif coverage.follow_up is None and coverage.end is None:
        longest_delay = cascades.delay.max()
        if horizon > MAX_HORIZON_OVER_DELAY * longest_delay:
            raise CascnetError(
                f"The horizon is {horizon_text}, but no event comes later than "
                f"{format_duration(longest_delay)} after its root, so the data holds no labels for "
                "it. Shorten task.horizon, check the unit of the times, or state data.follow_up."
            )


def _check_counted_labels(
    cascades: Cascades, label_delay: float, observe: float, horizon: float
) -> None:
    """Check a file that stores its labels as counts, but does not store their horizon.

    A task that has the file's window is assumed to have the file's horizon too.
    """
    follow_up = cascades.coverage.follow_up
    window_text = format_approximate_duration(label_delay)
    if observe > label_delay or horizon <= label_delay:
        raise CascnetError(
            f"The file has event times up to {window_text}, and only a count of the later events. "
            "task.observe must be at most that, and task.horizon the horizon of the count."
        )
    if follow_up is not None and horizon != follow_up:
        raise CascnetError(
            f"The file counts the events up to data.follow_up={format_duration(follow_up)}, so "
            "task.horizon must equal it."
        )
    has_file_window = (cascades.count_before(observe) == cascades.count_before(label_delay)).all()
    if follow_up is None and not has_file_window:
        raise CascnetError(
            f"The file has event times up to {window_text}, and a count of the later events up to "
            "a horizon that it does not store. For a shorter window, state that horizon as both "
            "data.follow_up and task.horizon."
        )


def assume_complete_recording(
    cascades: Cascades, end: float | None, follow_up: float | None
) -> Cascades:
    """Replace the inferred coverage, so that no cascade is excluded for its start or its root."""
    coverage = replace(cascades.coverage, start=None, end=end, follow_up=follow_up)
    return replace(cascades, coverage=coverage, has_root=np.ones(len(cascades), bool))
