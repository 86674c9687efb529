"""Groups of jobs that train concurrently on one GPU."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from cascnet.models import registry
from cascnet.models.neural.base import NeuralModel
from cascnet.orchestration.jobs import Job, JobResult
from cascnet.orchestration.sources import DataCache
from cascnet.training.gpu_sharing import run_concurrently
from cascnet.training.trainer import create_trainer, isolate_trainer_state, resolve_accelerator
from cascnet.utils.cache import compute_digest
from cascnet.utils.logging import log, suppress_info_logs, track_progress


@dataclass(frozen=True)
class JobGroup:
    """Jobs that run concurrently, by their index in the sweep."""

    jobs: dict[int, Job]

    def run_jobs(self, data_cache: DataCache) -> dict[int, JobResult]:
        """Return the result of each job. A job that runs out of GPU memory is resumed alone."""
        if len(self.jobs) == 1:
            return {index: job.execute_run(data_cache) for index, job in self.jobs.items()}
        jobs = list(self.jobs.values())
        with isolate_trainer_state():
            device = create_trainer(jobs[0].config.trainer).strategy.root_device
        log.info("Training %d jobs at once on %s.", len(jobs), device)
        functions = [partial(job.execute_run, data_cache) for job in jobs]
        with track_progress(f"Training {len(jobs)} jobs"), suppress_info_logs():
            results = dict(zip(self.jobs, run_concurrently(functions, device), strict=True))
        for index, result in results.items():
            if result.error and result.error.startswith(torch.OutOfMemoryError.__name__):
                results[index] = self.jobs[index].execute_run(data_cache)
        return results


def can_share_gpu(job: Job) -> bool:
    """Return whether `job` is expected to replay CUDA graphs on a single GPU."""
    config = job.config
    model_class = registry.get_model_class(config.model)
    devices = config.trainer["devices"]
    return (
        resolve_accelerator(config.trainer).type == "cuda"
        and (devices == 1 or (isinstance(devices, list) and len(devices) == 1))
        and config.fit.cuda_graphs is not False
        and config.optimizer.name == "adamw"  # The steps of other optimizers are not captured.
        and config.model in registry.list_model_names()
        and issubclass(model_class, NeuralModel)
        and model_class.collator is not None
    )


def group_jobs(jobs: Sequence[Job], max_size: int) -> list[JobGroup]:
    """Group up to `max_size` jobs that can share a GPU and have the same data.

    Every other job forms a group of one. The groups are sorted by their first job's index.
    """
    indices_by_key: dict[Hashable, list[int]] = defaultdict(list)
    for index, job in enumerate(jobs):
        key = _compute_group_key(job) if can_share_gpu(job) else index
        indices_by_key[key].append(index)
    index_groups = [
        group.tolist()
        for indices in indices_by_key.values()
        for group in np.array_split(indices, math.ceil(len(indices) / max_size))
    ]
    return [JobGroup({index: jobs[index] for index in group}) for group in sorted(index_groups)]


def _compute_group_key(job: Job) -> Hashable:
    data_key = compute_digest(job.data) if isinstance(job.data, dict) else id(job.data)
    return data_key, str(job.config.trainer["devices"])
