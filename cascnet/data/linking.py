"""Compiled loops that sort each cascade's rows, resolve their parents and repair the tree.

In this module, a *row* indexes `EventColumns`, and `order` lists the rows of one cascade by time.
A *position* indexes `order`, and `parent_positions` holds the position of each one's parent.
"""

from typing import NamedTuple

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.ids import NO_ID, find_first_matches, update_hash
from cascnet.utils.jit import compile_jit

# The keys of `Cascades.repairs`, in the order of the counts that `build_trees` returns.
TREE_REPAIR_NAMES = (
    "repeated_event",
    "before_root",
    "missing_parent",
    "later_parent",
    "parent_cycle",
)
_REPEATED_EVENT, _BEFORE_ROOT, _MISSING_PARENT, _LATER_PARENT, _PARENT_CYCLE = range(5)

# The states of a node that has no output index yet, during the topological sort.
_UNVISITED = -1
_ON_STACK = -2


class EventColumns(NamedTuple):
    """The unsorted input, with the columns that `assemble_cascades` describes, `[row_count]`."""

    time: Array
    user: Array
    parent_user: Array
    event: Array
    parent_event: Array
    followers: Array


class TreeBuffers(NamedTuple):
    """The arrays that `build_trees` writes. Only a cascade's first `lengths` entries are valid.

    Attributes:
        row_indices: Rows grouped by cascade, `[row_count]`. Each group is sorted in place.
        parent: The index of each event's parent within its cascade, or -1, `[row_count]`.
        lengths: The number of events that remain after repairs, `[cascade_count]`.
        has_root: Initially True, and cleared where the root has no row, `[cascade_count]`.
    """

    row_indices: Array
    parent: Array
    lengths: Array
    has_root: Array


@compile_jit
def build_trees(
    columns: EventColumns,
    ptr: Array,
    start: int,
    stop: int,
    drop_repeats: bool,
    root_keys: Array,
    output: TreeBuffers,
) -> Array:
    """Write the trees of the cascades `start` to `stop - 1` to `output`.

    Args:
        columns: The event rows.
        ptr: The offsets of the cascades in `output.row_indices`, `[cascade_count + 1]`.
        start: The index of the first cascade.
        stop: The index after the last cascade.
        drop_repeats: Whether to keep only the first row of each event ID.
        root_keys: Each cascade's key, or an empty array to skip the check for missing roots.
        output: The buffers to write.

    Returns:
        The number of repairs of each type in `TREE_REPAIR_NAMES`.
    """
    repair_counts = np.zeros(len(TREE_REPAIR_NAMES), np.int64)
    for cascade in range(start, stop):
        rows = output.row_indices[ptr[cascade] : ptr[cascade + 1]]
        unique_rows = _drop_repeated_events(columns, rows) if drop_repeats else rows
        order = _sort_by_time(columns, unique_rows)
        repair_counts[_REPEATED_EVENT] += len(rows) - len(order)

        parent_positions = _resolve_parents(columns, order)
        root = _find_root(columns, order, parent_positions)
        if len(root_keys) and _is_root_absent(columns, order, parent_positions, root_keys[cascade]):
            output.has_root[cascade] = False
            root = 0
        if root < 0:
            repair_counts[_PARENT_CYCLE] += 1
        elif root > 0:
            earlier_count = _move_root_before_ties(columns, order, root)
            repair_counts[_BEFORE_ROOT] += earlier_count
            order = order[earlier_count:]
            parent_positions = _resolve_parents(columns, order)

        missing_count, later_count = _attach_orphans_to_root(columns, order, parent_positions)
        repair_counts[_LATER_PARENT] += later_count
        if output.has_root[cascade]:  # The replies to a missing root are reported with that root.
            repair_counts[_MISSING_PARENT] += missing_count

        parent = output.parent[ptr[cascade] : ptr[cascade + 1]]
        repair_counts[_PARENT_CYCLE] += _sort_topologically(order, parent_positions, rows, parent)
        output.lengths[cascade] = len(order)
    return repair_counts


@compile_jit
def _drop_repeated_events(columns: EventColumns, rows: Array) -> Array:
    """Return the first row of each event ID, and all rows without one."""
    first_indices = find_first_matches(columns.event, columns.event, rows)
    unique_rows = np.empty_like(rows)
    unique_count = 0
    for index in range(len(rows)):
        if first_indices[index] < 0 or first_indices[index] == index:
            unique_rows[unique_count] = rows[index]
            unique_count += 1
    return unique_rows[:unique_count]


@compile_jit
def _sort_by_time(columns: EventColumns, rows: Array) -> Array:
    """Sort `rows` by time, breaking ties by content so that the file's order has no effect."""
    follower_bits = columns.followers.view(np.int32)
    sort_keys = [
        (
            columns.time[row],
            columns.user[row],
            columns.event[row],
            # One hash replaces the remaining columns, which keeps the tuples small.
            update_hash(
                update_hash(columns.parent_event[row], columns.parent_user[row]),
                np.int64(follower_bits[row]),  # type: ignore[arg-type]
            ),
            index,
        )
        for index, row in enumerate(rows)
    ]
    sort_keys.sort()
    order = np.empty_like(rows)
    for position, (_, _, _, _, sorted_index) in enumerate(sort_keys):
        order[position] = rows[sorted_index]
    return order


@compile_jit
def _resolve_parents(columns: EventColumns, order: Array) -> Array:
    """Return the position of each row's parent, or -1 if it is not found.

    A link by event ID is used unless it is missing or leads to a later event. The fallback is the
    earliest event of the parent user.
    """
    parent_positions = find_first_matches(columns.event, columns.parent_event, order)
    user_matches = parent_positions[:0]  # Computed on first use.
    for position, row in enumerate(order):
        parent = parent_positions[position]
        is_valid = parent >= 0 and columns.time[order[parent]] <= columns.time[row]
        if not is_valid and columns.parent_user[row] != NO_ID:
            if not len(user_matches):
                user_matches = find_first_matches(columns.user, columns.parent_user, order)
            if user_matches[position] >= 0:
                parent_positions[position] = user_matches[position]
    return parent_positions


@compile_jit
def _find_root(columns: EventColumns, order: Array, parent_positions: Array) -> int:
    """Return the position of the earliest row without a parent, or -1 if there is none.

    Among tied rows, one that refers to itself or to nothing precedes one with a dangling link.
    """
    root = -1
    for position, row in enumerate(order):
        if root >= 0 and columns.time[row] > columns.time[order[root]]:
            break
        if parent_positions[position] == position:
            return position
        if parent_positions[position] < 0:
            if _is_null_link(columns.parent_event[row]) and _is_null_link(columns.parent_user[row]):
                return position
            if root < 0:
                root = position
    return root


@compile_jit
def _is_root_absent(
    columns: EventColumns, order: Array, parent_positions: Array, root_key: int
) -> bool:
    """Return whether every row refers to a parent, and the links lead to an event without a row.

    That event either has the cascade's ID, or is the parent of both the first row and another. A
    marker such as "ROOT" is the parent of only one row.
    """
    first_row = order[0]
    refers_to_root = False
    sibling_count = 0
    for position, row in enumerate(order):
        if _is_null_link(columns.parent_event[row]) and _is_null_link(columns.parent_user[row]):
            return False
        parent = parent_positions[position]
        if parent == position and (position == 0 or columns.parent_user[row] == NO_ID):
            return False
        if parent < 0 or parent == position or columns.time[order[parent]] > columns.time[row]:
            if columns.parent_event[row] == root_key:
                refers_to_root = True
            if (
                columns.parent_event[row] == columns.parent_event[first_row]
                and columns.parent_user[row] == columns.parent_user[first_row]
            ):
                sibling_count += 1
    return refers_to_root or sibling_count > 1


@compile_jit
def _is_null_link(key: int) -> bool:
    """Return whether `key` is missing, or is one of the common placeholders 0 and -1."""
    return key == NO_ID or -1 <= key <= 0


@compile_jit
def _move_root_before_ties(columns: EventColumns, order: Array, root: int) -> int:
    """Move the root before the rows with the same time, and return the number of earlier rows."""
    root_row = order[root]
    while root > 0 and columns.time[order[root - 1]] == columns.time[root_row]:
        order[root] = order[root - 1]
        root -= 1
    order[root] = root_row
    return root


@compile_jit
def _attach_orphans_to_root(
    columns: EventColumns, order: Array, parent_positions: Array
) -> tuple[int, int]:
    """Replace each missing parent and each later parent by the root, and return the two counts."""
    missing_count = 0
    later_count = 0
    for position in range(1, len(order)):
        parent = parent_positions[position]
        if parent < 0 or parent == position:
            parent_positions[position] = 0
            missing_count += 1
        elif columns.time[order[parent]] > columns.time[order[position]]:
            parent_positions[position] = 0
            later_count += 1
    return missing_count, later_count


@compile_jit
def _sort_topologically(
    order: Array, parent_positions: Array, output_rows: Array, output_parents: Array
) -> int:
    """Write the tree in order of time, with each parent before any child that has the same time.

    Returns:
        The number of cycles, each of which is broken by attaching one of its nodes to the root.
    """
    output_indices = np.full(len(order), _UNVISITED)
    stack = np.empty_like(order)
    output_indices[0] = 0
    output_rows[0] = order[0]
    output_parents[0] = -1
    output_count = 1
    cycle_count = 0
    for start in range(1, len(order)):
        # Push the node and its unvisited ancestors.
        position = start
        stack_size = 0
        while output_indices[position] == _UNVISITED:
            output_indices[position] = _ON_STACK
            stack[stack_size] = position
            stack_size += 1
            position = parent_positions[position]
        if output_indices[position] == _ON_STACK:
            parent_positions[stack[stack_size - 1]] = 0
            cycle_count += 1

        for stack_index in range(stack_size - 1, -1, -1):
            position = stack[stack_index]
            output_indices[position] = output_count
            output_rows[output_count] = order[position]
            output_parents[output_count] = output_indices[parent_positions[position]]
            output_count += 1
    return cycle_count
