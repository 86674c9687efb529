"""Logging to wandb, without a network connection."""

import sys
from types import SimpleNamespace

import pytest

import cascnet
from cascnet.training.loggers import LoggerConfig, select_wandb_mode


@pytest.mark.parametrize(
    ("mode", "is_logged_in", "expected_mode"),
    [("online", True, None), ("online", False, "offline"), ("offline", True, None)],
)
def test_wandb_settings_decide_mode(monkeypatch, mode, is_logged_in, expected_mode):
    session = SimpleNamespace(settings=SimpleNamespace(mode=mode))
    wandb = SimpleNamespace(setup=lambda: session, login=lambda **options: is_logged_in)
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    assert select_wandb_mode(LoggerConfig(name="wandb")) == expected_mode


def test_offline_wandb_creates_one_run_per_job(simulated, tmp_path, monkeypatch):
    wandb = pytest.importorskip("wandb")
    for name in ("HOME", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("WANDB_API_KEY", "WANDB_MODE", "NETRC"):
        monkeypatch.delenv(name, raising=False)
    settings = {"logger": "wandb", "trainer": {"max_epochs": 2}}
    table = cascnet.sweep(simulated, {"seed": [0, 1]}, tmp_path / "runs", **settings)
    wandb.teardown()
    for seed, score in enumerate(table["test msle"]):
        (wandb_directory,) = (tmp_path / "runs" / f"seed={seed}" / "wandb").glob("offline-run-*")
        log_bytes = next(wandb_directory.glob("*.wandb")).read_bytes()
        assert all(
            text.encode() in log_bytes for text in ("hidden_size", "val_msle", f"{score}"[:12])
        )
        assert f"{table['test msle'][1 - seed]}"[:12].encode() not in log_bytes
        assert len(list(wandb_directory.rglob("*.png"))) == 5
