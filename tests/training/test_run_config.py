"""Validation of a run's settings, and the identity that they determine."""

from dataclasses import replace

import numpy as np
import pytest

import cascnet
from cascnet import CascnetError
from cascnet.training.config import RunConfig


@pytest.fixture(scope="module")
def cascades(simulated):
    return simulated.take(np.arange(150))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"trainer": {"precision": "16-mixed"}}, "needs a GPU"),
        ({"trainer": {"overfit_batches": 1}}, "Unknown trainer option"),
        ({"trainer": {"limit_train_batches": 0.001}}, "limit_train_batches"),
        ({"split": {"seed": 3}}, r"split\.seed has no effect"),
        ({"model": {"name": "deephawkes", "hidden_size": 10**9}}, "from 1 to 4,096"),
        ({"model": {"name": "cascnet", "hidden": [10**9]}}, "from 1 to 4,096"),
    ],
    ids=str,
)
def test_unusable_setting_is_rejected(cascades, arguments, message):
    with pytest.raises(CascnetError, match=message):
        cascnet.train(cascades, **arguments)


def test_oversized_prediction_size_is_rejected(cascades):
    with pytest.raises(CascnetError, match="sizes must be"):
        cascnet.load("cascnet-base").predict(cascades, sizes=[10**30])


def test_editing_base_class_changes_run_identity():
    def compute_identity(method):
        base_class = type(
            "EditedBase", (cascnet.NeuralModel,), {"forward": method, "__module__": __name__}
        )
        model_class = type(
            "Derived", (base_class,), {"__module__": __name__, "__init__": initialize_model}
        )
        return RunConfig.from_dict({"model": {"name": model_class}}).compute_identity()

    def initialize_model(self):
        cascnet.NeuralModel.__init__(self)

    assert compute_identity(lambda self, batch: 1) != compute_identity(lambda self, batch: 2)


def test_fine_tuning_identity_is_independent_of_state_order():
    config = RunConfig.from_dict({"init": "cascnet-base"})
    reversed_state = dict(reversed(config.initial_checkpoint.state.items()))
    reversed_checkpoint = replace(config.initial_checkpoint, state=reversed_state)
    reversed_config = replace(config, initial_checkpoint=reversed_checkpoint)
    assert reversed_config.compute_identity() == config.compute_identity()
