"""Tests of the labels, probabilities and metrics of classification targets."""

from math import log
from types import SimpleNamespace

import numpy as np
import pytest

from cascnet import Task
from cascnet.tasks.forecast import ClassForecast
from cascnet.tasks.targets import PredictionInputs
from cascnet.tasks.targets.classes import ClassTarget
from tests.helpers import read_rows, split_cascades


def build_labels(task, observed_size, growth):
    return task.prediction_target.build_labels(np.array(observed_size), np.array(growth)).tolist()


def assert_metrics_close(metrics, expected):
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


def test_binary_labels_change_at_threshold():
    assert build_labels(Task(target="double"), [5, 5], [4, 5]) == [0, 1]
    assert build_labels(Task(target="size", size=10), [5, 5, 20], [4, 5, 0]) == [0, 1, 1]


def test_class_edges_are_inclusive_upper_bounds():
    task = Task(target="classes", class_edges=[0, 100, 1000, 10_000])
    assert build_labels(task, [1] * 6, [0, 1, 100, 101, 10_000, 10_001]) == [0, 1, 1, 2, 3, 4]
    assert task.prediction_target.names == ("0", "1-100", "101-1000", "1001-10000", "over_10000")


def test_top_threshold_is_quantile_of_training_sizes(simulated):
    train = split_cascades(simulated).train
    threshold = Task(target="top").resolve_size(train).size
    final_sizes = train.observed.size + train.growth
    assert np.mean(final_sizes >= threshold) <= 0.1 < np.mean(final_sizes >= threshold - 1)


def test_class_below_observed_size_has_zero_probability():
    cascades = read_rows("cascade time", (1, 0), (2, 0), (2, 5), (2, 90_000))
    inputs = PredictionInputs.from_observed(Task().cut(cascades))
    forecast = ClassForecast(np.full((2, 3), 1 / 3), inputs.status)
    model = SimpleNamespace(forecast_classes=lambda observed: forecast)
    table = ClassTarget.from_reshare_edges((0, 10)).build_table(model, inputs)
    probabilities = table.select("^chance_.*$").to_numpy()
    np.testing.assert_allclose(probabilities, [[1 / 3] * 3, [0, 0.5, 0.5]])


def test_binary_metrics_match_manual_calculation():
    labels = np.array([0, 0, 0, 0, 1, 1, 1])
    positive_probabilities = np.array([0.1, 0.4, 0.6, 0.8, 0.4, 0.7, 0.9])
    probabilities = np.column_stack([1 - positive_probabilities, positive_probabilities])
    metrics = ClassTarget(("no", "yes")).compute_metrics(probabilities, labels)

    assert metrics["confusion"] == [[2, 2], [1, 2]]
    random_agreement = (4 * 3 + 3 * 4) / 7**2
    expected = {
        "accuracy": 4 / 7,
        "precision": 2 / 4,
        "recall": 2 / 3,
        "f1": 2 * 2 / (4 + 3),
        # The number of negatives below each positive, where a tie counts as one half.
        "auc": (1.5 + 3 + 4) / (3 * 4),
        "kappa": (4 / 7 - random_agreement) / (1 - random_agreement),
        "log_loss": -log(0.9 * 0.6 * 0.4 * 0.2 * 0.4 * 0.7 * 0.9) / 7,
        "n": 7,
    }
    assert_metrics_close(metrics, expected)
    expected_majority = {
        "accuracy": 4 / 7,
        "precision": 0,
        "recall": 0,
        "f1": 0,
        "auc": 0.5,
        "kappa": 0,
        "log_loss": -(4 * log(4 / 7) + 3 * log(3 / 7)) / 7,
    }
    assert_metrics_close(metrics["majority"], expected_majority)


def test_multiclass_metrics_average_over_occurring_classes():
    labels = np.array([0, 0, 0, 1, 1, 2])
    probabilities = np.array(
        [
            [0.7, 0.2, 0.1, 0],
            [0.5, 0.3, 0.2, 0],
            [0.3, 0.6, 0.1, 0],
            [0.2, 0.5, 0.3, 0],
            [0.4, 0.1, 0.5, 0],
            [0.1, 0.2, 0.7, 0],
        ]
    )
    metrics = ClassTarget.from_reshare_edges((0, 1, 2)).compute_metrics(probabilities, labels)

    assert metrics["confusion"] == [[2, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 0], [0, 0, 0, 0]]
    random_agreement = (3 * 2 + 2 * 2 + 1 * 2) / 6**2
    expected = {
        "accuracy": 4 / 6,
        "precision": (1 + 1 / 2 + 1 / 2) / 3,
        "recall": (2 / 3 + 1 / 2 + 1) / 3,
        "f1": (4 / 5 + 1 / 2 + 2 / 3) / 3,
        "auc": (8 / 9 + 3 / 8 + 1) / 3,
        "kappa": (4 / 6 - random_agreement) / (1 - random_agreement),
        "log_loss": -log(0.7 * 0.5 * 0.3 * 0.5 * 0.1 * 0.7) / 6,
    }
    assert_metrics_close(metrics, expected)
    assert metrics["majority"]["accuracy"] == 3 / 6


def test_auc_and_kappa_are_none_for_single_class():
    probabilities = np.array([[0.9, 0.1], [0.6, 0.4]])
    metrics = ClassTarget(("no", "yes")).compute_metrics(probabilities, np.array([0, 0]))
    assert metrics["auc"] is None
    assert metrics["kappa"] is None
