"""Tests of `cascnet.compare` and its bootstrap interval."""

import numpy as np
import pytest
from scipy.stats import bootstrap

import cascnet
from cascnet import CascnetError
from cascnet.analysis.bootstrap import compute_paired_interval


def test_paired_interval_matches_scipy_and_widens_with_seed_variance():
    rng = np.random.default_rng(0)
    term_counts = np.ones(400)
    baseline_losses = rng.exponential(5, (1, 400))
    losses = baseline_losses + rng.normal(0.1, 0.5, 400)

    differences = (losses - baseline_losses)[0]
    expected = bootstrap([differences], np.mean, method="percentile", random_state=0)
    interval = compute_paired_interval(losses, baseline_losses, term_counts)
    assert interval == pytest.approx(expected.confidence_interval, abs=0.005)

    two_seed_losses = np.vstack([losses - 1, losses + 1])
    low, high = compute_paired_interval(two_seed_losses, baseline_losses, term_counts)
    assert high - low > 1.9


def test_compare_groups_runs_by_varying_options(simulated):
    def train_forests(tree_count):
        model = {"name": "random_forest", "groups": ["temporal"], "trees": tree_count}
        return [cascnet.train(simulated, model, seed=seed) for seed in (0, 1)]

    small_forest_runs = train_forests(1)
    large_forest_runs = train_forests(20)
    baseline_run = cascnet.train(simulated, "loglinear")
    runs = [small_forest_runs, large_forest_runs, baseline_run]
    rows = {row["name"]: row for row in cascnet.compare(*runs, baseline="loglinear").to_dicts()}
    assert set(rows) == {"loglinear", "random_forest model.trees=1", "random_forest model.trees=20"}

    row = rows["random_forest model.trees=1"]
    scores = [run.metrics["test"]["msle"] for run in small_forest_runs]
    assert row["mean"] == np.mean(scores)
    assert row["std"] == np.std(scores, ddof=1)
    assert row["n"] == 2
    assert row["difference"] == np.mean(scores) - baseline_run.metrics["test"]["msle"]
    assert row["low"] < row["difference"] < row["high"]
    with pytest.raises(CascnetError, match="ambiguous baseline"):
        cascnet.compare(small_forest_runs, large_forest_runs, baseline="random_forest")


def test_compare_ranks_classifiers_by_descending_accuracy(simulated):
    runs = [cascnet.train(simulated, name, target="top") for name in ("loglinear", "cart")]
    accuracies = [run.metrics["test"]["accuracy"] for run in runs]
    table = cascnet.compare(runs)
    assert table["mean"].to_list() == sorted(accuracies, reverse=True)
    assert table["low"][1] <= table["difference"][1] <= table["high"][1]


@pytest.mark.parametrize(
    ("overrides", "expected_mismatch"),
    [
        ({"horizon": "2d"}, r"task \(horizon\)"),
        ({"split": {"method": "random"}}, "split"),
        ({"cascades": None}, "data"),
    ],
)
def test_compare_rejects_runs_of_different_problems(simulated, overrides, expected_mismatch):
    options = {"cascades": simulated, "model": "loglinear"}
    runs = [cascnet.train(**options), cascnet.train(**options | overrides)]
    with pytest.raises(CascnetError, match=f"differ in their {expected_mismatch}"):
        cascnet.compare(*runs)
