"""Sweeps whose jobs share a GPU. The jobs are grouped as on a GPU, and train on the CPU."""

import numpy as np
import pytest
import torch

import cascnet
from cascnet import CascnetError
from cascnet.models.neural.deephawkes import DeepHawkes
from cascnet.orchestration import job_groups
from cascnet.orchestration.jobs import Job
from cascnet.orchestration.launchers import Launcher
from cascnet.training.config import RunConfig

TRAINER = {"max_epochs": 1}


@pytest.fixture
def gpu_grouping(monkeypatch):
    monkeypatch.setattr(job_groups, "resolve_accelerator", lambda options: torch.device("cuda"))


@pytest.fixture(scope="module")
def cascades(simulated):
    return simulated.take(np.arange(100))


def create_job(model="deephawkes", path="a.csv", cuda_graphs="auto", optimizer="adamw"):
    sections = {"model": {"name": model}}
    if model != "ridge":
        sections |= {"fit": {"cuda_graphs": cuda_graphs}, "optimizer": {"name": optimizer}}
    return Job(RunConfig.from_dict(sections), {"path": path}, {}, None)


def list_groups(jobs, /, worker_count=1, **options):
    return [list(group.jobs) for group in Launcher(**options)._group_jobs(jobs, worker_count)]


def test_only_capturable_jobs_with_same_data_are_grouped(gpu_grouping):
    jobs = [
        create_job(),
        create_job("ridge"),
        create_job(path="b.csv"),
        create_job("cascn"),
        create_job(cuda_graphs=False),
        create_job("vacas", "b.csv"),
        create_job("forest"),
    ]
    assert list_groups(jobs) == [[0, 3], [1], [2, 5], [4], [6]]


@pytest.mark.parametrize(
    ("worker_count", "options", "expected_sizes"),
    [
        (1, {}, [5, 5]),
        (1, {"jobs_per_gpu": 10}, [10]),
        (1, {"jobs_per_gpu": 1}, [1] * 10),
        (4, {"name": "parallel"}, [3, 3, 2, 2]),
        (2, {"jobs": 2}, [1] * 10),
    ],
)
def test_groups_are_balanced_within_limit(gpu_grouping, worker_count, options, expected_sizes):
    groups = list_groups([create_job()] * 10, worker_count, **options)
    assert [len(group) for group in groups] == expected_sizes


def test_job_with_other_optimizer_cannot_share_gpu(gpu_grouping):
    assert job_groups.can_share_gpu(create_job())
    assert not job_groups.can_share_gpu(create_job(optimizer="sgd"))


def test_unusable_jobs_per_gpu_raises_error():
    with pytest.raises(CascnetError, match="no job of the sweep"):
        list_groups([create_job()] * 2, jobs_per_gpu=2)
    with pytest.raises(CascnetError, match="cannot be combined"):
        Launcher(name="slurm", jobs_per_gpu=2)
    with pytest.raises(CascnetError, match="from 1 to 16"):
        Launcher(jobs_per_gpu=17)


def test_job_that_exhausts_memory_is_repeated_alone(
    gpu_grouping, cascades, tmp_path, monkeypatch, messages
):
    errors = [torch.OutOfMemoryError("CUDA out of memory.")]

    def raise_pending_error(model):
        if errors:
            raise errors.pop()

    monkeypatch.setattr(DeepHawkes, "on_train_start", raise_pending_error)
    fit = {"cuda_graphs": "auto"}
    table = cascnet.sweep(cascades, {"seed": [0, 1]}, tmp_path, trainer=TRAINER, fit=fit)
    assert "Training 2 jobs at once" in messages.text
    assert not errors
    runs = [cascnet.train(cascades, seed=seed, trainer=TRAINER) for seed in (0, 1)]
    assert table["test msle"].to_list() == [run.metrics["test"]["msle"] for run in runs]
