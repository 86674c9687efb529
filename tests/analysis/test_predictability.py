"""Tests of the simulated upper bound on R² and of the feature ablation."""

from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
import torch

import cascnet
from cascnet.analysis.r2_upper_bound import estimate_r2
from cascnet.data.outbreaks import generate_scale_free_graph, simulate_outbreak_sizes
from cascnet.data.user_graph import UserGraph
from experiments.martin_study import compute_branching_bound


@pytest.fixture(scope="module")
def graph():
    return generate_scale_free_graph(100_000, 2.05, 200, seed=0)


@pytest.fixture(scope="module")
def items():
    """Items whose popularity depends only on their author."""
    rng = np.random.default_rng(0)
    item_count = 1500
    authors = rng.integers(40, size=item_count)
    mean_popularities = 10 ** rng.uniform(0, 3, 40)
    return pl.DataFrame(
        {
            "cascade": np.arange(item_count),
            "user": authors,
            "time": 1.7e9 + 7200 * np.arange(item_count),
            "hashtags": rng.integers(5, size=item_count),
            "friends": rng.integers(500, size=item_count),
            "popularity": rng.poisson(mean_popularities[authors]),
        }
    )


@pytest.mark.parametrize(("is_sir", "expected_variance"), [(False, 4.2), (True, 4.2 * 70 / 13)])
def test_outbreak_sizes_on_star_graph_have_expected_moments(is_sir, expected_variance):
    # With SIR, the transmission probability is Beta(1, 7/3), so the count is beta-binomial.
    star_graph = UserGraph.from_edges(np.zeros(20, int), np.arange(1, 21), "given")
    sizes = simulate_outbreak_sizes(
        star_graph, np.zeros(100_000, int), np.full(100_000, 0.3), is_sir, 0
    )
    assert sizes.mean() == pytest.approx(7, rel=0.01)
    assert sizes.var() == pytest.approx(expected_variance, rel=0.03)


def test_estimate_r2_recovers_explained_variance():
    rng = np.random.default_rng(0)
    item_means = rng.normal(size=(20_000, 1))
    sizes = item_means + rng.normal(size=(20_000, 3))
    biased_sizes = item_means + rng.normal(size=(20_000, 3)) + 0.5
    assert estimate_r2(sizes) == pytest.approx(0.5, abs=0.02)
    assert estimate_r2(sizes, biased_sizes) == pytest.approx(1 - 1.25 / 2, abs=0.02)


def test_ceiling_matches_closed_form_and_decreases_with_noise(graph):
    table = cascnet.ceiling(graph, r0=[0.2], spreads=[0.5], errors=[0.5], items=10_000, runs=40)
    noiseless_row, spread_row, error_row = table.to_dicts()
    assert noiseless_row["r2"] == pytest.approx(
        compute_branching_bound(graph, 0.2, "degree"), abs=0.015
    )
    assert noiseless_row["r2_low"] < noiseless_row["r2"] < noiseless_row["r2_high"]
    assert spread_row["r2_seed_only"] < noiseless_row["r2"] - 0.02
    assert error_row["r2"] < noiseless_row["r2"] - 0.05


def test_ladder_attributes_variance_to_informative_features(items):
    r2 = dict(cascnet.ladder(items, "ridge").select("features", "r2").iter_rows())
    assert max(r2["content"], r2["user"]) < 0.05
    assert min(r2["past success"], r2["content, user, past success"]) > 0.8


def test_ladder_preserves_global_torch_generators(items, monkeypatch):
    torch.manual_seed(123)
    expected_state = torch.get_rng_state()
    seed_cuda_generators = Mock()
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seed_cuda_generators)

    cascnet.ladder(items, "ridge")
    assert torch.initial_seed() == 123
    assert torch.equal(torch.get_rng_state(), expected_state)
    seed_cuda_generators.assert_not_called()
