"""Graph wavelets, compared with a dense reference implementation."""

import networkx as nx
import numpy as np
from scipy.linalg import expm

from cascnet import Task
from cascnet.features.wavelets import compute_wavelets
from tests.helpers import generate_random_tree, read_rows

WINDOW_SECONDS = 3600
EVENT_INTERVAL_SECONDS = 80


def compute_reference_wavelets(users, parents, delays):
    """Return the wavelet features of one cascade's events, from a dense matrix exponential."""
    graph = nx.Graph()
    graph.add_nodes_from(users)
    for event in range(1, len(users)):
        weight = 1 - delays[event] / WINDOW_SECONDS
        graph.add_edge(users[parents[event]], users[event], weight=weight)
    node_count = len(graph)
    adjacency = nx.to_numpy_array(graph)
    normalizer = np.diag([degree**-0.5 if degree else 0 for degree in adjacency.sum(axis=1)])
    laplacian = np.eye(node_count) - normalizer @ adjacency @ normalizer

    node_features = []
    for retained_fraction in (0.95, 0.8):
        heat = expm(np.log(retained_fraction) * np.sqrt(node_count / 2) * laplacian)
        heat = np.where(heat > 1e-4 / node_count, heat, 0)
        for frequency in np.linspace(0, 100, 10):
            node_features.append(np.cos(frequency * heat).mean(axis=0))
            node_features.append(np.sin(frequency * heat).mean(axis=0))
    event_nodes = [list(graph).index(user) for user in users]
    return np.stack(node_features, axis=1)[event_nodes]


def test_wavelets_match_dense_matrix_exponential():
    rng = np.random.default_rng(0)
    events = []
    expected = []
    for cascade_id, size in enumerate([1, 2, 7, 7, 7, 40]):
        users = rng.integers(2 * size, size=size).tolist()
        parents = generate_random_tree(size, rng).tolist()
        delays = [EVENT_INTERVAL_SECONDS * index for index in range(size)]
        for index in range(size):
            events.append((cascade_id, delays[index], users[index], index + 1, parents[index] + 1))
        expected.append(compute_reference_wavelets(users, parents, delays))
    cascades = read_rows("cascade time user event parent_event", *events)

    actual = compute_wavelets(Task(WINDOW_SECONDS).cut(cascades))

    np.testing.assert_allclose(actual, np.concatenate(expected), atol=6e-4)


def test_wavelet_cache_key_includes_window():
    events = [(1, 0, 1, None), (1, 5, 2, 1), (1, 9, 3, 1)]
    cascades = read_rows("cascade time event parent_event", *events)
    short_window_features = compute_wavelets(Task(10).cut(cascades))
    long_window_features = compute_wavelets(Task(1000).cut(cascades))
    assert not np.array_equal(short_window_features, long_window_features)
