"""Persuasiveness and receptiveness as the leading singular vectors of a cascade's matrix."""

from typing import NamedTuple

import numpy as np

from cascnet.data.arrays import Array
from cascnet.utils.jit import compile_jit

POWER_ITERATION_COUNT = 60

# The row indices of an array of traits.
PERSUASIVENESS = 0
RECEPTIVENESS = 1


class Decomposition(NamedTuple):
    """The rank-1 factorization of each connected block of a cascade's matrix.

    Attributes:
        adopters: User indices in order of adoption, `[adopter_count]`.
        traits: Persuasiveness and receptiveness, `[2, adopter_count]`. A trait is 0 if the
            matrix does not determine it.
        leading_energy: The square of the largest singular value.
        blockwise_energy: The sum over blocks of the square of their largest singular value.
        total_energy: The squared Frobenius norm of the matrix.
    """

    adopters: Array
    traits: Array
    leading_energy: float
    blockwise_energy: float
    total_energy: float


@compile_jit
def decompose_cascade(
    follower_ptr: Array, followers: Array, adopters: Array, weights: Array, index_buffer: Array
) -> Decomposition:
    """Factorize the matrix of one cascade by power iteration.

    Entry (i, j) is `weights[j]` if adopter j follows adopter i and adopted later. Each connected
    block is factorized separately, because on a tree the leading singular pair of the full matrix
    is zero at all but one node.

    Args:
        follower_ptr, followers: The follower graph in CSR format.
        adopters: User indices in order of adoption, `[adopter_count]`.
        weights: The weight of each adopter's adoption time, `[adopter_count]`.
        index_buffer: A work array, `[user_count]`, which is -1 on entry and on return.
    """
    adopter_count = len(adopters)
    index_buffer[adopters] = np.arange(adopter_count)
    edges = [
        (sender, index_buffer[user])
        for sender in range(adopter_count)
        for user in followers[follower_ptr[adopters[sender]] : follower_ptr[adopters[sender] + 1]]
        if index_buffer[user] > sender
    ]
    index_buffer[adopters] = -1

    # The bipartite graph has a node for each row (sender), then one for each column (receiver).
    node_count = 2 * adopter_count
    parents = np.arange(node_count)
    for sender, receiver in edges:
        parents[_find_root(parents, adopter_count + receiver)] = _find_root(parents, sender)
    block_indices = np.array([_find_root(parents, node) for node in range(node_count)])

    vectors = np.ones(node_count)
    squared_norms = np.zeros(node_count)  # Per block, they converge to the squared singular value.
    for step in range(2 * POWER_ITERATION_COUNT):
        updates_receivers = step % 2 == 1
        start = adopter_count if updates_receivers else 0
        stop = start + adopter_count
        vectors[start:stop] = 0
        squared_norms[:] = 0
        for sender, receiver in edges:
            if updates_receivers:
                vectors[adopter_count + receiver] += weights[receiver] * vectors[sender]
            else:
                vectors[sender] += weights[receiver] * vectors[adopter_count + receiver]
        for node in range(start, stop):
            squared_norms[block_indices[node]] += vectors[node] ** 2
        for node in range(start, stop):
            vectors[node] /= np.sqrt(squared_norms[block_indices[node]]) or 1

    # Each of the two vectors is scaled by the square root of the singular value.
    traits = (vectors * squared_norms[block_indices] ** 0.25).reshape(2, adopter_count)
    leading_energy = squared_norms.max() if adopter_count else 0.0
    total_energy = sum([weights[receiver] ** 2 for _, receiver in edges])
    return Decomposition(adopters, traits, leading_energy, squared_norms.sum(), total_energy)


@compile_jit
def _find_root(parents: Array, node: int) -> int:
    """Return the root of `node` in the union-find forest `parents`, halving the path to it."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
