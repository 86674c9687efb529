"""Structural features of the observed cascade tree."""

import numpy as np

from cascnet.data.arrays import Array, map_chunks
from cascnet.data.events import Events
from cascnet.tasks.observed import Observed
from cascnet.utils.jit import compile_jit

# The output columns of `_fill_tree_statistics`, in order.
_STATISTIC_NAMES = (
    "depth",
    "mean_depth",
    "breadth",
    "root_degree",
    "largest_other_degree",
    "degree_deviation",
    "leaves",
    "structural_virality",
    "late_indirect_share",
)


def is_available(cascades: Events, window: float) -> bool:
    """Return whether `cascades` have parents and `window` is above 0."""
    return window > 0 and "parents" in cascades.provides


def compute_features(observed: Observed) -> dict[str, Array]:
    """Compute the structural features, each `[cascade_count]`.

    The degree of an event is its number of children. Structural virality is the mean distance
    between two events. `late_indirect_share` is the fraction of the events in the second half of
    the window whose parent is not the root.
    """
    statistics = np.empty((len(observed), len(_STATISTIC_NAMES)))

    def fill_chunk(start: int, stop: int) -> None:
        _fill_tree_statistics(
            observed.parent, observed.delay, observed.ptr, observed.window, statistics, start, stop
        )

    map_chunks(fill_chunk, observed.ptr)
    features = dict(zip(_STATISTIC_NAMES, statistics.T, strict=True))
    event_counts = observed.size
    edge_counts = event_counts - 1
    internal_node_counts = event_counts - features["leaves"]
    return features | {
        "root_share": features["root_degree"] / np.maximum(edge_counts, 1),
        "leaf_share": features["leaves"] / event_counts,
        "branching": edge_counts / np.maximum(internal_node_counts, 1),
        "density": np.where(event_counts > 1, 1 / event_counts, 0.0),
    }


@compile_jit
def _fill_tree_statistics(
    parents: Array, delays: Array, ptr: Array, windows: Array, output: Array, start: int, stop: int
) -> None:
    """Write the `_STATISTIC_NAMES` of the cascades in `range(start, stop)` to `output`."""
    for cascade in range(start, stop):
        offset = ptr[cascade]
        event_count = ptr[cascade + 1] - offset
        local_parents = parents[offset : offset + event_count]
        # A single allocation per cascade is faster than four.
        workspace = np.zeros((4, event_count), np.int64)
        depths = workspace[0]
        level_sizes = workspace[1]
        child_counts = workspace[2]
        descendant_counts = workspace[3]

        level_sizes[0] = 1
        late_count = 0
        late_indirect_count = 0
        for event in range(1, event_count):
            parent = local_parents[event]
            depths[event] = depths[parent] + 1
            level_sizes[depths[event]] += 1
            child_counts[parent] += 1
            if 2 * delays[offset + event] >= windows[cascade]:
                late_count += 1
                if parent > 0:
                    late_indirect_count += 1

        total_distance = 0.0
        leaf_count = 1 if event_count == 1 else 0
        max_non_root_degree = 0
        for event in range(event_count - 1, 0, -1):
            subtree_size = descendant_counts[event] + 1
            descendant_counts[local_parents[event]] += subtree_size
            # The edge to the parent lies on every path from inside the subtree to outside it.
            total_distance += subtree_size * (event_count - subtree_size)
            max_non_root_degree = max(max_non_root_degree, child_counts[event])
            if child_counts[event] == 0:
                leaf_count += 1

        output[cascade, 0] = depths.max()
        output[cascade, 1] = depths.mean()
        output[cascade, 2] = level_sizes.max()
        output[cascade, 3] = child_counts[0]
        output[cascade, 4] = max_non_root_degree
        output[cascade, 5] = child_counts.std()
        output[cascade, 6] = leaf_count
        output[cascade, 7] = 2 * total_distance / max(event_count * (event_count - 1), 1)
        output[cascade, 8] = late_indirect_count / max(late_count, 1)
