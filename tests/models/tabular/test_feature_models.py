"""The models of the feature table: ridge, cart, random_forest and gbm."""

from dataclasses import replace

import lightgbm
import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeRegressor

import cascnet
from cascnet import CascnetError
from cascnet.models.factory import create_model
from cascnet.models.tabular._trees import (
    concatenate_trees,
    convert_sklearn_tree,
    parse_lightgbm_model,
    sum_leaf_values,
)
from cascnet.models.tabular.base import TabularDataset
from cascnet.models.tabular.cart import prune_tree
from cascnet.models.tabular.gbm import Gbm

MODEL_NAMES = ["ridge", "cart", "random_forest", "gbm"]


@pytest.fixture(scope="module")
def dataset():
    """Return regression data with a step in feature 0 and a quadratic term in feature 1."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(400, 4)).astype(np.float32)
    step_term = np.where(features[:, 0] > 0, 5, 3)
    quadratic_term = features[:, 1] ** 2 / 4
    return TabularDataset(features, step_term + quadratic_term + rng.normal(0, 0.5, 400))


@pytest.fixture(scope="module")
def class_labels(dataset):
    """Return the targets of `dataset`, binned into three classes."""
    return np.digitize(dataset.targets, [3, 5])


@pytest.fixture(scope="module")
def item_table():
    """Return items without events, whose popularity depends only on the follower count."""
    item_count = 600
    rng = np.random.default_rng(0)
    follower_counts = (10 ** rng.uniform(0, 4, item_count)).astype(int)
    popularity = rng.poisson(follower_counts / 100)
    return pl.DataFrame(
        {
            "cascade": np.arange(item_count),
            "user": rng.integers(50, size=item_count),
            "time": 1.7e9 + 3600 * np.arange(item_count),
            "followers": follower_counts,
            "hashtags": rng.integers(4, size=item_count),
            "likes": 3 * popularity,
            "popularity": popularity,
        }
    )


def fit_and_predict(model, dataset):
    return model.apply_rows(model.fit_rows(dataset, dataset), dataset.features)


def test_ridge_matches_scikit_learn(dataset):
    actual = fit_and_predict(create_model("ridge", penalty=7), dataset)

    design_matrix = scale(np.arcsinh(dataset.features, dtype=float))
    expected = Ridge(7).fit(design_matrix, dataset.targets).predict(design_matrix)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_converted_forest_matches_scikit_learn(dataset, class_labels):
    tree_count = 5
    # Only the even classes of five occur.
    forest = RandomForestClassifier(tree_count, random_state=0)
    forest.fit(dataset.features, 2 * class_labels)

    trees = [
        convert_sklearn_tree(estimator.tree_, forest.classes_, class_count=5)
        for estimator in forest.estimators_
    ]
    probabilities = sum_leaf_values(concatenate_trees(trees), dataset.features) / tree_count

    np.testing.assert_allclose(probabilities[:, ::2], forest.predict_proba(dataset.features))


def test_parsed_booster_matches_lightgbm(dataset, class_labels):
    parameters = {"objective": "multiclass", "num_class": 3, "verbosity": -1}
    train_set = lightgbm.Dataset(dataset.features, class_labels)
    booster = lightgbm.train(parameters, train_set, num_boost_round=10)

    ensemble = parse_lightgbm_model(booster.model_to_string(), output_size=3)

    expected = booster.predict(dataset.features, raw_score=True)
    np.testing.assert_allclose(sum_leaf_values(ensemble, dataset.features), expected, atol=1e-5)


@pytest.mark.parametrize("complexity", [0.3, 0.01, 0.002])
def test_pruning_matches_scikit_learn(dataset, complexity):
    tree = prune_tree(create_model("cart").fit_unpruned_tree(dataset), complexity)
    actual = sum_leaf_values(tree, dataset.features)[:, 0]

    reference = DecisionTreeRegressor(
        min_samples_leaf=20, random_state=0, ccp_alpha=complexity * dataset.targets.var()
    )
    expected = reference.fit(dataset.features, dataset.targets).predict(dataset.features)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_one_se_rule_keeps_only_informative_split(dataset):
    quadratic_term = dataset.features[:, 1] ** 2 / 4
    step_dataset = replace(dataset, targets=dataset.targets - quadratic_term)
    assert len(np.unique(fit_and_predict(create_model("cart"), step_dataset))) == 2


@pytest.mark.parametrize("model_name", ["random_forest", "gbm"])
def test_fit_uses_seed_assigned_after_construction(dataset, model_name):
    model = create_model(model_name)

    def predict_with_seed(seed):
        model.seed = seed
        return fit_and_predict(model, dataset)

    predictions = predict_with_seed(2**40 + 1)
    assert np.array_equal(predictions, predict_with_seed(2**40 + 1))
    assert not np.array_equal(predictions, predict_with_seed(2))


def test_subclass_forwards_options_to_base_class():
    class GbmWithExtraOption(Gbm):
        def __init__(self, *, extra=1, **options):
            super().__init__(**options)
            self.extra = extra

    model = GbmWithExtraOption(extra=2, rounds=7, hops=3)

    assert model.max_round_count == 7
    assert model.feature_options.hops == 3
    assert model.hparams["extra"] == 2
    assert model.hparams["hops"] == 3


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_model_trains_and_predicts_from_item_table(item_table, model_name, tmp_path):
    run = cascnet.train(item_table, model_name, observe=0, output=tmp_path)

    assert run.metrics["test"]["r2"] > 0.8
    assert run.metrics["data"]["item_columns"] == ["followers", "hashtags"]
    importance = run.metrics["fit"]["importance"]
    assert next(iter(importance["features"])) == "user.followers"
    assert next(iter(importance["groups"])) == "user"
    predictions = cascnet.load(tmp_path).predict(item_table.drop("popularity").tail(90))
    assert predictions["predicted_growth"].equals(run.predictions["predicted_growth"].tail(90))


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_class_absent_from_training_has_low_probability(item_table, model_name):
    run = cascnet.train(
        item_table, model_name, observe=0, target="classes", class_edges=[0, 10, 5000]
    )
    assert run.metrics["test"]["accuracy"] > run.metrics["test"]["majority"]["accuracy"] + 0.2
    assert run.predictions["chance_over_5000"].max() < 0.05


def test_item_table_requires_zero_window(item_table):
    with pytest.raises(CascnetError, match=r"Set task\.observe=0"):
        cascnet.train(item_table, "ridge")


def test_zero_window_error_lists_supported_models(item_table):
    with pytest.raises(CascnetError, match=r"from the root alone: .*gbm"):
        cascnet.train(item_table, "rpp", observe=0)


def test_predict_rejects_data_without_fitted_group(item_table):
    model = cascnet.train(item_table, {"name": "ridge", "groups": ["user"]}, observe=0).model
    with pytest.raises(CascnetError, match="'user' need"):
        model.predict(item_table.drop("followers"))


def test_provided_vectors_are_content_features(item_table, tmp_path):
    vectors_path = tmp_path / "vectors.parquet"
    image_vectors = pl.concat_list(pl.col("followers").log(), "hashtags")
    item_table.select("cascade", image=image_vectors).reverse().write_parquet(vectors_path)
    cascades = cascnet.read(item_table.drop("followers"), vectors=vectors_path)

    importance = cascnet.train(cascades, "ridge", observe=0).metrics["fit"]["importance"]

    assert next(iter(importance["features"])) == "content.vector_0"
