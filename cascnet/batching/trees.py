"""Prefix trees with one node per distinct path of tokens, so that a GRU evaluates it once."""

from dataclasses import dataclass
from typing import Any, NamedTuple, override

import numpy as np
import torch
from torch import Tensor

from cascnet.batching.collator import Collator, Dimension
from cascnet.batching.store import Features, TensorStore
from cascnet.data.arrays import Array, Ragged, compute_offsets, map_chunks
from cascnet.data.ids import update_hash
from cascnet.utils.jit import compile_jit

_NODE_FIELDS = ("token", "parent", "depth")
# The columns of the node matrices in the compiled functions.
_TOKEN, _PARENT, _DEPTH = range(3)


class MergedPaths(NamedTuple):
    """The distinct paths of each cascade, in order of depth. Indices are local to the cascade.

    Attributes:
        token: The last token of each node's path, `[node_count]`.
        parent: The index of each node's parent, or -1 for a root, `[node_count]`.
        depth: The depth of each node, which is 0 for a root, `[node_count]`.
        node_ptr: Offsets of the cascades' nodes, `[cascade_count + 1]`.
        item_node: For each item (an event, or a step of a walk), the node of the path that ends
            at it, `[item_count]`.
        item_ptr: Offsets of the cascades' items, `[cascade_count + 1]`.
    """

    token: Array
    parent: Array
    depth: Array
    node_ptr: Array
    item_node: Array
    item_ptr: Array

    def to_features(self, name: str) -> Features:
        """Return the features from which a `TreeCollator` builds the batch field `name`."""
        features = {f"{name}.item_node": Ragged(self.item_node, self.item_ptr)}
        for field in _NODE_FIELDS:
            features[f"{name}.{field}"] = Ragged(getattr(self, field), self.node_ptr)
        return features


class Levels(NamedTuple):
    """A permutation that groups rows by depth, for a recurrence that takes one step per level.

    Attributes:
        order: The permutation, `[row_count]`.
        inverse: The inverse of `order`, `[row_count]`.
        parent: The index of each permuted row's parent within the previous level, `[row_count]`.
        sizes: The row count of each level.
    """

    order: Tensor
    inverse: Tensor
    parent: Tensor
    sizes: list[int]

    @classmethod
    def from_order(
        cls, order: Array, parent: Array, sizes: Array, device: torch.device
    ) -> "Levels":
        """Create the levels on `device` from host arrays, computing the inverse of `order`."""
        return cls(
            torch.from_numpy(order).to(device),
            torch.from_numpy(_invert_permutation(order)).to(device),
            torch.from_numpy(parent).to(device),
            sizes.tolist(),
        )


@dataclass(frozen=True, eq=False)
class Trees:
    """The nodes of a batch. Padding nodes follow `ptr[-1]`, and no item refers to them.

    Attributes:
        token: The last token of each node's path, `[node_count]`.
        parent: Index of each node's parent within its cascade, or -1, `[node_count]`.
        depth: The depth of each node, which is 0 for a root, `[node_count]`.
        cascade: Index of each node's cascade, `[node_count]`.
        ptr: Offsets of the cascades' nodes, `[batch_size + 1]`.
        item_node: Index of each item's node within the batch, `[item_count]`.
        item_mask: False for padding items, `[item_count]`.
    """

    token: Any
    parent: Any
    depth: Any
    cascade: Any
    ptr: Any
    item_node: Any
    item_mask: Any

    def compute_levels(self) -> Levels:
        """Group the nodes by depth. On a GPU, this synchronizes with the device."""
        parent = self.parent.cpu().numpy()
        depth = self.depth.cpu().numpy()
        cascade = self.cascade.cpu().numpy()
        ptr = self.ptr.cpu().numpy()
        level_sizes = np.bincount(depth)
        rank = _rank_depths(depth)
        order = _invert_permutation(rank)
        parent_nodes = (ptr[cascade] + parent.clip(min=0))[order]
        index_in_level = rank[parent_nodes] - compute_offsets(level_sizes)[depth[parent_nodes]]
        return Levels.from_order(order, index_in_level, level_sizes, self.ptr.device)

    def merge_cascades(self) -> "Trees":
        """Merge the equal paths of different cascades in a batch on the CPU.

        The result has one cascade, whose items are the nodes of this batch.
        """
        parent = torch.where(self.parent < 0, -1, self.ptr[self.cascade] + self.parent)
        paths = merge_paths(parent.numpy(), self.token.numpy(), np.array([0, len(parent)]))
        return Trees(
            token=torch.from_numpy(paths.token),
            parent=torch.from_numpy(paths.parent),
            depth=torch.from_numpy(paths.depth),
            cascade=torch.zeros(len(paths.token), dtype=torch.int64),
            ptr=torch.from_numpy(paths.node_ptr),
            item_node=torch.from_numpy(paths.item_node),
            item_mask=torch.ones(len(parent), dtype=torch.bool),
        )

    def sum_states(self, states: Tensor, item_weights: Tensor) -> Tensor:
        """Compute the weighted sum of the states of each cascade's items.

        Args:
            states: The state of each node, `[node_count, hidden_size]`.
            item_weights: The weight of each item, `[item_count]`.

        Returns:
            `[batch_size, hidden_size]`, in float32.
        """
        node_weights = item_weights.new_zeros(len(states))
        node_weights = node_weights.index_add(0, self.item_node, item_weights * self.item_mask)
        weighted_states = states * node_weights[:, None]
        sums = weighted_states.new_zeros(len(self.ptr) - 1, states.shape[1])
        return sums.index_add(0, self.cascade, weighted_states)


class TreeCollator(Collator):
    """A collator for `Trees` over a common set of items, and for the features of those items.

    A batch also has the field `item_cascade`, the index of each item's cascade.

    Args:
        tree_names: The names that were passed to `MergedPaths.to_features`.
        item_names: The ragged features that have one row per item.
    """

    def __init__(self, tree_names: tuple[str, ...], item_names: tuple[str, ...]) -> None:
        self.tree_names = tree_names
        self.item_names = item_names

    @override
    def list_dimensions(self, store: TensorStore) -> list[Dimension]:
        names = [self.item_names[0], *(f"{name}.token" for name in self.tree_names)]
        return [Dimension(store.lengths[name]) for name in names]

    @override
    def gather_ragged(
        self, store: TensorStore, cascade_indices: Tensor, shape: tuple[int, ...]
    ) -> dict[str, Any]:
        item_count, *node_counts = shape
        items = store.select_segments(self.item_names[0], cascade_indices, item_count)
        fields: dict[str, Any] = {name: store.gather_rows(name, items) for name in self.item_names}
        for name, node_count in zip(self.tree_names, node_counts, strict=True):
            nodes = store.select_segments(f"{name}.token", cascade_indices, node_count)
            local_node = store.gather_rows(f"{name}.item_node", items)
            fields[name] = Trees(
                **{field: store.gather_rows(f"{name}.{field}", nodes) for field in _NODE_FIELDS},
                cascade=nodes.cascade,
                ptr=nodes.ptr,
                item_node=nodes.ptr.index_select(0, items.cascade) + local_node,
                item_mask=items.mask,
            )
        return fields | {"item_cascade": items.cascade}


def _invert_permutation(permutation: Array) -> Array:
    inverse = np.empty(len(permutation), np.int64)
    inverse[permutation] = np.arange(len(permutation))
    return inverse


def merge_paths(parent: Array, token: Array, ptr: Array) -> MergedPaths:
    """Merge the items of each cascade whose paths from the root have the same tokens.

    Args:
        parent: The index of each item's parent within its cascade, or -1, `[item_count]`. Either
            every parent precedes its children, or every parent follows them.
        token: The input of the recurrence at each item, `[item_count]`.
        ptr: Offsets of the cascades' items, `[cascade_count + 1]`.
    """
    parent = parent.astype(np.int32, copy=False)
    token = token.astype(np.int32, copy=False)
    item_node = np.empty(len(parent), np.int32)

    def merge_chunk(start: int, stop: int) -> tuple[Array, Array]:
        return _merge_cascades(parent, token, ptr[start : stop + 1], item_node)

    node_chunks, count_chunks = zip(*map_chunks(merge_chunk, ptr), strict=True)
    node_columns = np.concatenate(node_chunks).T.copy()
    return MergedPaths(
        token=node_columns[_TOKEN].astype(np.int64),
        parent=node_columns[_PARENT],
        depth=node_columns[_DEPTH],
        node_ptr=compute_offsets(np.concatenate(count_chunks)),
        item_node=item_node,
        item_ptr=ptr,
    )


@compile_jit
def _merge_cascades(
    parent: Array, token: Array, ptr: Array, item_node: Array
) -> tuple[Array, Array]:
    """Fill `item_node`, and return the nodes, `[node_count, 3]`, and each cascade's count."""
    nodes = np.empty((ptr[-1] - ptr[0], 3), np.int32)
    node_counts = np.empty(len(ptr) - 1, np.int64)
    node_start = 0
    for cascade in range(len(ptr) - 1):
        items = slice(ptr[cascade], ptr[cascade + 1])
        unsorted_nodes = _find_distinct_paths(parent[items], token[items], item_node[items])
        rank = _rank_depths(unsorted_nodes[:, _DEPTH])
        for node in range(len(rank)):
            row = node_start + rank[node]
            parent_node = unsorted_nodes[node, _PARENT]
            nodes[row, _TOKEN] = unsorted_nodes[node, _TOKEN]
            nodes[row, _PARENT] = rank[parent_node] if parent_node >= 0 else -1
            nodes[row, _DEPTH] = unsorted_nodes[node, _DEPTH]
        for item in range(ptr[cascade], ptr[cascade + 1]):
            item_node[item] = rank[item_node[item]]
        node_counts[cascade] = len(rank)
        node_start += len(rank)
    return nodes[:node_start].copy(), node_counts


@compile_jit
def _rank_depths(depths: Array) -> Array:
    """Return each node's position after a stable counting sort by depth."""
    next_rank = np.zeros(len(depths) + 1, np.int32)
    for depth in depths:
        next_rank[depth + 1] += 1
    for depth in range(len(depths)):
        next_rank[depth + 1] += next_rank[depth]
    rank = np.empty(len(depths), np.int32)
    for node, depth in enumerate(depths):
        rank[node] = next_rank[depth]
        next_rank[depth] += 1
    return rank


@compile_jit
def _find_distinct_paths(parent: Array, token: Array, item_node: Array) -> Array:
    """Fill one cascade's `item_node`, and return its nodes, `[node_count, 3]`.

    A node is a distinct pair of parent node and token, found by open addressing.
    """
    item_count = len(parent)
    slot_count = 4
    while slot_count < 2 * item_count:
        slot_count *= 2
    slots = np.full(slot_count, -1, np.int32)
    nodes = np.empty((item_count, 3), np.int32)
    node_count = 0
    is_reversed = False
    for item in range(item_count):
        is_reversed |= parent[item] > item
    for position in range(item_count):
        item = item_count - 1 - position if is_reversed else position
        parent_node = item_node[parent[item]] if parent[item] >= 0 else -1
        slot = update_hash(parent_node << 32, token[item]) & (slot_count - 1)
        while slots[slot] >= 0 and (
            nodes[slots[slot], _TOKEN] != token[item] or nodes[slots[slot], _PARENT] != parent_node
        ):
            slot = (slot + 1) & (slot_count - 1)
        if slots[slot] < 0:
            slots[slot] = node_count
            nodes[node_count, _TOKEN] = token[item]
            nodes[node_count, _PARENT] = parent_node
            nodes[node_count, _DEPTH] = nodes[parent_node, _DEPTH] + 1 if parent_node >= 0 else 0
            node_count += 1
        item_node[item] = slots[slot]
    return nodes[:node_count]
