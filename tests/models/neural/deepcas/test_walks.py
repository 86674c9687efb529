"""DeepCas' random walks, against networkx, and the skip-gram vectors trained on them."""

from collections import Counter
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest

from cascnet import Task
from cascnet.models.neural.deepcas.skip_gram import train_skip_gram
from cascnet.models.neural.deepcas.walks import SMOOTHING, compute_local_out_degrees, sample_walks
from tests.helpers import read_rows

# Columns: cascade, time, user, parent user, edge weight.
# User 2 has two events, and user 4 has a self-loop.
EVENTS = [
    (1, 0, 1, None, 0),
    (1, 1, 2, 1, 3),
    (1, 2, 3, 1, 1),
    (1, 3, 4, 2, 2),
    (1, 4, 5, 2, 6),
    (1, 5, 2, 3, 1),
    (1, 6, 4, 4, 9),
]
EDGE_WEIGHTS = np.array([weight for *_, weight in EVENTS], float)
GRAPH = nx.DiGraph(
    (parent_user, user, {"weight": weight + SMOOTHING})
    for _, _, user, parent_user, weight in EVENTS
    if parent_user not in (None, user)
)


@pytest.fixture(scope="module")
def observed():
    return Task().cut(read_rows("cascade time user parent_user weight", *EVENTS))


def sample_user_paths(observed, walk_count, walk_length=10, start_at_root=False):
    """Return each walk as a tuple of user IDs."""
    walks = sample_walks(
        observed, observed.user, EDGE_WEIGHTS, walk_count, walk_length, start_at_root
    )
    walk_starts = np.flatnonzero(walks.positions == 0)
    return [tuple(tokens) for tokens in np.split(walks.tokens, walk_starts[1:])]


def compute_path_probability(path):
    probability = 1.0
    for source, target in pairwise(path):
        probability *= GRAPH[source][target]["weight"] / GRAPH.out_degree(source, "weight")
    return probability


def test_walk_frequencies_match_edge_weights(observed):
    walk_count = 10_000
    expected = {
        tuple(path): compute_path_probability(path)
        for path in nx.all_simple_paths(GRAPH, source=1, target=[4, 5])
    }
    path_counts = Counter(sample_user_paths(observed, walk_count, start_at_root=True))
    frequencies = {path: count / walk_count for path, count in path_counts.items()}
    assert frequencies == pytest.approx(expected, abs=0.015)


def test_start_nodes_are_sampled_in_rounds_by_weighted_out_degree(observed):
    round_count = 3000
    paths = sample_user_paths(observed, walk_count=5 + 3 * round_count)
    start_users = np.array([path[0] for path in paths])
    first_round = start_users[:5]
    later_rounds = start_users[5:].reshape(round_count, 3)
    assert sorted(first_round) == [1, 2, 3, 4, 5]
    assert (np.sort(later_rounds) == [1, 2, 3]).all()

    out_degrees = np.array([GRAPH.out_degree(user, "weight") for user in (1, 2, 3)])
    first_draw_frequencies = np.bincount(later_rounds[:, 0])[1:] / round_count
    assert first_draw_frequencies == pytest.approx(out_degrees / out_degrees.sum(), abs=0.025)


def test_walks_stop_at_walk_length(observed):
    paths = sample_user_paths(observed, walk_count=100, walk_length=2, start_at_root=True)
    assert set(paths) == {(1, 2), (1, 3)}


def test_local_out_degrees_match_networkx(observed):
    expected = [GRAPH.out_degree(user) for user in observed.user]
    assert compute_local_out_degrees(observed).tolist() == expected


def test_skip_gram_is_deterministic_and_separates_communities(monkeypatch):
    pytest.importorskip("gensim")
    monkeypatch.setenv("CASCNET_CACHE", "off")
    rng = np.random.default_rng(0)
    # Each cascade is a chain within one of two communities: users 1 to 20, or 21 to 40.
    events = []
    for cascade in range(1500):
        users = (1 + 20 * (cascade % 2) + rng.permutation(20)[:6]).tolist()
        for time, (parent_user, user) in enumerate(pairwise([None, *users])):
            events.append((cascade, time, user, parent_user))
    observed = Task().cut(read_rows("cascade time user parent_user", *events))
    edge_weights = np.ones(len(events))
    walks = sample_walks(
        observed, observed.user, edge_weights, walk_count=6, walk_length=10, start_at_root=False
    )

    vectors = train_skip_gram(walks, token_count=42, vector_size=8)
    assert np.array_equal(vectors, train_skip_gram(walks, token_count=42, vector_size=8))
    assert not vectors[[0, 41]].any()
    similarity = np.corrcoef(vectors[1:41])
    assert similarity[:20, :20].min() > similarity[:20, 20:].max()
