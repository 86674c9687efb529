"""Launchers, which run the jobs of a sweep in this process, in worker processes or on Slurm."""

import logging
import math
import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal

import torch

from cascnet.data.arrays import get_cpu_count
from cascnet.orchestration.job_groups import JobGroup, can_share_gpu, group_jobs
from cascnet.orchestration.jobs import Job, JobResult
from cascnet.orchestration.slurm import resolve_parameters, run_on_slurm
from cascnet.orchestration.sources import DataCache
from cascnet.training.distributed import get_launched_rank
from cascnet.training.gpu_sharing import MAX_JOBS_PER_GPU
from cascnet.training.workers import start_worker
from cascnet.utils.config import Config, PositiveInt, create_count_rule
from cascnet.utils.errors import CascnetError
from cascnet.utils.logging import log

DEFAULT_JOBS_PER_GPU = 8

# Pairs of a job's index and its result, in the order of completion.
type IndexedResults = Iterator[tuple[int, JobResult]]


@dataclass(frozen=True)
class Launcher(Config):
    """The `launcher` section of a config, which selects where the jobs of a sweep run.

    Attributes:
        name: `serial` runs jobs in this process, `parallel` in worker processes, and `slurm` as
            a job array.
        jobs: The number of concurrent processes, each with one job. By default `serial` starts
            none, `parallel` one per GPU or else per core, and `slurm` as many as Slurm allows.
        jobs_per_gpu: The number of jobs with captured steps that train concurrently on one GPU.
            The default is up to 8, or 1 if `jobs` is set.
        slurm: submitit's Slurm parameters, such as `partition`, `time` and `gpus_per_node`.
    """

    section = "launcher"

    name: Literal["serial", "parallel", "slurm"] = "serial"
    jobs: PositiveInt | None = None
    jobs_per_gpu: Annotated[int, create_count_rule(MAX_JOBS_PER_GPU)] | None = None
    slurm: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._requires_gpu_sharing and (self.jobs or self.name == "slurm"):
            raise CascnetError(
                f"launcher.jobs_per_gpu={self.jobs_per_gpu} cannot be combined with launcher.jobs "
                "or launcher=slurm, which start one process per job."
            )
        if self.slurm and self.name != "slurm":
            raise CascnetError(f"launcher.slurm.* requires launcher=slurm, not {self.name}.")
        resolve_parameters(self.slurm)

    def run_sweep(self, jobs: Sequence[Job]) -> list[dict[str, Any]]:
        """Run `jobs`, and return the row of each in the table of the sweep."""
        return [result.to_row() for result in self.run_jobs(jobs)]

    def run_jobs(self, jobs: Sequence[Job]) -> list[JobResult]:
        """Run `jobs`, and return their results in the same order."""
        if get_launched_rank() is not None:
            raise CascnetError(
                "A sweep cannot run under torchrun or srun. Start it directly, and set "
                "trainer.devices to use several devices per job."
            )
        results = {}
        for index, result in self._launch_jobs(jobs):
            results[index] = result
            _log_result(result, len(results), len(jobs))
        return [results[index] for index in range(len(jobs))]

    @property
    def _requires_gpu_sharing(self) -> bool:
        return self.jobs_per_gpu is not None and self.jobs_per_gpu > 1

    def _launch_jobs(self, jobs: Sequence[Job]) -> IndexedResults:
        if self.name == "slurm":
            return run_on_slurm(jobs, self.slurm, max_concurrent_jobs=self.jobs)
        default_worker_count = 1
        if self.name == "parallel":
            default_worker_count = torch.cuda.device_count() or get_cpu_count()
        worker_count = min(self.jobs or default_worker_count, len(jobs))
        groups = self._group_jobs(jobs, worker_count)
        if worker_count == 1:
            return _run_in_process(groups)
        return _run_in_workers(groups, worker_count)

    def _group_jobs(self, jobs: Sequence[Job], worker_count: int) -> list[JobGroup]:
        group_size = self.jobs_per_gpu or (1 if self.jobs else DEFAULT_JOBS_PER_GPU)
        if self._requires_gpu_sharing and not any(map(can_share_gpu, jobs)):
            raise CascnetError(
                f"Cannot use launcher.jobs_per_gpu={self.jobs_per_gpu}: no job of the sweep "
                "trains on one GPU with captured steps, which require fit.cuda_graphs=auto and "
                "optimizer=adamw."
            )
        return group_jobs(jobs, min(group_size, math.ceil(len(jobs) / worker_count)))


def assign_gpus(worker_count: int) -> list[dict[str, str]]:
    """Return the environment variables of each worker, assigning the visible GPUs round-robin."""
    gpu_count = torch.cuda.device_count()
    if gpu_count == 0:
        return [{} for _ in range(worker_count)]
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpu_ids = visible_devices.split(",") if visible_devices else list(map(str, range(gpu_count)))
    return [{"CUDA_VISIBLE_DEVICES": gpu_ids[index % gpu_count]} for index in range(worker_count)]


def _log_result(result: JobResult, completed_count: int, job_count: int) -> None:
    prefix = f"Job {completed_count} of {job_count}, {result.label}, {result.status}"
    if result.error is None:
        log.info("%s\n", prefix)
    else:
        log.error("%s: %s\n", prefix, result.error)


def _run_in_process(groups: Sequence[JobGroup]) -> IndexedResults:
    data_cache = DataCache()
    for group in groups:
        yield from group.run_jobs(data_cache).items()


def _run_in_workers(groups: Sequence[JobGroup], worker_count: int) -> IndexedResults:
    """Use one executor per worker, so that a crash fails only the jobs of one group."""
    jobs = [job for group in groups for job in group.jobs.values()]
    for job in jobs:
        devices = job.config.trainer["devices"]
        if devices != 1:
            raise CascnetError(
                f"trainer.devices must be 1, not {devices!r}, since parallel jobs get one GPU each."
            )
    environments = assign_gpus(worker_count)
    pending_groups = deque(groups)
    executors: dict[int, Any] = {}
    running_groups: dict[Future[dict[int, JobResult]], tuple[int, JobGroup]] = {}

    def submit_next_group(worker_index: int) -> None:
        if not pending_groups:
            return
        if worker_index not in executors:
            environment = environments[worker_index]
            executors[worker_index] = start_worker(worker_count, logging.WARNING, **environment)
        group = pending_groups.popleft()
        future = executors[worker_index].submit(_run_group_in_worker, group)
        running_groups[future] = (worker_index, group)

    try:
        log.info("Running %d jobs in %d processes.", len(jobs), worker_count)
        for worker_index in range(worker_count):
            submit_next_group(worker_index)
        while running_groups:
            for future in wait(running_groups, return_when=FIRST_COMPLETED).done:
                worker_index, group = running_groups.pop(future)
                try:
                    results = future.result()
                except BrokenExecutor:
                    del executors[worker_index]
                    error = CascnetError("The job's process died, possibly for lack of memory.")
                    results = {index: job.record_crash(error) for index, job in group.jobs.items()}
                submit_next_group(worker_index)
                yield from results.items()
    finally:
        for executor in executors.values():
            executor.shutdown(kill_workers=True)


def _run_group_in_worker(group: JobGroup) -> dict[int, JobResult]:
    return group.run_jobs(_get_worker_data_cache())


@cache
def _get_worker_data_cache() -> DataCache:
    """Return the cache of the calling worker, whose process ends with the sweep.

    An executor pickles the arguments of each call, so the launcher cannot pass the cache in.
    """
    return DataCache()
