"""Submission of jobs as a Slurm job array, through submitit."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cascnet.orchestration.jobs import Job, JobResult
from cascnet.orchestration.sources import DataCache
from cascnet.utils.errors import CascnetError
from cascnet.utils.logging import log

DEFAULT_PARAMETERS = {"job_name": "cascnet", "time": 240, "cpus_per_task": 4, "gpus_per_node": 1}
_TIME_LIMIT_PATTERN = re.compile(r"(?:(?P<days>\d+)-)?(?P<time>\d+(?::\d+){0,2})")


def run_on_slurm(
    jobs: Sequence[Job], overrides: Mapping[str, Any], max_concurrent_jobs: int | None
) -> Iterator[tuple[int, JobResult]]:
    """Submit `jobs` with the Slurm parameters `overrides`, and yield each index and result."""
    import submitit

    parameters = resolve_parameters(overrides)
    if max_concurrent_jobs is not None:
        parameters.setdefault("array_parallelism", max_concurrent_jobs)
    try:
        executor = submitit.SlurmExecutor(jobs[0].directory.parent / ".slurm")
        executor.update_parameters(**parameters)
        futures = executor.submit_array([_RequeueableJob(job) for job in jobs])
    except (RuntimeError, ValueError) as error:
        raise CascnetError(f"Cannot submit to Slurm: {error}") from None
    log.info("Submitted %d jobs. They keep running if this process is interrupted.", len(jobs))
    for index, future in enumerate(futures):
        try:
            result = future.result()
        except RuntimeError as error:
            result = jobs[index].record_crash(error)
        yield index, result


def resolve_parameters(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the default parameters updated by `overrides`, with the time limit in minutes."""
    parameters = DEFAULT_PARAMETERS | dict(overrides)
    for name in ("nodes", "ntasks_per_node"):
        if parameters.get(name) not in (None, 1):
            raise CascnetError(
                f"launcher.slurm.{name} must be 1, not {parameters[name]!r}, since a job is one "
                "task. For several GPUs, set launcher.slurm.gpus_per_node and trainer.devices."
            )
    return parameters | {"time": parse_time_limit(parameters["time"])}


def parse_time_limit(value: Any) -> int:
    """Convert one of sbatch's formats (M, M:S, H:M:S, D-H, D-H:M or D-H:M:S) to minutes."""
    match = _TIME_LIMIT_PATTERN.fullmatch(str(value))
    if match is None:
        raise CascnetError(f"launcher.slurm.time must be minutes or [D-]HH:MM:SS, not {value!r}.")
    fields = [int(field) for field in match["time"].split(":")]
    if match["days"] is None and len(fields) < 3:  # The first field is then the minutes.
        fields.insert(0, 0)
    hours, minutes, seconds = (*fields, 0, 0)[:3]
    days = int(match["days"] or 0)
    return (days * 24 + hours) * 60 + minutes + math.ceil(seconds / 60)


@dataclass(frozen=True)
class _RequeueableJob:
    """A job that submitit submits again after a timeout or preemption, so that its run resumes."""

    job: Job

    def __call__(self) -> JobResult:
        return self.job.execute_run(DataCache())

    def checkpoint(self) -> Any:
        """Return the submission that replaces this one. submitit calls this method by name."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)
