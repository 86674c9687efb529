"""CasCN's snapshots, on the distinct nodes of each tree.

Snapshot `t` of a cascade holds its events up to the `t`-th. Leaves with the same parent have equal
inputs and equal rows in the Laplacian, so their states are equal in every snapshot. They are
therefore merged into one node, whose multiplicity is their count.
"""

from typing import Any, NamedTuple, override

import numpy as np
import torch
from torch import Tensor

from cascnet.batching.collator import Collator, Dimension
from cascnet.batching.store import Features, TensorStore
from cascnet.data.arrays import Array, Ragged, compute_offsets
from cascnet.tasks.observed import Observed

_COEFFICIENTS = "snapshots.coefficients"
_NODE_PARENT = "snapshots.node_parent"
_EVENT_PARENT = "snapshots.event_parent"


class Snapshots(NamedTuple):
    """The distinct nodes of a batch. Padding nodes have zeros in `laplacian` and `multiplicity`.

    Attributes:
        laplacian: The scaled Laplacian of each full tree, with the columns of merged leaves
            summed, `[batch_size, node_count, node_count]`.
        multiplicity: The number of events that each node represents, `[batch_size, node_count]`.
        event_parent: The node of each event's parent, `[batch_size, step_count]`. The root is its
            own parent.
        event_mask: False for padding events, `[batch_size, step_count]`.
        node_counts: The number of nodes without padding, `[batch_size]`.
        step_counts: The number of snapshots without padding, `[batch_size]`.
        state_count: An upper bound on the sum of `node_counts * step_counts`.
    """

    laplacian: Tensor
    multiplicity: Tensor
    event_parent: Tensor
    event_mask: Tensor
    node_counts: Tensor
    step_counts: Tensor
    state_count: int

    def sum_states(self, states: Tensor, event_weights: Tensor) -> Tensor:
        """Sum the states of each cascade's snapshots.

        Args:
            states: The state of each snapshot, `[batch_size, step_count, hidden_size]`.
            event_weights: The weight of each snapshot, `[batch_size, step_count]`.

        Returns:
            `[batch_size, hidden_size]`, in float32.
        """
        return (states * (event_weights * self.event_mask)[..., None]).sum(1)


def merge_sibling_leaves(observed: Observed, laplacian: Array) -> Features:
    """Return the features from which a `SnapshotCollator` builds `Snapshots`.

    Args:
        observed: The cascades.
        laplacian: The coefficients that the `laplacian` module describes, `[event_count, 5]`.
    """
    event_count = len(observed.parent)
    event_indices = np.arange(event_count)
    parents = np.where(observed.parent < 0, event_indices, observed.compute_parent_indices())

    # The last leaf of each parent represents its sibling leaves. Other events represent themselves.
    leaves = np.flatnonzero(np.bincount(parents, minlength=event_count) == 0)
    last_leaves = np.zeros_like(event_indices)
    np.maximum.at(last_leaves, parents[leaves], leaves)
    representatives = event_indices.copy()
    representatives[leaves] = last_leaves[parents[leaves]]

    is_node = representatives == event_indices
    node_offsets = compute_offsets(is_node)
    node_ptr = node_offsets[observed.ptr]
    event_parent = node_offsets[parents] - observed.spread(node_ptr[:-1])
    multiplicity = np.bincount(representatives, minlength=event_count)[is_node]

    diagonal, down, up, left, right = laplacian[is_node].T
    coefficients = [diagonal, down * multiplicity, up, left, right * multiplicity, multiplicity]
    return {
        _COEFFICIENTS: Ragged(np.stack(coefficients, axis=1, dtype=np.float32), node_ptr),
        _NODE_PARENT: Ragged(event_parent[is_node], node_ptr),
        _EVENT_PARENT: observed.ragged(event_parent),
    }


class SnapshotCollator(Collator):
    """Gathers `snapshots`, and the event feature `time_bin` as `[batch_size, step_count]`."""

    @override
    def list_dimensions(self, store: TensorStore) -> list[Dimension]:
        node_counts = store.lengths[_NODE_PARENT]
        step_counts = store.lengths[_EVENT_PARENT]
        return [
            Dimension(node_counts, is_maximum=True),
            Dimension(step_counts, is_maximum=True),
            Dimension(node_counts * step_counts),
        ]

    @override
    def gather_ragged(
        self, store: TensorStore, cascade_indices: Tensor, shape: tuple[int, ...]
    ) -> dict[str, Any]:
        node_count, step_count, state_count = shape
        nodes = store.select_grid(_NODE_PARENT, cascade_indices, node_count)
        events = store.select_grid(_EVENT_PARENT, cascade_indices, step_count)
        coefficients = store.gather_rows(_COEFFICIENTS, nodes) * nodes.mask[..., None]
        diagonal, down, up, left, right, multiplicity = coefficients.unbind(2)

        # `adjacency[cascade, u, v]` is true if node u is the parent of node v.
        node_indices = torch.arange(node_count, device=store.device)
        adjacency = node_indices[:, None] == store.gather_rows(_NODE_PARENT, nodes)[:, None]
        laplacian = left[:, :, None] * right[:, None]
        laplacian.addcmul_(adjacency, down[:, None])
        laplacian.addcmul_(adjacency.mT, up[:, :, None])
        laplacian.diagonal(dim1=1, dim2=2).add_(diagonal)

        snapshots = Snapshots(
            laplacian=laplacian,
            multiplicity=multiplicity.contiguous(),
            event_parent=store.gather_rows(_EVENT_PARENT, events),
            event_mask=events.mask,
            node_counts=nodes.lengths,
            step_counts=events.lengths,
            state_count=state_count,
        )
        return {"snapshots": snapshots, "time_bin": store.gather_rows("time_bin", events)}
