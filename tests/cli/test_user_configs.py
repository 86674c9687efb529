"""A user's own config directory, primary configs and experiment files."""

import json
from pathlib import Path

import pytest
import yaml

GLOBAL = "# @package _global_\n"
CONFIG_FILES = {
    "experiment/Paper.yaml": GLOBAL
    + """
defaults: [override /model: vacas, /optimizer: sgd, /callbacks: [early_stopping], _self_]
model: {latent_size: 8}
optimizer: {momentum: 0.5}
fit: {lr: 0.1}
split: {method: random, seed: '${seed}'}
variant: ${task.observe}-${oc.env:LABEL}
""",
    "experiment/tables/001.yaml": GLOBAL + "defaults: [/experiment/Paper, _self_]\nfit: {lr: 0.2}",
    "model/Small.yaml": "# A small DeepHawkes\ndefaults: [deephawkes, _self_]\nhidden_size: 4",
    "data/mine.yaml": GLOBAL + "defaults: [weibo, _self_]\ndata: {path: '${paths.root}/a.txt'}",
    "paths/local.yaml": "root: local",
    "paths/cluster.yaml": "root: cluster",
    "debug/quick.yaml": GLOBAL + "defaults: [override /trainer: cpu]\ntrainer: {max_epochs: 1}",
    "config.yaml": "defaults: [config, model: Small, paths: local, _self_]\nseed: 7",
    "main.yaml": "defaults: [/config, override model: rpp, _self_]\nrate: 0.3\nfit:\n lr: ${rate}",
}


def write_config(name, content):
    path = Path("conf", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


@pytest.fixture(autouse=True)
def write_config_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LABEL", "x")
    for name, content in CONFIG_FILES.items():
        write_config(name, content)


@pytest.mark.parametrize(
    ("arguments", "expected_values"),
    [
        (
            "-cd conf +experiment=Paper",
            {"model.name": "vacas", "model.latent_size": 8, "optimizer.momentum": 0.5},
        ),
        ("-cd conf experiment=Paper", {"split.seed": 0, "variant": "1h-x"}),
        ("-cd conf experiment=Paper seed=3 task.observe=2h", {"split.seed": 3, "variant": "2h-x"}),
        (
            "-cd conf experiment=Paper model=casflow optimizer=adam ++fit.lr=0.5",
            {"model.name": "casflow", "model.latent_size": 8, "optimizer.name": "adam"},
        ),
        ("-cd conf experiment=Paper ++fit.lr=0.5 fit={bucket:2}", {"fit.lr": 0.5, "fit.bucket": 2}),
        ("-cd conf experiment=Paper ~optimizer.momentum", {"optimizer.momentum": 0.9}),
        ("-cd conf experiment=Paper optimizer=sgd", {"optimizer.momentum": 0.5}),
        ("-cd conf experiment=Paper ~optimizer", {"optimizer.name": "adamw"}),
        ("-cd conf experiment=Paper callbacks=null", {"callbacks": {}}),
        (
            "-cd conf experiment=Paper callbacks=rich_progress_bar",
            {"callbacks": {"rich_progress_bar": {}}},
        ),
        (
            "-cd conf experiment=Paper +callbacks=rich_progress_bar",
            {"callbacks.rich_progress_bar": {}, "callbacks.early_stopping.monitor": "val_msle"},
        ),
        ("-cd conf experiment=tables/001", {"model.name": "vacas", "fit.lr": 0.2}),
        ("-cd conf model=Small", {"model.name": "deephawkes", "model.hidden_size": 4, "seed": 0}),
        ("-cd conf debug=quick", {"trainer.accelerator": "cpu", "trainer.max_epochs": 1}),
        ("-cp conf data=mine", {"data.path": "local/a.txt", "task.min_observed": 10, "seed": 7}),
        ("-cp conf data=mine paths=cluster", {"data.path": "cluster/a.txt"}),
        ("-cp conf experiment=Paper", {"model.name": "vacas", "split.seed": 7}),
        ("-cd conf -cn main rate=0.4", {"model.name": "rpp", "fit.lr": 0.4, "seed": 7}),
        ("--config conf/main.yaml model=gbm", {"model.name": "gbm", "fit.lr": 0.3}),
        ("--config conf/experiment/Paper.yaml", {"model.name": "vacas", "optimizer.name": "sgd"}),
        ("model=DeepHawkes fit.user_lr=${fit.lr} fit.lr=0.5", {"fit.user_lr": 0.5}),
    ],
)
def test_composed_config_has_expected_values(show_configs, arguments, expected_values):
    (config,) = show_configs(arguments)
    for key, expected in expected_values.items():
        value = config
        for name in key.split("."):
            value = value[name]
        assert value == expected, key


def test_primary_config_includes_package_config(show_configs):
    Path("conf/config.yaml").unlink()
    (config,) = show_configs("-cd conf --config-name main.yaml")
    assert (config["model"]["name"], config["seed"]) == ("rpp", 0)


def test_list_includes_user_options_and_groups(run_cli):
    text = run_cli("list", "--config-dir", "conf").out
    assert {"Paper", "tables/001", "Small", "(paths=NAME)", "one_cycle"} <= set(text.split())
    assert "A small DeepHawkes" in text


def test_interpolated_output_differs_by_job(run_cli):
    write_config(
        "tiny.yaml",
        "defaults: [model: loglinear, split: random]\n"
        "data: {simulate: {cascades: 60, users: 300}}\noutput: runs/${model.name}-${seed}",
    )
    run_cli("train", "-cd", "conf", "-cn", "tiny", "-m", "seed=1,2")
    assert sorted(path.name for path in Path("runs").glob("*/")) == ["loglinear-1", "loglinear-2"]
    run_cli(
        "search",
        "-cd",
        "conf",
        "-cn",
        "tiny",
        "model.form=free,szabo_huberman",
        "~split",
        "--trials",
        "1",
    )
    assert len(json.loads(Path("runs/loglinear-0/trials.json").read_text())) == 1


def test_search_rejects_interpolated_key(run_cli):
    captured = run_cli("search", "fit.lr=0.1,0.2", "fit.user_lr=${fit.lr}", expected_status=1)
    assert "Cannot search fit.lr" in captured.err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GLOBAL + "fit: [", "as YAML"),
        (GLOBAL + "- 1", "must hold a mapping"),
        (GLOBAL + "defaults: 3", "defaults"),
        (GLOBAL + "defaults: [override /model: absent]", "model/absent"),
        (GLOBAL + "defaults: [override /modle: rpp]", "modle"),
        (GLOBAL + "defaults: [absent]", "experiment/absent"),
        (GLOBAL + "defaults: [invalid]", "includes itself"),
        (GLOBAL + "output: runs/${sed}", "Cannot resolve output"),
        (GLOBAL + "seed: ${oc.env:CASCNET_UNSET}", "CASCNET_UNSET"),
        (GLOBAL + "seed: ???", "Set it with seed=VALUE"),
        (GLOBAL + "fit: {lrr: 1}", "Did you mean 'lr'?"),
        (GLOBAL + "variants: [a]", "`variants` must map"),
        (GLOBAL + "hydra: {run: {dir: a}}", "`hydra` settings are not read"),
        ("seed: 1", "# @package _global_"),
    ],
)
def test_invalid_file_is_named_in_one_line(run_cli, content, message):
    write_config("experiment/invalid.yaml", content)
    captured = run_cli("train", "-cd", "conf", "experiment=invalid", expected_status=1)
    (line,) = captured.err.splitlines()
    assert message in line
    assert "conf/experiment/invalid.yaml" in line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-cd absent", "There is no config directory absent"),
        ("-cd conf -cn mian", "Did you mean 'main'?"),
        ("-cd conf paths=clustr", "Did you mean 'cluster'?"),
        ("-cp conf ~fit.lr", "Cannot delete fit.lr"),
        ("-cp conf ~seed=8", "it is 7, not 8"),
    ],
)
def test_invalid_argument_exits_with_error_message(run_cli, arguments, message):
    assert message in run_cli("train", *arguments.split(), expected_status=1).err


def test_user_data_preset_names_the_data_unless_its_path_is_overridden(run_cli):
    write_config("data/mine.yaml", "path: events.csv")
    arguments = ["train", "--show", "-cd", "conf", "data=mine"]
    assert yaml.safe_load(run_cli(*arguments).out)["data"]["name"] == "mine"
    assert "name" not in yaml.safe_load(run_cli(*arguments, "data.path=other.csv").out)["data"]
