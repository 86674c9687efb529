"""Sweeps through `cascnet.sweep`."""

import numpy as np
import pytest
from pytorch_lightning import Callback
from pytorch_lightning.loggers import CSVLogger

import cascnet
from cascnet import CascnetError


@pytest.fixture(scope="module")
def cascades(simulated):
    return simulated.take(np.arange(150))


def test_table_has_columns_of_finished_and_failed_jobs(cascades, tmp_path):
    table = cascnet.sweep(cascades, {"task.min_observed": [1, 10**6]}, tmp_path, model="loglinear")
    assert table.columns == ["job", "status", "folder", "val msle", "test msle", "error"]


def test_oversized_grid_is_rejected(cascades, tmp_path):
    with pytest.raises(CascnetError, match="at most 10,000 jobs"):
        cascnet.sweep(cascades, {"seed": range(10**9)}, tmp_path)


@pytest.mark.parametrize("is_in_grid", [False, True])
def test_each_job_gets_copies_of_callback_and_logger(cascades, tmp_path, is_in_grid):
    used_objects = []

    class RecordObjects(Callback):
        def on_train_start(self, trainer, module):
            used_objects.extend([self, trainer.logger])

    objects = {"callbacks": RecordObjects(), "logger": CSVLogger(tmp_path / "logs")}
    grid = {"seed": [0, 1]}
    settings = {"trainer": {"max_epochs": 1}}
    if is_in_grid:
        grid |= {name: [value] for name, value in objects.items()}
    else:
        settings |= objects
    table = cascnet.sweep(cascades, grid, tmp_path / "runs", **settings)
    assert table["status"].to_list() == ["finished", "finished"]
    assert len({id(value) for value in [*used_objects, *objects.values()]}) == 6
    assert len(list((tmp_path / "logs").rglob("metrics.csv"))) == 2
