"""The sufficient statistics of the Hawkes likelihood."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from cascnet.data.arrays import Array, compute_offsets
from cascnet.models.point_process._likelihood import SufficientStatistics
from cascnet.models.point_process._padded_events import PaddedEvents


@dataclass(frozen=True)
class HawkesStatistics(SufficientStatistics):
    """The statistics that do not depend on the kernel.

    Attributes:
        reshare_counts: The number of observed reshares, `[cascade_count]`.
        end_times: The end of observation, `[cascade_count]`.
        total_marks: The sum of the marks, `[cascade_count]`.
        times: The distinct reshare times, padded with the end time, `[cascade_count, time_count]`.
        event_counts: The number of reshares at each of `times`, padded with 0.
    """

    reshare_counts: Tensor
    end_times: Tensor
    total_marks: Tensor
    times: Tensor
    event_counts: Tensor


class MergedEvents(NamedTuple):
    """Events merged by time. Each tensor is padded, and its first column is the root.

    Attributes:
        times: The distinct times, padded with the end time.
        event_counts: The number of events at each time.
        marks: The sum of their marks.
    """

    times: Tensor
    event_counts: Tensor
    marks: Tensor


def merge_simultaneous_events(events: PaddedEvents, marks: Array) -> MergedEvents:
    """Merge the reshares that have equal times, and sum their flat `marks`.

    The root is never merged, so that it excites the reshares at time 0 too.
    """
    root_indices = compute_offsets(events.lengths)[:-1]
    is_group_start = np.append(True, events.flat_times[1:] != events.flat_times[:-1])
    is_group_start[root_indices] = True
    is_group_start[root_indices[events.lengths > 1] + 1] = True
    if is_group_start.all():
        return MergedEvents(events.times, events.event_mask, events.pad_values(marks))

    group_starts = np.flatnonzero(is_group_start)
    lengths = np.add.reduceat(is_group_start, root_indices, dtype=int)
    times = events.pad_values(events.flat_times[group_starts], np.inf, lengths)
    group_sizes = np.diff(group_starts, append=len(is_group_start))
    return MergedEvents(
        times=times.clamp_(max=events.end_times[:, None]),
        event_counts=events.pad_values(group_sizes, lengths=lengths),
        marks=events.pad_values(np.add.reduceat(marks, group_starts), lengths=lengths),
    )
