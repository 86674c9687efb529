"""The exact explanations of the tabular models."""

from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
import pytest

import cascnet
from cascnet.models.tabular._tree_contributions import compute_path_contributions, compute_tree_shap
from cascnet.models.tabular._trees import parse_lightgbm_model
from tests.helpers import fit_on_splits, read_rows, split_cascades

RELEASE_DIRECTORY = Path(__file__).parents[2] / "release" / "format_1"


@pytest.mark.parametrize(("class_count", "min_leaf_size"), [(1, 5), (3, 5), (1, 500)])
def test_tree_shap_equals_that_of_original_booster(class_count, min_leaf_size):
    features = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)
    targets = np.digitize(features[:, 0] * features[:, 1] + features[:, 2], [-0.5, 0.5])
    parameters = {"verbosity": -1, "min_data_in_leaf": min_leaf_size, "num_threads": 1}
    if class_count > 1:
        parameters |= {"objective": "multiclass", "num_class": class_count}
    booster = lightgbm.train(parameters, lightgbm.Dataset(features, targets), 5)
    result = compute_tree_shap(
        parse_lightgbm_model(booster.model_to_string(), class_count), features
    )
    expected = booster.predict(features, pred_contrib=True).reshape(200, class_count, 5)
    np.testing.assert_allclose(result.terms, expected[:, :, :-1].transpose(0, 2, 1), atol=1e-6)
    np.testing.assert_allclose(result.intercepts, expected[:, :, -1], atol=1e-6)


def test_decision_path_matches_hand_arithmetic():
    tree = {
        "feature": np.array([1, 0, 0, 0, 0], np.int32),
        "threshold": np.zeros(5),
        "children": np.array([[1, 2], [-1, -1], [3, 4], [-1, -1], [-1, -1]], np.int32),
        "value": np.array([[5], [1], [8], [6], [11]], np.float32),
        "roots": np.zeros(1, np.int64),
    }
    result = compute_path_contributions(tree, np.array([[1, -1], [1, 1]], np.float32))
    assert result.terms[:, :, 0].tolist() == [[0, -4], [3, 3]]
    assert result.intercepts.tolist() == [[5], [5]]


def test_clipping_is_separate_source(simulated):
    model = fit_on_splits("loglinear", split_cascades(simulated.take(np.arange(100))))
    model.line[:] = model.line.new_tensor([-3, 2])
    table = model.explain_forecast(read_rows("cascade time", (1, 5), (1, 6), end=10**6))
    assert table.select("source", "contribution", "baseline", "forecast", "is_additive").rows() == [
        ("observed size", 2, -3, 0, True),
        ("clipping", 1, -3, 0, True),
    ]


@pytest.mark.parametrize(
    ("name", "class_edges"), [("ridge", [8]), ("gbm", [4, 12]), ("cart", [4, 12])]
)
def test_class_explanation_agrees_with_prediction(simulated, name, class_edges):
    cascades = simulated.take(np.arange(150))
    options = {"name": name, "groups": ["temporal"]}
    model = cascnet.train(cascades, options, target="classes", class_edges=class_edges).model
    table = model.explain_forecast(cascades)
    assert table["is_additive"].all()
    summaries = table.filter(pl.col("cascade").is_first_distinct()).select("scale", "forecast")
    predictions = model.predict(cascades).iter_rows(named=True)
    for (scale, forecast), prediction in zip(summaries.iter_rows(), predictions, strict=True):
        names = scale.split()[2::2]
        assert len(class_edges) == 1 or names[0] == prediction["predicted_class"]
        probabilities = [prediction[f"chance_{class_name}"] for class_name in names]
        expected = probabilities[0]
        if scale.startswith("log-odds"):
            expected = np.log(expected / (probabilities[1] or 1e-6))
        assert forecast == pytest.approx(expected)


def test_gbm_checkpoint_without_sample_counts_is_additive():
    model = cascnet.load(RELEASE_DIRECTORY / "checkpoints" / "gbm")
    table = model.explain_forecast(RELEASE_DIRECTORY / "events.parquet").drop_nulls("source")
    assert table.select("method", "is_additive").unique().rows() == [("tree_shap_unweighted", True)]
