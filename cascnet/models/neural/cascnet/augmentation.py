"""CascNet's data augmentation: cutting training cascades at random windows and horizons."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cascnet.data.arrays import Array
from cascnet.tasks.metrics import compute_ranks
from cascnet.tasks.observed import Examples, Observed
from cascnet.tasks.task import Task

# A limit on the size of the training set, including its augmented copies.
MAX_TRAINING_EXAMPLES = 1_000_000
# The shortest window to sample, as a fraction of the task's window.
MIN_WINDOW_FRACTION = 1 / 20
# The longest window to sample is the task's horizon divided by this ratio.
MIN_HORIZON_RATIO = 1.1
# The probability that an augmented copy omits an optional input, such as parents or followers.
INPUT_DROPOUT = 0.15
# Under `task.observe_events`, the largest number of events to sample, as a multiple of the task's.
MAX_EVENT_COUNT_RATIO = 4


class Cuts(NamedTuple):
    """An observation window and a horizon per example, both in seconds."""

    windows: Array
    horizons: Array


def draw_cuts(task: Task, count: int, rng: np.random.Generator) -> Cuts:
    """Sample `count` pairs of a window and a horizon, none beyond the task's horizon.

    About half of the windows are log-normal around the task's window, and the others are
    log-uniform. Half of the horizons equal the task's, and the others are log-uniform between the
    window and the task's horizon.
    """
    log_min_window = np.log(MIN_WINDOW_FRACTION * task.observe)
    log_max_window = np.log(task.horizon / MIN_HORIZON_RATIO)
    uniform_samples = rng.uniform(log_min_window, log_max_window, count)
    normal_samples = np.log(task.observe) + rng.normal(0, 0.5, count)
    use_normal = (rng.random(count) < 0.5) & (normal_samples < log_max_window)
    windows = np.exp(np.where(use_normal, normal_samples, uniform_samples))
    return _draw_horizons(task, windows, rng)


def draw_event_cuts(
    task: Task, finished: Observed, cascade_indices: Array, windows: Array, rng: np.random.Generator
) -> tuple[Array, Cuts]:
    """Sample a window and a horizon per cascade, for a task with `observe_events`.

    No window is shorter than the task's. The cascades were selected for reaching `observe_events`,
    so a shorter one would teach that every small cascade grows. Half of the windows end with a
    random event, as the task's do, and the others at a log-uniform time.

    Args:
        task: The task.
        finished: The training cascades, up to the horizon.
        cascade_indices: The cascades of `finished` to cut, `[cut_count]`.
        windows: Their windows under `task`, in seconds, `[cut_count]`.
        rng: The source of all random draws.

    Returns:
        A mask of the cascades that have a cut, `[cut_count]`, and their cuts.
    """
    assert task.observe_events is not None
    count = len(cascade_indices)
    max_windows = np.maximum(task.horizon / MIN_HORIZON_RATIO, windows)
    timed_windows = windows * (max_windows / windows) ** rng.random(count)

    event_counts = (task.observe_events * MAX_EVENT_COUNT_RATIO ** rng.random(count)).astype(int)
    lengths = finished.lengths[cascade_indices]
    last_indices = finished.ptr[cascade_indices] + np.minimum(event_counts, lengths) - 1
    event_windows = finished.delay[last_indices] + max(finished.resolution, 1)
    use_event = rng.random(count) < 0.5
    # Any other cut for a cascade that lacks the event would depend on its future, so it has none.
    keep_mask = ~use_event | ((event_counts <= lengths) & (event_windows <= max_windows))
    selected_windows = np.where(use_event, event_windows, timed_windows)[keep_mask]
    return keep_mask, _draw_horizons(task, selected_windows, rng)


def _draw_horizons(task: Task, windows: Array, rng: np.random.Generator) -> Cuts:
    exponents = np.minimum(2 * rng.random(len(windows)), 1)
    interpolated_horizons = windows * (task.horizon / windows) ** exponents
    # At exponent 1, rounding could put the interpolated value beyond the task's horizon.
    return Cuts(windows, np.where(exponents == 1, task.horizon, interpolated_horizons))


def generate_augmented_copies(
    train: Examples, task: Task, cut_count: int, recency: float, rng: np.random.Generator
) -> Iterator[Examples]:
    """Yield up to `cut_count - 1` resamples of `train`, each cut at random windows and horizons.

    Args:
        train: The training examples, at the task's cut.
        task: The task, whose size filters also apply to the new cuts.
        cut_count: The number of cuts per cascade, including the task's.
        recency: The sampling weight of the latest cascade relative to that of the earliest.
        rng: The source of all random draws.
    """
    if train.source is not None and train.source.coverage.label_delay is not None:
        # The later events are placeholders for a label, and have no times at which to cut.
        return

    example_count = len(train)
    weights = recency ** (compute_ranks(np.nan_to_num(train.observed.published)) / example_count)
    probabilities = weights / weights.sum()
    copy_count = min(cut_count, MAX_TRAINING_EXAMPLES // example_count) - 1
    finished = None if task.observe_events is None else task.cut_at_horizon(train)
    for _ in range(copy_count):
        indices = rng.choice(example_count, example_count, p=probabilities)
        resampled = train.take(indices)
        if finished is None:
            cuts = draw_cuts(task, example_count, rng)
        else:
            windows = resampled.observed.window
            keep_mask, cuts = draw_event_cuts(task, finished, indices, windows, rng)
            if not keep_mask.any():
                continue
            resampled = resampled.take(keep_mask)
        examples = task.cut_examples(resampled, cuts.windows, cuts.horizons)
        if len(examples) == 0:
            continue
        inputs = tuple(name for name in examples.observed.provides if rng.random() > INPUT_DROPOUT)
        yield replace(examples, observed=replace(examples.observed, provides=inputs))
