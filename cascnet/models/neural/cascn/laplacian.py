"""CasCN's scaled Laplacian, in the sparse form that it has on a tree.

The scaled Laplacian S = 2 L / lambda_max - I is the sum of a matrix on the tree's edges and a
matrix of rank 1. It is stored as five coefficients per event v:

    S[v, v] = diagonal[v]
    S[parent(v), v] = down[v]
    S[v, parent(v)] = up[v]
    S += outer(left, right)
"""

import numpy as np

from cascnet.data.arrays import Array
from cascnet.tasks.observed import Observed
from cascnet.utils.jit import compile_jit

# As in PageRank: the probability that the random walk follows an edge instead of teleporting.
DAMPING_FACTOR = 0.95


def compute_undirected_laplacian(observed: Observed) -> Array:
    """Compute the scaled normalized Laplacian of each tree.

    A tree is bipartite, so its lambda_max is 2.

    Returns:
        The coefficients `diagonal`, `down`, `up`, `left` and `right`, `[event_count, 5]`.
    """
    parents = observed.compute_parent_indices()
    has_parent = observed.parent >= 0
    child_counts = np.bincount(parents[has_parent], minlength=len(parents))
    degrees = np.maximum(child_counts + has_parent, 1)
    edge_values = np.where(has_parent, -((degrees * degrees[parents]) ** -0.5), 0)
    zeros = np.zeros(len(parents))
    return np.stack([zeros, edge_values, edge_values, zeros, zeros], axis=1, dtype=np.float32)


def compute_directed_laplacian(observed: Observed, exact_scale: bool) -> Array:
    """Compute the scaled form of L = phi^(1/2) (I - P) phi^(-1/2) for each tree.

    P is the transition matrix of a random walk, and phi is its stationary distribution. The walk
    follows the edges from parent to child, and a self-loop at the root. From a leaf it always
    teleports, to a uniformly random node.

    Args:
        observed: The cascades.
        exact_scale: Whether to compute lambda_max. If false, it is 2.

    Returns:
        The coefficients `diagonal`, `down`, `up`, `left` and `right`, `[event_count, 5]`.
    """
    event_count = len(observed.parent)
    is_root = observed.parent < 0
    parents = np.where(is_root, np.arange(event_count), observed.compute_parent_indices())
    out_degrees = np.bincount(parents, minlength=event_count)
    # P[u, v] is teleport_probabilities[u], plus edge_probabilities[v] if u is the parent of v.
    edge_probabilities = DAMPING_FACTOR / out_degrees[parents]
    node_counts = observed.spread(observed.lengths)
    teleport_probabilities = np.where(out_degrees > 0, 1 - DAMPING_FACTOR, 1) / node_counts

    masses = _compute_stationary_masses(parents, edge_probabilities)
    total_masses = np.add.reduceat(masses, observed.ptr[:-1])
    sqrt_phi = np.sqrt(masses / observed.spread(total_masses))
    if exact_scale:
        lambda_max = _compute_lambda_max(
            observed.ptr, parents, edge_probabilities, teleport_probabilities
        )
        scale = observed.spread(2 / lambda_max)
    else:
        scale = np.ones(event_count)

    edge_values = -scale * edge_probabilities * sqrt_phi[parents] / sqrt_phi
    # The root's incoming edge is its self-loop, which lies on the diagonal.
    diagonal = scale - 1 + np.where(is_root, edge_values, 0)
    down = np.where(is_root, 0, edge_values)
    up = np.zeros(event_count)
    left = -scale * teleport_probabilities * sqrt_phi
    right = 1 / sqrt_phi
    return np.stack([diagonal, down, up, left, right], axis=1, dtype=np.float32)


@compile_jit
def _compute_stationary_masses(parents: Array, edge_probabilities: Array) -> Array:
    """Return the stationary distribution phi of each tree, unnormalized.

    Teleportation adds the same mass to every node, so one pass from the root determines phi.
    """
    masses = np.empty(len(parents))
    for node, parent in enumerate(parents):
        if parent == node:
            masses[node] = 1 / (1 - edge_probabilities[node])
        else:
            masses[node] = 1 + edge_probabilities[node] * masses[parent]
    return masses


@compile_jit
def _compute_depths(parents: Array) -> Array:
    depths = np.zeros(len(parents), np.int64)
    for node, parent in enumerate(parents):
        if parent != node:
            depths[node] = depths[parent] + 1
    return depths


def _compute_lambda_max(
    ptr: Array, parents: Array, edge_probabilities: Array, teleport_probabilities: Array
) -> Array:
    """Return the spectral radius of I - P for each cascade, clipped to at least 1.

    Apart from the root's self-loop, P is a nilpotent matrix plus one of rank 1. Its non-zero
    eigenvalues are therefore the roots of a polynomial whose degree is the number of levels in the
    tree, regardless of the node count. They are computed from the polynomial's companion matrix.
    """
    level_counts = np.maximum.reduceat(_compute_depths(parents), ptr[:-1]) + 1
    lambda_max = np.ones(len(ptr) - 1)
    for degree in np.unique(level_counts):
        cascade_indices = np.flatnonzero(level_counts == degree)
        companions = np.tile(np.eye(degree, k=-1), (len(cascade_indices), 1, 1))
        companions[:, 0] = _compute_polynomial_coefficients(
            ptr, cascade_indices, degree, parents, edge_probabilities, teleport_probabilities
        )
        eigenvalues = 1 - np.linalg.eigvals(companions)
        lambda_max[cascade_indices] = np.abs(eigenvalues).max(axis=1).clip(min=1)
    return lambda_max


@compile_jit
def _compute_polynomial_coefficients(
    ptr: Array,
    cascade_indices: Array,
    degree: int,
    parents: Array,
    edge_probabilities: Array,
    teleport_probabilities: Array,
) -> Array:
    """Return c such that sum(c[k] / mu^(k + 1)) = 1 for each non-zero eigenvalue mu of P.

    Write P = N + t 1', where N holds the edge probabilities and t the teleport probabilities. The
    coefficients derive from the moments 1' N^k t, which are geometric beyond the last level.

    Returns:
        `[len(cascade_indices), degree]`.
    """
    coefficients = np.empty((len(cascade_indices), degree))
    column_sums = np.ones(len(parents))  # 1' N^k
    for row, cascade in enumerate(cascade_indices):
        root = ptr[cascade]
        self_loop_probability = edge_probabilities[root]
        previous_moment = -1.0
        for power in range(degree):
            moment = 0.0
            # Children precede their parents, so that `column_sums` can be updated in place.
            for node in range(ptr[cascade + 1] - 1, root - 1, -1):
                moment += column_sums[node] * teleport_probabilities[node]
                column_sums[node] = column_sums[parents[node]] * edge_probabilities[node]
            coefficients[row, power] = moment - self_loop_probability * previous_moment
            previous_moment = moment
    return coefficients
