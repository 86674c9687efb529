"""User graphs derived from training events alone, and user embeddings from their factorization."""

from typing import TYPE_CHECKING

import numpy as np

from cascnet.data.arrays import Array, find_sorted_keys
from cascnet.data.ids import NO_ID, hash_rows
from cascnet.data.user_graph import UserGraph
from cascnet.tasks.observed import Observed
from cascnet.utils.cache import load_or_compute

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NEGATIVE_SAMPLING_POWER = 0.75
# Singular values up to this fraction of the largest are treated as zero.
_SINGULAR_VALUE_TOLERANCE = 1e-4
# Embeddings up to this norm are treated as zero.
_NORM_TOLERANCE = 1e-4


def get_parent_users(observed: Observed) -> Array:
    """Return the user key of each event's parent, `[event_count]`.

    The key is `NO_ID` for a root, if either user is missing, or if both users are the same.
    """
    parent_users = observed.user[observed.compute_parent_indices()]
    has_edge = (observed.parent >= 0) & (observed.user != NO_ID) & (observed.user != parent_users)
    return np.where(has_edge, parent_users, NO_ID)


def compute_edge_keys(observed: Observed) -> Array:
    """Hash the (parent user, user) pair of each event, `[event_count]`.

    The key is `NO_ID` wherever `get_parent_users` returns `NO_ID`.
    """
    parent_users = get_parent_users(observed)
    keys = hash_rows(np.stack([parent_users, observed.user], axis=1))
    return np.where(parent_users == NO_ID, NO_ID, keys)


def derive_user_graph(train: Observed) -> UserGraph:
    """Build the graph of all training users, with one edge per (parent user, user) pair."""
    return UserGraph.from_edges(
        get_parent_users(train), train.user, "derived", extra_users=train.user
    )


def build_adoption_graph(train: Observed) -> UserGraph:
    """Build the user graph of the adoption models, which contains every training user.

    The edges are those of `train.graph` if the data provides one. Otherwise they are derived from
    the events' parents. Without parents, each user is assumed to follow the preceding user.
    """
    provided_graph = train.graph
    if provided_graph:
        followees = np.repeat(provided_graph.users, np.diff(provided_graph.ptr))
        followers = provided_graph.users[provided_graph.followers]
        all_users = np.append(provided_graph.users, train.user)
        return UserGraph.from_edges(followees, followers, "given", all_users[all_users != NO_ID])

    if "parents" in train.provides:
        followees = get_parent_users(train)
    else:
        followees = np.where(train.parent < 0, NO_ID, np.roll(train.user, 1))
    return UserGraph.from_edges(followees, train.user, "derived", train.user[train.user != NO_ID])


def compute_proximity_matrix(graph: UserGraph) -> "csr_array":
    """Compute the sparse proximity matrix of CasFlow, `[user_count, user_count]`.

    The entry of each undirected edge is ln(transition probability / noise probability).
    """
    matrix = (graph.adjacency + graph.adjacency.T).astype(float).tocsr()
    degrees = np.diff(matrix.indptr)
    transition_probabilities = 1 / np.repeat(degrees, degrees)
    column_sums = np.bincount(matrix.indices, transition_probabilities, minlength=len(degrees))
    noise_weights = column_sums**NEGATIVE_SAMPLING_POWER
    matrix.data = np.log(
        transition_probabilities * noise_weights.sum() / noise_weights[matrix.indices]
    )
    return matrix


def compute_svd_embeddings(graph: UserGraph, users: Array, embedding_size: int) -> Array:
    """Embed `users` by a truncated SVD of their rows of the proximity matrix.

    The result is cached on disk.

    Args:
        graph: The user graph.
        users: The keys of the users to embed, `[user_count]`.
        embedding_size: The number of SVD components.

    Returns:
        Unit vectors, `[user_count, embedding_size]`, in float32. The vector of a user with no
        weight in the leading components is zero.
    """
    key = ("user factors", graph.fingerprint, users, embedding_size)
    return load_or_compute(
        key, lambda: {"vectors": _factorize_proximity(graph, users, embedding_size)}
    )["vectors"]


def _factorize_proximity(graph: UserGraph, users: Array, embedding_size: int) -> Array:
    from sklearn.utils.extmath import randomized_svd

    embeddings = np.zeros((len(users), embedding_size), np.float32)
    proximity = compute_proximity_matrix(graph)[find_sorted_keys(graph.users, users)]
    if not proximity.count_nonzero():
        return embeddings

    proximity = proximity[:, np.unique(proximity.indices)].astype(np.float32)
    left_vectors, singular_values, _ = randomized_svd(
        proximity, embedding_size, n_iter=5, random_state=0
    )
    is_significant = singular_values > _SINGULAR_VALUE_TOLERANCE * singular_values[0]
    factors = left_vectors * np.where(is_significant, np.sqrt(singular_values), 0)
    # Normalizing a near-zero vector would amplify rounding error, so it is set to zero.
    norms = np.linalg.norm(factors, axis=1, keepdims=True)
    divisors = np.where(norms > _NORM_TOLERANCE, norms, np.inf)
    embeddings[:, : len(singular_values)] = factors / divisors
    return embeddings
