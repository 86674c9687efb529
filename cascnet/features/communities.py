"""Community detection by the Louvain method (Blondel, Guillaume, Lambiotte and Lefebvre 2008)."""

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.user_graph import UserGraph
from cascnet.utils.jit import compile_jit

MAX_PASSES_PER_LEVEL = 10
# A smaller improvement is treated as rounding error.
_GAIN_TOLERANCE = 1e-12


def detect_communities(graph: UserGraph) -> Array:
    """Partition the users of `graph` into communities, ignoring edge directions.

    Returns:
        The community label of each user, `[user_count]`. Labels are numbered from 0 in order of
        decreasing community size.
    """
    from scipy.sparse import csr_array

    adjacency = (graph.adjacency + graph.adjacency.T).astype(float).tocsr()
    user_labels = np.arange(len(graph))
    rng = np.random.default_rng(0)
    while adjacency.nnz:
        node_count = adjacency.shape[0]
        visit_order = rng.permutation(node_count)
        node_labels = _move_nodes(adjacency.indptr, adjacency.indices, adjacency.data, visit_order)
        unique_labels, node_labels = np.unique(node_labels, return_inverse=True)
        if len(unique_labels) == node_count:
            break
        # Each community becomes a node of the next level.
        membership = csr_array((np.ones(node_count), (np.arange(node_count), node_labels)))
        adjacency = (membership.T @ adjacency @ membership).tocsr()
        user_labels = node_labels[user_labels]

    labels_by_size = np.argsort(-np.bincount(user_labels), kind="stable")
    size_ranks = np.argsort(labels_by_size)
    return size_ranks[user_labels]


@compile_jit
def _move_nodes(ptr: Array, neighbors: Array, weights: Array, visit_order: Array) -> Array:
    """Move each node to the adjacent community with the largest modularity gain.

    Args:
        ptr: Row offsets of the symmetric CSR adjacency matrix, `[node_count + 1]`.
        neighbors: Its column indices, `[edge_count]`.
        weights: Its values, `[edge_count]`.
        visit_order: The order in which each pass visits the nodes, `[node_count]`.

    Returns:
        The community label of each node, `[node_count]`.
    """
    node_count = len(visit_order)
    labels = np.arange(node_count)
    total_weight = weights.sum()
    degrees = np.array([weights[ptr[node] : ptr[node + 1]].sum() for node in range(node_count)])
    community_degrees = degrees.copy()
    # The weight of the edges from the current node to each community. Reset after each node.
    link_weights = np.zeros(node_count)
    for _ in range(MAX_PASSES_PER_LEVEL):
        has_moved = False
        for node in visit_order:
            degree = degrees[node]
            old_label = labels[node]
            community_degrees[old_label] -= degree
            for edge in range(ptr[node], ptr[node + 1]):
                if neighbors[edge] != node:
                    link_weights[labels[neighbors[edge]]] += weights[edge]

            best_label = old_label
            best_gain = (
                link_weights[old_label] - community_degrees[old_label] * degree / total_weight
            )
            for neighbor in neighbors[ptr[node] : ptr[node + 1]]:
                label = labels[neighbor]
                gain = link_weights[label] - community_degrees[label] * degree / total_weight
                if gain > best_gain + _GAIN_TOLERANCE:
                    best_label = label
                    best_gain = gain
                link_weights[label] = 0

            labels[node] = best_label
            community_degrees[best_label] += degree
            if best_label != old_label:
                has_moved = True
        if not has_moved:
            break
    return labels
