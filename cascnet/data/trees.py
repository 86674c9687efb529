"""Assembly of unordered event rows into `Cascades`, which every reader uses."""

import numpy as np

from cascnet.data.arrays import Array, compute_offsets, concatenate_ranges, map_chunks
from cascnet.data.cascades import Cascades
from cascnet.data.ids import NO_ID
from cascnet.data.linking import TREE_REPAIR_NAMES, EventColumns, TreeBuffers, build_trees


def assemble_cascades(
    ids: Array,
    cascade: Array,
    time: Array,
    *,
    user: Array | None = None,
    parent_user: Array | None = None,
    event: Array | None = None,
    parent_event: Array | None = None,
    followers: Array | None = None,
    attributes: Array | None = None,
    allow_repeated_events: bool = False,
    root_keys: Array | None = None,
) -> Cascades:
    """Sort event rows, resolve their parents and repair the resulting trees.

    The publication time of each cascade is the `time` of its root.

    Args:
        ids: The cascade IDs in their output order, `[cascade_count]`.
        cascade: Each row's index into `ids`, `[row_count]`. Every cascade must have a row.
        time: Seconds since any fixed origin, `[row_count]`.
        user: The key of each row's user, `[row_count]`.
        parent_user: The key of the parent's user, `[row_count]`.
        event: The key of each row's event ID, `[row_count]`.
        parent_event: The key of the parent's event ID, `[row_count]`. It takes precedence over
            `parent_user`.
        followers: The follower count of each row's user, or NaN, `[row_count]`.
        attributes: Numeric event columns, `[row_count, column_count]`.
        allow_repeated_events: Whether rows with the same `event` are separate events. Otherwise
            only the first is kept.
        root_keys: The key by which `parent_event` may refer to each root, `[cascade_count]`. If it
            is provided, `has_root` is False where the links show that the root has no row.
    """
    row_count = len(time)
    cascade_count = len(ids)
    has_parents = parent_user is not None or parent_event is not None
    missing_keys = np.full(row_count, NO_ID)
    columns = EventColumns(
        time=_as_read_only(time, np.float64),
        user=_as_read_only(missing_keys if user is None else user, np.int64),
        parent_user=_as_read_only(missing_keys if parent_user is None else parent_user, np.int64),
        event=_as_read_only(missing_keys if event is None else event, np.int64),
        parent_event=_as_read_only(
            missing_keys if parent_event is None else parent_event, np.int64
        ),
        followers=_as_read_only(
            np.full(row_count, np.nan, np.float32) if followers is None else followers, np.float32
        ),
    )

    ptr = compute_offsets(np.bincount(cascade, minlength=cascade_count))
    drop_repeats = event is not None and not allow_repeated_events
    if attributes is None or drop_repeats:
        row_indices = np.argsort(cascade, kind="stable")
    else:  # The attributes order otherwise equal rows, so that the source's order has no effect.
        row_indices = np.lexsort((*attributes.T, cascade))
    trees = TreeBuffers(
        row_indices=row_indices,
        parent=np.empty(row_count, np.int32),
        lengths=np.empty(cascade_count, np.int64),
        has_root=np.ones(cascade_count, bool),
    )
    first_row = np.minimum.reduceat(row_indices, ptr[:-1])
    checked_root_keys = np.array(
        root_keys if root_keys is not None and has_parents else [], np.int64
    )

    def build_chunk(start: int, stop: int) -> Array:
        return build_trees(columns, ptr, start, stop, drop_repeats, checked_root_keys, trees)

    repair_counts = np.sum(map_chunks(build_chunk, ptr), axis=0)
    repairs = dict(zip(TREE_REPAIR_NAMES, repair_counts.tolist(), strict=True))
    if not has_parents:
        repairs["missing_parent"] = 0
    if trees.lengths.sum() < row_count:
        valid_indices = concatenate_ranges(ptr[:-1], trees.lengths)
        trees = trees._replace(
            row_indices=trees.row_indices[valid_indices], parent=trees.parent[valid_indices]
        )
        ptr = compute_offsets(trees.lengths)

    delay = columns.time[trees.row_indices]
    published = delay[ptr[:-1]]
    delay -= np.repeat(published, trees.lengths)
    # Rounding to microseconds keeps floating-point error from moving an event out of a window.
    delay.round(6, out=delay)
    is_provided = {
        "parents": has_parents,
        "users": user is not None and (user != NO_ID).any(),
        "followers": followers is not None and not np.isnan(followers).all(),
        "event_columns": attributes is not None,
    }
    return Cascades(
        ids=ids,
        published=published,
        first_row=first_row,
        has_root=trees.has_root,
        ptr=ptr,
        delay=delay,
        parent=trees.parent,
        user=columns.user[trees.row_indices],
        followers=columns.followers[trees.row_indices],
        event_attributes=None if attributes is None else attributes[trees.row_indices],
        provides=tuple(name for name in is_provided if is_provided[name]),
        items=np.empty((cascade_count, 0)),
        text=np.full(cascade_count, ""),
        vectors=np.empty((cascade_count, 0)),
        popularity=np.full(cascade_count, np.nan),
        channel=np.full(cascade_count, ""),
        split_index=np.full(cascade_count, -1, np.int8),
        stimulus=np.empty((cascade_count, 0, 2)),
        repairs=repairs,
    )


def _as_read_only(column: Array, dtype: type) -> Array:
    """Return a contiguous, read-only view, because Numba recompiles for each type of array."""
    view: Array = np.ascontiguousarray(column, dtype).view()
    view.flags.writeable = False
    return view
