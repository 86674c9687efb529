"""The `Trainer` that a run creates, with its options and its cluster environment."""

import signal

import numpy as np
import pytest
import torch

import cascnet
from cascnet import CascnetError
from cascnet.models.neural.deephawkes import DeepHawkes
from cascnet.training.trainer import create_trainer


@pytest.fixture(scope="module")
def cascades(simulated):
    return simulated.take(np.arange(150))


def test_profiler_reports_and_curve_omits_skipped_validations(cascades, monkeypatch):
    reports = []
    monkeypatch.setattr(
        "logging.Logger.handle", lambda _, record: reports.append(record.getMessage())
    )
    trainer = {"max_epochs": 3, "check_val_every_n_epoch": 2, "profiler": "simple"}
    run = cascnet.train(cascades, trainer=trainer)
    assert ["val_msle" in epoch for epoch in run.curve] == [False, True, False]
    assert any("Profiler Report" in report for report in reports)


def test_column_vector_output_trains_like_flat_output(cascades):
    class LinearModel(cascnet.NeuralModel):
        def __init__(self, *, shape: tuple[int, ...] = (-1,)):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)
            self.shape = shape

        def forward(self, batch):
            return self.layer(batch.size.log()[:, None]).view(self.shape)

    def train_linear_model(shape):
        return cascnet.train(
            cascades, {"name": LinearModel, "shape": shape}, trainer={"max_epochs": 2}
        )

    assert train_linear_model([-1, 1]).curve == train_linear_model([-1]).curve
    with pytest.raises(CascnetError, match=r"returned the shape \[1, 32\]"):
        train_linear_model([1, -1])


def test_worker_under_slurm_takes_its_rank_from_cascnet(monkeypatch):
    slurm_variables = {
        "SLURM_NTASKS": "1",
        "SLURM_PROCID": "0",
        "SLURM_LOCALID": "0",
        "SLURM_NODEID": "0",
    }
    for name, value in (
        slurm_variables | {"RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2"}
    ).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("pytorch_lightning.utilities.rank_zero.rank_zero_only.rank", 0)
    trainer = create_trainer({"accelerator": "cpu", "devices": 2})
    assert (trainer.global_rank, trainer.world_size) == (1, 2)


def test_run_under_slurm_ignores_hpc_checkpoint_and_keeps_sigterm_handler(
    cascades, tmp_path, monkeypatch, request
):
    signals = []
    previous_handler = signal.signal(signal.SIGTERM, lambda number, frame: signals.append(number))
    request.addfinalizer(lambda: signal.signal(signal.SIGTERM, previous_handler))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_NTASKS", "1")
    (tmp_path / "hpc_ckpt_1.ckpt").write_bytes(b"of another run")
    monkeypatch.setattr(
        DeepHawkes, "on_train_epoch_start", lambda _: signal.raise_signal(signal.SIGTERM)
    )
    assert len(cascnet.train(cascades, trainer={"max_epochs": 2}).curve) == len(signals) == 2
