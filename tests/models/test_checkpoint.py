"""Tests of saving and loading model directories."""

import json
from pathlib import Path

import pytest

import cascnet
from cascnet import CascnetError


@pytest.fixture(scope="module")
def two_models(simulated):
    return [
        cascnet.train(simulated, "loglinear", observe=observe).model for observe in ("30min", "1h")
    ]


@pytest.fixture
def model_directory(two_models, tmp_path):
    two_models[0].save(tmp_path / "model")
    return tmp_path / "model"


def update_metadata(directory, changes):
    path = directory / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_checkpoint_stores_task(model_directory):
    assert cascnet.load(model_directory).task == cascnet.Task(observe="30min")


def test_weights_and_metadata_have_same_permissions(model_directory):
    assert len({path.stat().st_mode for path in model_directory.iterdir()}) == 1


def test_corrupted_weights_raise(model_directory):
    weights = bytearray((model_directory / "model.safetensors").read_bytes())
    weights[-1] ^= 1
    (model_directory / "model.safetensors").write_bytes(weights)
    with pytest.raises(CascnetError, match=r"model\.safetensors is damaged"):
        cascnet.load(model_directory)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 99}, "Upgrade cascnet"),
        ({"data": None}, r"model\.json is damaged"),
        ({"model": "os.system"}, "not one of cascnet's"),
        ({"model": "deephawkes", "options": {}}, "Missing key|has shape"),
    ],
)
def test_invalid_metadata_raises(model_directory, changes, message):
    update_metadata(model_directory, changes)
    with pytest.raises(CascnetError, match=message):
        cascnet.load(model_directory)


@pytest.mark.parametrize("file_names", [["model.safetensors"], ["metrics.json", "config.yaml"]])
def test_save_leaves_other_weights_and_runs_unchanged(two_models, tmp_path, file_names):
    for name in file_names:
        (tmp_path / name).write_text("original")
    with pytest.raises(CascnetError, match="Choose another"):
        two_models[0].save(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(
        file_names, "original"
    )


@pytest.mark.parametrize(
    ("interrupted_name", "expected_index"), [("model.safetensors", 0), ("model.json", 1)]
)
def test_interrupted_save_leaves_loadable_checkpoint(
    two_models, tmp_path, monkeypatch, interrupted_name, expected_index
):
    replace_file = Path.replace

    def replace_or_raise(source, target):
        if target.name == interrupted_name and source != target:
            raise KeyboardInterrupt
        return replace_file(source, target)

    two_models[0].save(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_or_raise)
        two_models[1].save(tmp_path)
    assert cascnet.load(tmp_path).task == two_models[expected_index].task
    two_models[0].save(tmp_path)
    assert cascnet.load(tmp_path).task == two_models[0].task
