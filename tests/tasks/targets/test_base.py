"""Tests of the declarations that every `Target` makes about its metrics."""

from dataclasses import replace

import numpy as np
import pytest

import cascnet
from cascnet.tasks.metrics import QUANTILES
from cascnet.tasks.targets import TARGET_CLASSES

# These describe a forecast, and neither a lower nor a higher value is better.
UNDIRECTED_METRICS = {"coverage_90", "fallback_share", "unknown_share"}
TARGET_OPTIONS = {"size": {"size": 10}, "classes": {"class_edges": [2, 10]}}


@pytest.fixture(scope="module")
def cascades():
    return cascnet.simulate(200, users=200, appeal=0.07, graph=True, seed=2)


def add_quantiles(model):
    """Make `model` forecast quantiles, so that the metrics which need them are reported."""
    forecast_points = model.forecast

    def forecast_quantiles(observed):
        forecast = forecast_points(observed)
        return replace(forecast, quantiles=np.outer(forecast.growth, QUANTILES))

    model.forecast = forecast_quantiles


@pytest.mark.parametrize("target_name", TARGET_CLASSES)
def test_target_declares_direction_of_exactly_its_float_metrics(cascades, target_name):
    model = cascnet.create_model(
        "most_active" if TARGET_CLASSES[target_name].is_user_level else "loglinear"
    )
    options = TARGET_OPTIONS.get(target_name, {})
    model.initialize(cascnet.CascadeDataModule(cascades, target=target_name, **options))
    add_quantiles(model)
    metrics = cascnet.evaluate(model, cascades)

    target = model.task.prediction_target
    float_metrics = {name for name, value in metrics.items() if isinstance(value, float)}
    assert target.minimized_metrics | target.maximized_metrics == float_metrics - UNDIRECTED_METRICS
    assert target.minimized_metrics.isdisjoint(target.maximized_metrics)
    assert target.selection_metric in float_metrics - UNDIRECTED_METRICS
