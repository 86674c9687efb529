"""Hyperparameter searches through `cascnet.search`."""

import json

import numpy as np
import pytest
from pytorch_lightning import Callback

import cascnet
from cascnet import CascnetError

ONE_EPOCH = {"max_epochs": 1}


@pytest.fixture(scope="module")
def cascades(simulated):
    return simulated.take(np.arange(150))


def test_search_varies_optimizer_and_scheduler(cascades, tmp_path):
    space = {"optimizer": ["sgd"], "optimizer.momentum": (0.1, 0.9), "scheduler": ["cosine"]}
    run = cascnet.search(cascades, space, 2, tmp_path, trainer=ONE_EPOCH)
    trials = json.loads((tmp_path / "trials.json").read_text()).values()
    assert len({trial["score"] for trial in trials}) == 2
    best_settings = min(trials, key=lambda trial: trial["loss"])["settings"]
    assert run.config["optimizer"]["name"] == "sgd"
    assert run.config["optimizer"]["momentum"] == best_settings["optimizer.momentum"]
    assert run.config["scheduler"]["name"] == "cosine"


def test_each_trial_runs_copy_of_callback(cascades):
    used_callbacks = []

    class RecordCallback(Callback):
        def on_train_start(self, trainer, module):
            used_callbacks.append(self)

    space = {"fit.lr": (1e-3, 1e-2)}
    cascnet.search(cascades, space, 2, trainer=ONE_EPOCH, callbacks=[RecordCallback()])
    assert len(set(used_callbacks)) == 3  # Two trials and the best run.


@pytest.mark.parametrize(("output", "expected_count"), [("search", 2), (None, 0)])
def test_trials_write_checkpoints_only_under_output(
    cascades, tmp_path, monkeypatch, output, expected_count
):
    monkeypatch.chdir(tmp_path)
    callbacks = {"model_checkpoint": {"dirpath": "best"}}
    space = {"fit.lr": (1e-3, 1e-2)}
    cascnet.search(cascades, space, 2, output, trainer=ONE_EPOCH, callbacks=callbacks)
    assert len(list(tmp_path.glob("search/trials/*/checkpoints/*.ckpt"))) == expected_count
    assert len(list(tmp_path.glob("best/*.ckpt"))) == 1
    assert {path.name for path in tmp_path.iterdir()} <= {"best", "search"}


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({}, "search space is empty"),
        ({"seed": [0, 1]}, "Sweep over seed"),
        ({"fit.lr": 0.1}, "must be a list of choices"),
        ({"optimizer": ["adamw", "unknown"]}, "unknown"),
    ],
    ids=str,
)
def test_invalid_space_is_rejected(cascades, space, message):
    with pytest.raises(CascnetError, match=message):
        cascnet.search(cascades, space)
