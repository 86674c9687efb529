"""One job of a sweep, which returns a result even if its run fails."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from cascnet.data.cascades import Cascades
from cascnet.orchestration.run import Run, execute_run, prepare_run
from cascnet.orchestration.sources import DataCache
from cascnet.runs.directory import describe_error, record_process_failure, record_startup_failure
from cascnet.runs.result import METRICS_FILE
from cascnet.training.config import RunConfig
from cascnet.utils.cache import compute_digest
from cascnet.utils.errors import CascnetError
from cascnet.utils.logging import log

DEFAULT_OUTPUT = Path("runs")
# `prepare_run` replaces this by a name that depends on the run's identity.
RUN_PLACEHOLDER = "{run}"
_DIRECTORY_NAME_PATTERN = re.compile(r"[\w.,=+-]{1,150}")


@dataclass(frozen=True)
class JobResult:
    """The result of a job that has finished or failed.

    Attributes:
        label: The job's overrides, such as `model=rpp,seed=0`.
        directory: The run directory of a finished job.
        error: The error message of a failed job.
        scores: The primary metric by column name, such as `val msle` and `test msle`.
        unread_inputs: The side tables that were supplied and that the model does not read.
    """

    label: str
    directory: Path | None = None
    error: str | None = None
    scores: dict[str, float] = field(default_factory=dict)
    unread_inputs: tuple[str, ...] = ()

    @classmethod
    def from_run(cls, label: str, run: Run) -> Self:
        """Summarize the finished `run`."""
        metric = run.primary_metric
        scores = {
            f"{split} {metric}": run.get_split_metrics(split)[metric] for split in ("val", "test")
        }
        unread_inputs = tuple(run.metrics["data"].get("unread_inputs", ()))
        return cls(label, directory=run.directory, scores=scores, unread_inputs=unread_inputs)

    @property
    def status(self) -> Literal["finished", "failed"]:
        """Whether the job has finished or failed."""
        return "finished" if self.error is None else "failed"

    def to_row(self) -> dict[str, Any]:
        """Return the job's row in the table of a sweep, without the columns that do not apply."""
        row: dict[str, Any] = {"job": self.label, "status": self.status}
        if self.error is not None:
            return row | {"error": self.error}
        row |= {"folder": str(self.directory), **self.scores}
        if self.unread_inputs:
            row["unread inputs"] = ", ".join(self.unread_inputs)
        return row


@dataclass(frozen=True)
class Job:
    """One run of a sweep.

    A failure is recorded in exactly one directory. That is the run directory, unless its name is
    not known yet, it is locked, or it holds another run. Then it is `failed-DIGEST` beside it.

    Attributes:
        config: The settings of the run.
        data: The cascades, or the resolved `data` section that describes them.
        overrides: The values that distinguish this job from the others, by config key.
        output: The parent of the sweep's run directories. The default is `runs`.
    """

    config: RunConfig
    data: dict[str, Any] | Cascades
    overrides: dict[str, Any]
    output: Path | None

    @property
    def label(self) -> str:
        """The overrides as text, such as `model=rpp,seed=0`."""
        return ",".join(f"{key}={value}" for key, value in self.overrides.items())

    @property
    def directory(self) -> Path:
        """The run directory, named `label` if that is a valid name, and `{run}` otherwise."""
        if self.output is None:
            return DEFAULT_OUTPUT / RUN_PLACEHOLDER
        is_valid_name = _DIRECTORY_NAME_PATTERN.fullmatch(self.label)
        return self.output.expanduser() / (self.label if is_valid_name else RUN_PLACEHOLDER)

    def execute_run(self, data_cache: DataCache) -> JobResult:
        """Execute the run with data from `data_cache`. An exception gives a failed result."""
        directory = None if self._has_placeholder else self.directory
        try:
            data = self.data
            cascades = data if isinstance(data, Cascades) else data_cache.load_cascades(data)
            prepared_run, directory = prepare_run(self.config, cascades, self.directory)
            with self._write_directory_pointer(directory):
                run = execute_run(prepared_run, directory)
        except Exception as error:
            if not isinstance(error, CascnetError):
                log.exception("Job %s raised an unexpected exception.", self.label)
            return self._record_failure(directory, error)
        shutil.rmtree(self._fallback_directory, ignore_errors=True)
        return JobResult.from_run(self.label, run)

    def record_crash(self, error: BaseException) -> JobResult:
        """Record that the job's process ended with `error` before it returned a result."""
        directory = self._pop_directory_pointer() if self._has_placeholder else self.directory
        if directory is not None:
            record_process_failure(directory, error)
        return self._record_failure(directory, error)

    def _record_failure(self, directory: Path | None, error: BaseException) -> JobResult:
        message = describe_error(error)
        if directory is not None and _read_error(directory) != message:
            record_startup_failure(directory, self._settings, error)
        if directory is not None and _read_error(directory) == message:
            shutil.rmtree(self._fallback_directory, ignore_errors=True)
        else:
            record_startup_failure(self._fallback_directory, self._settings, error)
        return JobResult(self.label, error=message)

    @contextmanager
    def _write_directory_pointer(self, directory: Path | None) -> Iterator[None]:
        """Store a resolved `{run}` during the block, for the launcher to read after a crash."""
        if not self._has_placeholder:
            yield
            return
        pointer_path = self._pointer_path
        pointer_path.parent.mkdir(parents=True, exist_ok=True)
        pointer_path.write_text(str(directory), encoding="utf-8")
        try:
            yield
        finally:
            pointer_path.unlink(missing_ok=True)

    def _pop_directory_pointer(self) -> Path | None:
        with suppress(OSError):
            directory = self._pointer_path.read_text(encoding="utf-8")
            self._pointer_path.unlink()
            return Path(directory) if directory else None
        return None

    @property
    def _has_placeholder(self) -> bool:
        return RUN_PLACEHOLDER in str(self.directory)

    @property
    def _settings(self) -> dict[str, Any]:
        source = self.data if isinstance(self.data, dict) else self.data.source
        return {"data": source} | self.config.as_dict()

    @property
    def _settings_digest(self) -> str:
        return compute_digest(self._settings)[:16]

    @property
    def _fallback_directory(self) -> Path:
        name = f"failed-{self._settings_digest}"
        if self._has_placeholder:
            return Path(str(self.directory).replace(RUN_PLACEHOLDER, name))
        return self.directory.parent / name

    @property
    def _pointer_path(self) -> Path:
        parent = next(path for path in self.directory.parents if RUN_PLACEHOLDER not in str(path))
        return parent / f".job-{self._settings_digest}"


def _read_error(directory: Path) -> str | None:
    """Return the error message that `directory` stores, or None if it stores none."""
    try:
        return json.loads((directory / METRICS_FILE).read_bytes())["error"]
    except (OSError, ValueError, KeyError, TypeError):
        return None
