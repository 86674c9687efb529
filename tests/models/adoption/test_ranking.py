"""Tests of the ranking of users by score."""

import numpy as np

from cascnet.models.adoption._ranking import compute_pessimistic_ranks, select_top_k


def test_tied_user_has_worst_rank_of_tie():
    scores = np.array([[3, 1, 1, 1, -np.inf], [3, 1, 1, 1, 0], [0, 0, 0, 0, 0]])
    ranks = compute_pessimistic_ranks(scores, np.array([1, 0, -1]))
    np.testing.assert_array_equal(ranks, [4, 1, np.nan])


def test_top_k_excludes_negative_infinity():
    assert select_top_k(np.array([1, 2, 1, -np.inf, 1]), 3).tolist() == [1, 0, 2]
    assert select_top_k(np.array([1, -np.inf]), 3).tolist() == [0]


def test_top_k_matches_stable_sort():
    rng = np.random.default_rng(0)
    for _ in range(300):
        scores = rng.integers(rng.integers(1, 40), size=rng.integers(1, 60)).astype(float)
        top_count = rng.integers(1, 15)
        expected_indices = np.argsort(-scores, kind="stable")[:top_count]
        assert select_top_k(scores, top_count).tolist() == expected_indices.tolist()
