"""The optimizer, scheduler, loss, monitor, callbacks and loggers of `cascnet.train`."""

import math

import numpy as np
import polars as pl
import pytest
import torch
from pytorch_lightning import Callback
from pytorch_lightning.loggers import CSVLogger

import cascnet
from cascnet import CascnetError

MODEL = {"name": "deephawkes", "hidden_size": 4, "embedding_size": 4, "min_user_cascades": 1}


class OptimizerRecorder(Callback):
    def __init__(self):
        self.epoch_rates = []
        self.step_rates = []

    def on_train_epoch_start(self, trainer, pl_module):
        self.optimizer = trainer.optimizers[0]
        self.epoch_rates.append(self.optimizer.param_groups[0]["lr"])

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        self.step_rates.append(self.optimizer.param_groups[0]["lr"])


@pytest.fixture(scope="module")
def cascades(simulated):
    return simulated.take(np.arange(150))


def train_model(cascades, model=MODEL, epoch_count=2, **settings):
    return cascnet.train(cascades, model, trainer={"max_epochs": epoch_count}, **settings)


def record_optimizer(cascades, **settings):
    recorder = OptimizerRecorder()
    train_model(cascades, callbacks=[recorder], **settings)
    return recorder


@pytest.mark.parametrize(
    ("options", "optimizer_class"),
    [
        ({"name": "adam", "betas": (0.8, 0.9)}, torch.optim.Adam),
        ({"name": "sgd", "momentum": 0.5, "nesterov": True}, torch.optim.SGD),
    ],
)
def test_optimizer_receives_options_and_updates_user_embeddings(cascades, options, optimizer_class):
    fit = {"lr": 0.01, "user_lr": 0.02}
    optimizer = record_optimizer(cascades, optimizer=options, fit=fit).optimizer
    network_group, user_group = optimizer.param_groups
    assert type(optimizer) is optimizer_class
    assert (network_group["lr"], user_group["lr"]) == (0.01, 0.02)
    assert all(user_group[name] == options[name] for name in options.keys() - {"name"})
    assert all(value.any() for value in optimizer.state[user_group["params"][0]].values())


def test_adamw_betas_change_result(cascades):
    run = train_model(cascades, optimizer={"betas": [0.5, 0.9]})
    assert run.curve != train_model(cascades).curve


def test_cosine_schedule_spans_max_epochs(cascades):
    rates = record_optimizer(cascades, scheduler="cosine", fit={"lr": 0.01}, epoch_count=4)
    expected = [0.005 * (1 + math.cos(math.pi * epoch / 4)) for epoch in range(4)]
    assert rates.epoch_rates == pytest.approx(expected)


def test_one_cycle_schedule_peaks_at_lr_with_varying_batch_count(cascades):
    fit = {"lr": 0.01, "max_events": 60}
    rates = record_optimizer(cascades, scheduler="one_cycle", fit=fit, epoch_count=4).step_rates
    assert (rates[0], max(rates)) == pytest.approx((0.01 / 25, 0.01), rel=0.01)
    assert np.argmax(rates) / len(rates) == pytest.approx(0.3, abs=0.06)
    assert rates[-1] < 1e-3


def test_plateau_schedule_reduces_rate_without_improvement(cascades):
    scheduler = {"name": "plateau", "patience": 0, "factor": 0.5}
    rates = record_optimizer(cascades, scheduler=scheduler, fit={"lr": 1e-7}, epoch_count=4)
    assert rates.epoch_rates == pytest.approx([1e-7, 1e-7, 5e-8, 2.5e-8])


def test_forest_decays_rate_unless_scheduler_is_none(cascades):
    model = {"name": "forest", "hidden_size": 4}
    recorder = record_optimizer(cascades, model=model)
    steps_per_epoch = recorder.step_rates.count(0.01)
    assert recorder.epoch_rates == pytest.approx([0.01, 0.01 * 0.7 ** (steps_per_epoch / 300)])
    assert record_optimizer(cascades, model=model, scheduler="none").epoch_rates == [0.01, 0.01]


@pytest.mark.parametrize(
    ("loss", "expected"), [("mse", [0.25, 9]), ("mae", [0.5, 3]), ("huber", [0.125, 2.5])]
)
def test_regression_loss_values(loss, expected):
    model = cascnet.create_model("deephawkes").configure_training(fit={"loss": loss})
    losses = model.compute_regression_losses(torch.tensor([1.5, 0.0]), torch.tensor([1.0, 3.0]))
    assert losses.tolist() == expected


@pytest.mark.parametrize("model", [MODEL, {"name": "cascnet", "cuts": 1}], ids=lambda m: m["name"])
def test_loss_changes_forecast_and_validation_stays_msle(cascades, model):
    run = train_model(cascades, model, fit={"loss": "mae"})
    assert run.metrics["val"]["msle"] != train_model(cascades, model).metrics["val"]["msle"]
    best_msle = min(epoch["val_msle"] for epoch in run.curve)
    assert best_msle == pytest.approx(run.metrics["val"]["msle"], rel=1e-4)


@pytest.mark.parametrize(("metric", "select_best"), [("mape", min), ("spearman", max)])
def test_monitor_selects_best_epoch_in_its_direction(cascades, metric, select_best):
    run = train_model(cascades, fit={"monitor": f"val_{metric}", "lr": 0.05}, epoch_count=5)
    values = [epoch[f"val_{metric}"] for epoch in run.curve]
    assert len(set(values)) > 1
    assert run.metrics["val"][metric] == select_best(values)


def test_auxiliary_losses_are_logged_by_name(cascades):
    class PenalizedLine(cascnet.NeuralModel):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def forward(self, batch):
            log_growth = self.layer(batch.size.log()[:, None])
            return cascnet.ModelOutput(log_growth, {"penalty": torch.tensor(0.25)})

    curve = train_model(cascades, PenalizedLine).curve
    assert [epoch["train_penalty"] for epoch in curve] == [0.25, 0.25]


def test_named_callbacks_write_into_run_directory(cascades, tmp_path):
    callbacks = {
        "learning_rate_monitor": {"logging_interval": "epoch"},
        "model_checkpoint": {"monitor": "val_msle", "filename": "best"},
    }
    run = train_model(cascades, callbacks=callbacks, output=tmp_path)
    step_log = pl.read_csv(tmp_path / "logs" / "csv" / "version_0" / "metrics.csv")
    rates = step_log["lr-LazyAdamW/pg1"].drop_nulls().to_list()
    assert rates == pytest.approx([run.config["fit"]["lr"]] * 2)
    best_model = cascnet.load(tmp_path / "checkpoints" / "best.ckpt")
    assert best_model.predict(cascades).equals(run.model.predict(cascades))


def test_early_stopping_callback_replaces_default(cascades):
    early_stopping = {"monitor": "val_msle", "min_delta": 100, "patience": 2}
    run = train_model(cascades, callbacks={"early_stopping": early_stopping}, epoch_count=9)
    assert len(run.curve) == 3


def test_tensorboard_receives_curve_and_final_metrics(cascades, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = train_model(cascades, logger="tensorboard", output=tmp_path)
    events = EventAccumulator(str(tmp_path / "logs" / "tensorboard")).Reload()
    logged_values = [event.value for event in events.Scalars("val_msle")]
    assert logged_values == pytest.approx([epoch["val_msle"] for epoch in run.curve])
    assert events.Scalars("test/msle")[0].value == pytest.approx(run.metrics["test"]["msle"])


def test_logger_object_receives_curve(cascades, tmp_path):
    run = train_model(cascades, logger=CSVLogger(tmp_path, name="log", version=0))
    logged_values = pl.read_csv(tmp_path / "log" / "version_0" / "metrics.csv")["train_loss"]
    assert logged_values.drop_nulls().to_list() == [epoch["train_loss"] for epoch in run.curve]


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "sgd"},
        {"scheduler": "cosine"},
        {"fit": {"loss": "mae"}},
        {"fit": {"monitor": "val_mape"}},
        {"callbacks": [OptimizerRecorder()]},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_changed_choice_is_not_served_finished_run(cascades, tmp_path, settings):
    cascnet.train(cascades, "loglinear", output=tmp_path)
    with pytest.raises(CascnetError, match="other settings"):
        cascnet.train(cascades, "loglinear", output=tmp_path, **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimizer": "lion"}, "one of adamw, adam, sgd"),
        ({"optimizer": {"lr": 0.1}}, r"Set fit\.lr"),
        ({"optimizer": {"momentum": 0.5}}, "no effect with optimizer=adamw"),
        ({"scheduler": {"name": "cosine", "factor": 0.1}}, "no effect with scheduler=cosine"),
        ({"fit": {"monitor": "val_mspe"}}, r"Unknown fit\.monitor"),
        ({"fit": {"loss": "mae"}, "model": "forest"}, "no regression loss"),
        ({"callbacks": {"early_stopping": {"monitor": "val_loss"}}}, r"early_stopping\.monitor"),
        ({"callbacks": ["early_stop"]}, "early_stopping"),
        ({"callbacks": {"x": {"_target_": "collections.Counter"}}}, "not a pytorch_lightning"),
        ({"callbacks": ["model_checkpoint"]}, "needs a `dirpath`"),
    ],
    ids=str,
)
def test_invalid_choice_raises_error(cascades, settings, message):
    with pytest.raises(CascnetError, match=message):
        train_model(cascades, **settings)
