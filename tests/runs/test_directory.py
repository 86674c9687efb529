"""The contents, reuse and locking of a run directory."""

import json

import numpy as np
import polars as pl
import pytest

import cascnet
from cascnet import CascnetError
from cascnet.cli.main import main
from cascnet.orchestration import run as run_module
from cascnet.runs.directory import RunDirectory
from cascnet.tasks.metrics import compute_msle


def test_directory_stores_metrics_predictions_and_curve(simulated, tmp_path):
    run = cascnet.train(simulated, fit={"patience": 2}, output=tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics == run.metrics
    assert (metrics["status"], metrics["data"]["simulated"]) == ("finished", True)

    predictions = pl.read_parquet(tmp_path / "predictions.parquet")
    for (split,), split_predictions in predictions.group_by("split"):
        score = compute_msle(
            split_predictions["predicted_growth"].to_numpy(), split_predictions["growth"].to_numpy()
        )
        assert (score, len(split_predictions)) == (metrics[split]["msle"], metrics[split]["n"])

    curve = pl.read_csv(tmp_path / "logs" / "metrics.csv")["val_msle"].drop_nulls()
    assert len(curve) == metrics["fit"]["best_epoch"] + 2
    assert metrics["val"]["msle"] == pytest.approx(curve.min(), rel=1e-4)


def test_finished_run_is_loaded_without_fitting(simulated, tmp_path, monkeypatch):
    first_run = cascnet.train(simulated, "loglinear", output=tmp_path)
    monkeypatch.setattr(run_module, "fit_model", pytest.fail)
    second_run = cascnet.train(simulated, "loglinear", output=tmp_path)
    assert second_run.metrics == first_run.metrics
    assert second_run.predictions.equals(first_run.predictions)


def test_directory_with_other_content_is_not_overwritten(simulated, tmp_path):
    cascnet.train(simulated, "loglinear", output=tmp_path / "run")
    original_metrics = (tmp_path / "run" / "metrics.json").read_text()
    for cascades, options in ((simulated, {"seed": 1}), (simulated.take(np.arange(99)), {})):
        with pytest.raises(CascnetError, match="already holds a run with other settings or data"):
            cascnet.train(cascades, "loglinear", output=tmp_path / "run", **options)
    with pytest.raises(CascnetError, match="already holds other files"):
        cascnet.train(simulated, "loglinear", output=tmp_path)
    assert (tmp_path / "run" / "metrics.json").read_text() == original_metrics


def test_divergence_is_recorded_as_failure(simulated, tmp_path):
    with pytest.raises(CascnetError, match="diverged"):
        cascnet.train(simulated, fit={"lr": 1e30}, output=tmp_path)
    assert json.loads((tmp_path / "metrics.json").read_text())["status"] == "failed"


def test_locked_directory_raises_error(simulated, tmp_path):
    with (
        RunDirectory(tmp_path, "other").acquire_lock(),
        pytest.raises(CascnetError, match="Another process"),
    ):
        cascnet.train(simulated, "loglinear", output=tmp_path)


def test_full_disk_gives_message_without_traceback(tmp_path, monkeypatch, capsys):
    def raise_disk_full(path, content):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pathlib.Path.write_bytes", raise_disk_full)
    assert (
        main(["train", "model=loglinear", "data.simulate.cascades=50", f"output={tmp_path}"]) == 1
    )
    assert "No space left on device" in capsys.readouterr().err
