"""The derived user graph and its SVD embeddings."""

import networkx as nx
import numpy as np
import pytest

from cascnet import Task
from cascnet.features.user_graph import compute_svd_embeddings, derive_user_graph
from tests.helpers import read_rows

# The columns are cascade, time, user and parent user.
EVENTS = [
    (1, 0, 1, None),
    (1, 1, 2, 1),
    (1, 2, 3, 2),
    (1, 3, 3, 3),  # A self-loop.
    (1, 9999, 7, 1),  # After the observation window.
    (2, 0, 2, None),
    (2, 1, 1, 2),
    (2, 2, 4, 2),
    (2, 3, 5, 4),
    (3, 0, 6, None),  # An isolated user.
]


@pytest.fixture
def graph():
    return derive_user_graph(Task().cut(read_rows("cascade time user parent_user", *EVENTS)))


def test_derived_graph_contains_only_observed_edges(graph):
    sources, targets = graph.adjacency.nonzero()
    edges = set(zip(graph.users[sources], graph.users[targets], strict=True))
    assert edges == {(1, 2), (2, 3), (2, 1), (2, 4), (4, 5)}
    assert graph.get_out_degrees(np.array([2, 6])).tolist() == [3, 0]


def test_embeddings_match_dense_svd_up_to_rotation(graph):
    adjacency = nx.to_numpy_array(nx.Graph([(1, 2), (2, 3), (2, 4), (4, 5)]))
    transition_matrix = adjacency / adjacency.sum(axis=1, keepdims=True)
    noise_weights = transition_matrix.sum(axis=0) ** 0.75
    probability_ratios = transition_matrix / noise_weights * noise_weights.sum()
    proximity = np.log(np.where(adjacency, probability_ratios, 1))
    left_vectors, singular_values, _ = np.linalg.svd(proximity)
    expected = left_vectors * np.sqrt(singular_values)
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)

    embeddings = compute_svd_embeddings(graph, np.arange(1, 7), 8)

    connected_embeddings = embeddings[:5]
    isolated_embedding = embeddings[5]
    np.testing.assert_allclose(
        connected_embeddings @ connected_embeddings.T, expected @ expected.T, atol=1e-4
    )
    assert not isolated_embedding.any()
