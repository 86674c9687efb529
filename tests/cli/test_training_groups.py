"""The `optimizer`, `scheduler`, `callbacks` and `logger` config groups."""

from pathlib import Path

import pytest
import torch
import yaml

CALLBACK_CODE = """
from pytorch_lightning import Callback

class Recorder(Callback):
    def __init__(self, label="default"):
        self.label = label
"""


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_optimizers_and_schedulers_sweep(show_configs):
    configs = show_configs("-m optimizer=adam,sgd scheduler=none,cosine")
    names = [(config["optimizer"]["name"], config["scheduler"]["name"]) for config in configs]
    assert names == [("adam", "none"), ("adam", "cosine"), ("sgd", "none"), ("sgd", "cosine")]


@pytest.mark.parametrize(
    ("group", "expected_names"),
    [
        ("optimizer", ["adam", "adamw", "sgd"]),
        ("scheduler", ["auto", "cosine", "none", "one_cycle", "plateau"]),
        ("logger", ["csv", "tensorboard", "wandb"]),
    ],
)
def test_every_option_selects_its_name(show_configs, group, expected_names):
    configs = show_configs(f"-m {group}=glob(*)")
    assert [config[group]["name"] for config in configs] == expected_names


def test_callbacks_are_selected_edited_and_removed(show_configs):
    (config,) = show_configs(
        "callbacks=[early_stopping,model_checkpoint,rich_progress_bar] fit.patience=4 "
        "callbacks.model_checkpoint.save_last=false callbacks.rich_progress_bar=null"
    )
    assert list(config["callbacks"]) == ["early_stopping", "model_checkpoint"]
    assert config["callbacks"]["early_stopping"]["patience"] == 4
    assert config["callbacks"]["model_checkpoint"]["save_last"] is False


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("model=forest task=next_user", ("val_loss", "min")),
        ("fit.monitor=val_r2", ("val_r2", "max")),
    ],
)
def test_callbacks_follow_model_monitor(show_configs, arguments, expected):
    (config,) = show_configs(f"callbacks=[early_stopping,model_checkpoint] {arguments}")
    monitors = [(options["monitor"], options["mode"]) for options in config["callbacks"].values()]
    assert monitors == [expected, expected]


def test_group_choice_replaces_stored_section(show_configs):
    (stored,) = show_configs(
        "optimizer=sgd optimizer.momentum=0.5 scheduler=plateau scheduler.factor=0.1 "
        "callbacks=rich_progress_bar fit.loss=huber fit.monitor=val_mape"
    )
    Path("config.yaml").write_text(yaml.safe_dump(stored))
    (config,) = show_configs("--config config.yaml optimizer=adam scheduler=cosine ~callbacks")
    assert (config["optimizer"]["name"], config["optimizer"]["momentum"]) == ("adam", 0.9)
    assert (config["scheduler"]["name"], config["scheduler"]["factor"]) == ("cosine", 0.5)
    assert (config["fit"]["loss"], config["fit"]["monitor"]) == ("huber", "val_mape")
    assert config["callbacks"] == {}
    assert show_configs("--config config.yaml optimizer=sgd") == [stored]


def test_custom_callback_loads_from_another_directory(show_configs, tmp_path, monkeypatch):
    Path("mine.py").write_text(CALLBACK_CODE)
    (stored,) = show_configs("+callbacks.mine._target_=mine.py:Recorder callbacks.mine.label=a")
    assert stored["callbacks"]["mine"] == {"_target_": f"{tmp_path}/mine.py:Recorder", "label": "a"}
    Path("config.yaml").write_text(yaml.safe_dump(stored))
    Path("other").mkdir()
    monkeypatch.chdir("other")
    assert show_configs("--config ../config.yaml") == [stored]


def test_training_applies_optimizer_scheduler_and_callbacks(run_cli):
    arguments = (
        "data.simulate.cascades=60 data.simulate.users=300 split=random trainer.max_epochs=2 "
        "optimizer=sgd optimizer.momentum=0.5 scheduler=cosine fit.lr=0.01 output=run "
        "callbacks=[model_checkpoint,early_stopping,learning_rate_monitor,rich_progress_bar]"
    )
    run_cli("train", *arguments.split())
    names = {path.name for path in Path("run/checkpoints").iterdir()}
    assert names == {"best.ckpt", "last.ckpt"}
    checkpoint = torch.load("run/checkpoints/last.ckpt", weights_only=False)
    parameter_group = checkpoint["optimizer_states"][0]["param_groups"][0]
    assert (parameter_group["momentum"], parameter_group["initial_lr"]) == (0.5, 0.01)
    assert checkpoint["lr_schedulers"][0]["T_max"] == 2
