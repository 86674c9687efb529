"""Single runs through `cascnet.train`."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

import cascnet
from cascnet import CascnetError
from tests.helpers import as_frame


def test_test_split_does_not_affect_weights(simulated):
    def train_weights(cascades):
        return cascnet.train(
            cascades, trainer={"max_epochs": 2, "accelerator": "cpu"}
        ).model.state_dict()

    test_event_mask = simulated.spread(np.arange(len(simulated)) >= 0.85 * len(simulated))
    altered = replace(
        simulated,
        delay=np.where(test_event_mask, simulated.delay / 9, simulated.delay),
        user=np.where(test_event_mask, 5, simulated.user),
    )
    torch.testing.assert_close(train_weights(altered), train_weights(simulated), rtol=0, atol=0)


def test_accumulating_two_half_batches_equals_one_batch(simulated):
    def predict_growth(batch_size, accumulated_batch_count):
        run = cascnet.train(
            simulated.take(np.arange(100)),
            {"name": "deephawkes", "dropout": 0.0, "min_user_cascades": 1},
            fit={"batch_size": batch_size},
            trainer={
                "max_epochs": 1,
                "accumulate_grad_batches": accumulated_batch_count,
                "gradient_clip_val": 0.1,
            },
        )
        return run.predictions["predicted_growth"].to_numpy()

    assert predict_growth(35, 2) == pytest.approx(predict_growth(70, 1), rel=1e-3)


def test_training_restores_global_torch_state(simulated):
    rng_state = torch.get_rng_state()
    cascnet.train(simulated, trainer={"max_epochs": 1, "deterministic": True})
    assert torch.equal(torch.get_rng_state(), rng_state)
    assert not torch.are_deterministic_algorithms_enabled()


def test_evaluation_excludes_training_cascades(simulated):
    events = as_frame(simulated)
    run = cascnet.train(cascnet.read(events, end="2030-01-01"), "loglinear", split={"purge": False})
    same_data_metrics = cascnet.evaluate(run.model, events)
    assert same_data_metrics.items() <= run.metrics["test"].items()

    overlapping = cascnet.read(events.filter(pl.col("cascade") >= 300), end="2030-01-01")
    assert cascnet.evaluate(run.model, overlapping) == same_data_metrics
    assert cascnet.evaluate(run.model, cascnet.simulate(50, seed=9))["n"] == 50


def test_report_shows_baselines_and_fitted_parameters(simulated, tmp_path):
    run = cascnet.train(simulated, trainer={"max_epochs": 1}, output=tmp_path)
    html = (tmp_path / "report.html").read_text()
    baseline_msle = cascnet.train(simulated, "loglinear").metrics["test"]["msle"]
    assert run.metrics["baselines"]["loglinear"]["msle"] == baseline_msle
    assert f"{baseline_msle:.3f}" in html
    assert html.count("<img") == 5
    bars = cascnet.plots.learned(tmp_path)["Time decay"].ax.patches
    assert [abs(bar.get_height()) for bar in bars] == run.model.pool.decay.abs().tolist()


def test_fine_tuning_starts_from_checkpoint_and_extends_vocabulary(
    simulated, tmp_path, monkeypatch
):
    def add_large_offset(model):
        model.head.offset.add_(100)

    model = {"name": "deephawkes", "hidden_size": 8, "min_user_cascades": 2}
    pretrained_run = cascnet.train(
        simulated, model, observe="2h", trainer={"max_epochs": 2}, output=tmp_path
    )
    new_cascades = cascnet.simulate(300, users=500, seed=5)
    with monkeypatch.context() as patch:
        patch.setattr(type(pretrained_run.model), "on_train_epoch_start", add_large_offset)
        unimproved_run = cascnet.train(new_cascades, init=tmp_path, fit={"patience": 1})
    assert unimproved_run.metrics["fit"]["best_epoch"] == 0
    assert_frame_equal(
        unimproved_run.model.predict(new_cascades),
        pretrained_run.model.predict(new_cascades),
        rel_tol=1e-6,
    )
    assert set(unimproved_run.model.users.keys.tolist()) > set(
        pretrained_run.model.users.keys.tolist()
    )
    tuned_run = cascnet.train(new_cascades, init=tmp_path, trainer={"max_epochs": 4})
    assert tuned_run.metrics["val"]["msle"] < unimproved_run.metrics["val"]["msle"]
    with pytest.raises(CascnetError, match="has learned from"):
        cascnet.train(simulated, init=tmp_path, observe="1h", split={"method": "random"})


def test_wide_vectors_get_one_importance(simulated):
    cascades = simulated.take(np.arange(150))
    values = np.random.default_rng(0).random((150, 100))
    vectors = pl.DataFrame({"cascade": cascades.ids, "v": values})
    with_vectors = cascnet.read(as_frame(cascades), vectors=vectors)
    run = cascnet.train(with_vectors, {"name": "ridge", "groups": ["content"]})
    assert list(run.metrics["fit"]["importance"]["features"]) == ["content.vectors"]
