"""Extraction of the subgraph of the follower graph that each cascade can reach."""

from typing import Any, NamedTuple

import numpy as np

from cascnet.data.arrays import Array, Ragged
from cascnet.data.user_graph import UserGraph
from cascnet.utils.jit import compile_jit

EDGE_BUDGET_PER_USER = 5


class Subgraphs(NamedTuple):
    """The disjoint union of the subgraphs of several cascades. `Batch` converts it to tensors.

    Attributes:
        user_indices: The user of each node, `[node_count]`.
        cascade_indices: The cascade of each node, `[node_count]`.
        adopter_mask: Whether each node is an observed adopter, `[node_count]`.
        edge_index: Edges from followee to follower, `[2, edge_count]`, sorted by the followee's
            distance from the adopters.
        cumulative_edge_counts: Entry k is the number of edges whose followee is at most k hops
            from the adopters.
    """

    user_indices: Any
    cascade_indices: Any
    adopter_mask: Any
    edge_index: Any
    cumulative_edge_counts: list[int]


class _Nodes(NamedTuple):
    """The nodes of `Subgraphs`. Cascade `c` has the nodes `ptr[c]:ptr[c + 1]`."""

    user_indices: Array
    cascade_indices: Array
    hop_distances: Array
    ptr: Array


def extract_subgraphs(
    graph: UserGraph, adopters: Ragged, hop_count: int, max_users: int
) -> Subgraphs:
    """Extract each cascade's adopters and the nearest `max_users` others within `hop_count` hops.

    Once the visited users have `EDGE_BUDGET_PER_USER * max_users` outgoing edges, the outgoing
    edges of further non-adopters are omitted. This bounds the cost on dense graphs.
    """
    nodes = _collect_nodes(
        graph.ptr, graph.followers, adopters.values, adopters.ptr, hop_count, max_users
    )
    edge_index, cumulative_edge_counts = _collect_edges(
        graph.ptr, graph.followers, nodes, hop_count
    )
    return Subgraphs(
        user_indices=nodes.user_indices,
        cascade_indices=nodes.cascade_indices,
        adopter_mask=nodes.hop_distances == 0,
        edge_index=edge_index,
        cumulative_edge_counts=cumulative_edge_counts.tolist(),
    )


@compile_jit
def _collect_nodes(
    follower_ptr: Array,
    followers: Array,
    adopters: Array,
    adopter_ptr: Array,
    hop_count: int,
    max_users: int,
) -> _Nodes:
    """Search breadth-first from the adopters of each cascade. The output is also the queue."""
    cascade_count = len(adopter_ptr) - 1
    user_count = len(follower_ptr) - 1
    capacity = len(adopters) + cascade_count * min(max_users, user_count)
    users = np.empty(capacity, np.int64)
    cascade_indices = np.empty(capacity, np.int64)
    distances = np.empty(capacity, np.int64)
    node_ptr = np.zeros(cascade_count + 1, np.int64)
    visited_in_cascade = np.full(user_count, -1, np.int32)
    tail = 0
    for cascade in range(cascade_count):
        for adopter in adopters[adopter_ptr[cascade] : adopter_ptr[cascade + 1]]:
            if adopter >= 0:
                users[tail] = adopter
                distances[tail] = 0
                visited_in_cascade[adopter] = cascade
                tail += 1

        head = node_ptr[cascade]
        max_tail = tail + max_users
        edge_count = 0
        while head < tail:
            distance_limit = hop_count if edge_count < EDGE_BUDGET_PER_USER * max_users else 1
            if distances[head] >= distance_limit:
                break
            user = users[head]
            edge_count += follower_ptr[user + 1] - follower_ptr[user]
            for follower in followers[follower_ptr[user] : follower_ptr[user + 1]]:
                if visited_in_cascade[follower] != cascade and tail < max_tail:
                    users[tail] = follower
                    distances[tail] = distances[head] + 1
                    visited_in_cascade[follower] = cascade
                    tail += 1
            head += 1

        distances[head:tail] = hop_count  # This omits the outgoing edges of unexpanded nodes.
        cascade_indices[node_ptr[cascade] : tail] = cascade
        node_ptr[cascade + 1] = tail
    return _Nodes(users[:tail], cascade_indices[:tail], distances[:tail], node_ptr)


@compile_jit
def _collect_edges(
    follower_ptr: Array, followers: Array, nodes: _Nodes, hop_count: int
) -> tuple[Array, Array]:
    """Return `edge_index` and `cumulative_edge_counts` of the subgraphs that `nodes` induce.

    This is a counting sort by distance: the first pass counts edges, and the second writes them.
    """
    users, _, distances, node_ptr = nodes
    user_to_node = np.full(len(follower_ptr) - 1, -1)
    edge_index = np.empty((2, 0), np.int64)
    cursors = np.zeros(hop_count, np.int64)
    for is_writing in (False, True):
        for cascade in range(len(node_ptr) - 1):
            start = node_ptr[cascade]
            stop = node_ptr[cascade + 1]
            user_to_node[users[start:stop]] = np.arange(start, stop)
            for node in range(start, stop):
                distance = distances[node]
                if distance >= hop_count:
                    continue
                user = users[node]
                for follower in followers[follower_ptr[user] : follower_ptr[user + 1]]:
                    if user_to_node[follower] < 0:
                        continue
                    if is_writing:
                        edge_index[0, cursors[distance]] = node
                        edge_index[1, cursors[distance]] = user_to_node[follower]
                    cursors[distance] += 1
            user_to_node[users[start:stop]] = -1
        if not is_writing:
            edge_index = np.empty((2, cursors.sum()), np.int64)
            cursors = np.cumsum(cursors) - cursors
    return edge_index, cursors
