"""Reader for the DeepCas format.

Each line has six tab-separated fields: the cascade ID, the seed users, a constant, the size, edges
such as `a:b:1`, and cumulative growth counts.

The format has no times. All observed users get the delay 0, and the increment of each growth count
becomes placeholder events at noon of successive days. In a variant with times, the third field is
the publication time, and each edge ends in its delay.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cascnet.data.cascades import Cascades
from cascnet.data.coverage import Coverage, infer_label_delay
from cascnet.data.readers.formats import list_split_files
from cascnet.data.readers.options import ReadOptions
from cascnet.data.readers.placeholders import append_placeholders
from cascnet.data.readers.raw_ids import encode_user_ids, sort_cascade_ids
from cascnet.data.readers.text import iterate_numbered_lines
from cascnet.data.timestamps import DAY, MAX_TIMESTAMP_SECONDS, get_seconds_per_unit
from cascnet.data.trees import assemble_cascades
from cascnet.utils.errors import CascnetError

# A third field above this value (a date in 1973) is a Unix time, and not the constant or a year.
_MIN_PUBLICATION_TIME = 1e8

# Source user, target user, and weight or delay. Plain tuples are faster to create than named ones.
type _Edge = tuple[str, str, float]


class _Record(NamedTuple):
    """The fields of one line."""

    cascade_id: str
    seed_users: list[str]
    publication_time: float
    edges: list[_Edge]
    growth_increments: list[int]


def read_file(path: Path, options: ReadOptions) -> Cascades:
    """Read a DeepCas file, or a directory of training, validation and test files."""
    records = []
    locations = []
    splits = []
    for split, file in list_split_files(path):
        for line_number, line in iterate_numbered_lines(file, options.encoding):
            location = f"{file}, line {line_number}"
            try:
                records.append(_parse_record(line))
            except ValueError:
                raise CascnetError(
                    f"{location}: expected six tab-separated fields: ID, seed users, a constant, "
                    "size, edges such as a:b:1, and non-decreasing growth counts."
                ) from None
            locations.append(location)
            splits.append(split)
    if not records:
        raise CascnetError(f"{path} contains no cascades.")

    has_times = _has_event_times(records)
    list_edges = _list_timed_edges if has_times else _build_spanning_tree
    edge_lists = [list_edges(record) for record in records]
    parent_user_ids, user_ids, delays = zip(*chain.from_iterable(edge_lists), strict=True)
    raw_ids = [record.cascade_id for record in records]
    cascade_ids, cascade_indices = sort_cascade_ids(raw_ids, locations.__getitem__)
    event_user_keys, text_users = encode_user_ids(user_ids)
    parent_user_keys, _ = encode_user_ids(parent_user_ids)
    cascades = assemble_cascades(
        cascade_ids,
        np.repeat(cascade_indices, [len(edges) for edges in edge_lists]),
        np.array(delays) * get_seconds_per_unit(options.time_unit or "s"),
        user=event_user_keys,
        parent_user=parent_user_keys,
    )

    id_order = np.argsort(cascade_indices)
    cascades = replace(
        cascades, text_users=text_users, split_index=np.array(splits, np.int8)[id_order]
    )
    return _attach_growth_labels(cascades, [records[index] for index in id_order], has_times)


def _parse_record(line: str) -> _Record:
    """Parse one line, or raise `ValueError`."""
    cascade_id, seed_field, time_field, _, edge_field, *growth_fields = line.split("\t")
    seed_users = seed_field.split()
    if not seed_users:
        raise ValueError("The line has no seed users.")

    growth_counts = [int(count) for count in " ".join(growth_fields).split()]
    growth_increments = [count - previous for previous, count in pairwise([0, *growth_counts])]
    if not growth_increments or min(growth_increments) < 0:
        raise ValueError(f"The growth counts {growth_counts} are empty or decreasing.")

    raw_edges = (edge.split(":") for edge in edge_field.split())
    edges = [(source, target, float(value)) for source, target, value in raw_edges]
    if not all(0 <= value < MAX_TIMESTAMP_SECONDS for _, _, value in edges):
        raise ValueError("An edge value is out of range.")

    is_numeric = time_field.strip().replace(".", "", 1).isdigit()
    publication_time = float(time_field) if is_numeric else 0
    return _Record(cascade_id.strip(), seed_users, publication_time, edges, growth_increments)


def _has_event_times(records: list[_Record]) -> bool:
    """Return whether `records` are in the variant with publication times and delays."""
    if all(value == 1 for record in records for _, _, value in record.edges):
        return False
    return all(
        _MIN_PUBLICATION_TIME < record.publication_time < MAX_TIMESTAMP_SECONDS
        for record in records
    )


def _list_timed_edges(record: _Record) -> list[_Edge]:
    """Return the parent, user and delay of each event. Seed users have the delay 0."""
    root = record.seed_users[0]
    seed_edges: list[_Edge] = [(root, user, 0) for user in record.seed_users]
    return seed_edges + [edge for edge in record.edges if edge != (root, root, 0)]


def _build_spanning_tree(record: _Record) -> list[_Edge]:
    """Return one edge with the delay 0 per user, by breadth-first search from the seed users."""
    successors = defaultdict(list)
    for source, target, _ in record.edges:
        successors[source].append(target)

    root = record.seed_users[0]
    parents = dict.fromkeys(record.seed_users, root)
    queue = list(parents)
    for user in queue:
        for successor in successors[user]:
            if successor not in parents:
                parents[successor] = user
                queue.append(successor)

    # Users that are unreachable from the seed users become children of the root.
    for source, target, _ in record.edges:
        parents.setdefault(source, root)
        parents.setdefault(target, root)
    return [(parent, user, 0) for user, parent in parents.items()]


def _attach_growth_labels(cascades: Cascades, records: list[_Record], has_times: bool) -> Cascades:
    """Append the growth as placeholder events, and set the publication times and the coverage.

    `records` must be in the order of `cascades`.
    """
    label_count = max(len(record.growth_increments) for record in records)
    increments = np.zeros((len(records), label_count))
    for index, record in enumerate(records):
        increments[index, : len(record.growth_increments)] = record.growth_increments

    if has_times:
        label_delay = infer_label_delay(cascades.delay.max())
        cascades = append_placeholders(cascades, increments.sum(axis=1), label_delay)
        publication_times = np.array([record.publication_time for record in records])
        coverage = Coverage(label_delay=label_delay)
    else:
        for day, event_counts in enumerate(increments.T):
            cascades = append_placeholders(cascades, event_counts, (day + 0.5) * DAY)
        publication_times = np.full(len(records), np.nan)
        coverage = Coverage(follow_up=label_count * DAY, has_times=False)
    return replace(cascades, published=publication_times, coverage=coverage)
