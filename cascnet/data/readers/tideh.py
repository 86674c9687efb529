"""Reader for the TiDeH format, which has one file per cascade.

The first line has the event count and the start time in days. Each further line has the delay of
an event in seconds, and the follower count of its user.
"""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.cascades import Cascades
from cascnet.data.readers.options import ReadOptions
from cascnet.data.readers.raw_ids import sort_cascade_ids
from cascnet.data.readers.text import iterate_numbered_lines, list_files
from cascnet.data.timestamps import DAY, MAX_TIMESTAMP_SECONDS, get_seconds_per_unit
from cascnet.data.trees import assemble_cascades
from cascnet.utils.errors import CascnetError


class _CascadeFile(NamedTuple):
    """The start time in seconds, and the delays and follower counts, `[event_count, 2]`."""

    start_time: float
    events: Array


def read_file(path: Path, options: ReadOptions) -> Cascades:
    """Read a TiDeH file or a directory of them. The file stems are the cascade IDs."""
    files = list_files(path, [".txt"])
    contents = [_parse_file(file, options.encoding) for file in files]
    cascade_ids, cascade_indices = sort_cascade_ids(
        [file.stem for file in files], files.__getitem__
    )
    delays, follower_counts = np.concatenate([content.events for content in contents]).T
    return assemble_follower_cascades(
        cascade_ids,
        cascade_indices,
        event_counts=np.array([len(content.events) for content in contents]),
        delays=delays * get_seconds_per_unit(options.time_unit or "s"),
        follower_counts=follower_counts,
        start_times=np.array([content.start_time for content in contents]),
    )


def assemble_follower_cascades(
    cascade_ids: Array,
    cascade_indices: Array,
    event_counts: Array,
    *,
    delays: Array,
    follower_counts: Array,
    start_times: Array,
) -> Cascades:
    """Build cascades without users or parents from consecutive segments of event rows.

    The first row of a segment is the root, even if other rows have the same delay.

    Args:
        cascade_ids: The sorted IDs, `[cascade_count]`.
        cascade_indices: Index into `cascade_ids` per segment, `[cascade_count]`.
        event_counts: The number of rows per segment, `[cascade_count]`.
        delays: Seconds since the start time of the segment, `[event_count]`.
        follower_counts: The follower count of each event's user, `[event_count]`.
        start_times: Unix seconds per segment, `[cascade_count]`.
    """
    root_rows = np.cumsum(event_counts) - event_counts
    cascades = assemble_cascades(
        cascade_ids,
        np.repeat(cascade_indices, event_counts),
        delays,
        event=np.arange(len(delays)),
        parent_event=np.repeat(root_rows, event_counts),
        followers=follower_counts,
    )
    publication_times = cascades.published + start_times[np.argsort(cascade_indices)]
    return replace(cascades, published=publication_times.round(3), provides=("followers",))


def _parse_file(path: Path, encoding: str | None) -> _CascadeFile:
    rows = []
    for line_number, line in iterate_numbered_lines(path, encoding):
        try:
            first, second = map(float, line.split())
            is_valid = 0 <= first < MAX_TIMESTAMP_SECONDS and 0 <= second < MAX_TIMESTAMP_SECONDS
        except ValueError:
            is_valid = False
        if not is_valid:
            raise CascnetError(f"{path}, line {line_number}: expected two non-negative numbers.")
        rows.append((first, second))

    if len(rows) >= 2:
        _, start_day = rows[0]
        if start_day * DAY <= MAX_TIMESTAMP_SECONDS:
            return _CascadeFile(start_day * DAY, np.array(rows[1:]))
    raise CascnetError(
        f"{path}: expected a line with the event count and the start time in days, followed by "
        "at least one event."
    )
