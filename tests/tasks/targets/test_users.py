"""Tests of the metrics of user rankings and of predicted adopters."""

import numpy as np

from cascnet.tasks.targets.users import (
    AdopterCounts,
    compute_detection_terms,
    compute_ranking_terms,
)


def test_ranking_terms_are_zero_beyond_cutoff_and_for_missing_rank():
    terms = compute_ranking_terms(np.array([1, 4, 11, np.nan]))
    assert terms["hits@10"].tolist() == [1, 1, 0, 0]
    assert terms["map@10"].tolist() == [1, 0.25, 0, 0]


def test_detection_terms_match_manual_calculation():
    counts = AdopterCounts(
        picks=np.array([4, 1]),
        hits=np.array([1, 0]),
        adopters=np.array([2, 0]),
        candidates=np.array([10, 10]),
    )
    terms = compute_detection_terms(counts)
    np.testing.assert_allclose(terms["detection_rate"], [0.5, np.nan])
    np.testing.assert_allclose(terms["false_positive_rate"], [3 / 8, 0.1])
    np.testing.assert_allclose(terms["accuracy"], [0.6, 0.9])
