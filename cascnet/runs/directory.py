"""The directory that stores one run."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from cascnet.runs.metrics import create_run_metrics
from cascnet.runs.result import CONFIG_FILE, METRICS_FILE, PREDICTIONS_FILE, RunResult, write_curve
from cascnet.utils.errors import CascnetError
from cascnet.utils.files import TEMPORARY_FILE_SUFFIX, write_atomically, write_json

LOCK_FILE = ".lock"
RESUME_FILE = "resume.ckpt"
REPORT_FILE = "report.html"
MODEL_DIRECTORY = "model"


@dataclass(frozen=True)
class RunDirectory:
    """A directory that belongs to the run with this `identity`, and to no other.

    A job that failed before it had an identity leaves the directory available to any run.
    """

    path: Path
    identity: str | None

    def read_finished_result(self) -> RunResult | None:
        """Return the run's result if it is finished. Raise if the directory holds anything else."""
        return RunResult.from_directory(self.path) if self._read_status() == "finished" else None

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude other processes. The system releases the lock of a process that is killed."""
        self._read_status()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / LOCK_FILE).acquire(timeout=0)
        except Timeout:
            raise CascnetError(f"Another process is using {self.path}.") from None
        with lock:
            yield

    def mark_running(self, config: dict[str, Any]) -> None:
        """Remove incomplete files, and write the status and the config."""
        for partial_path in self.path.rglob(f".*{TEMPORARY_FILE_SUFFIX}"):
            partial_path.unlink()
        write_json(self.path / METRICS_FILE, create_run_metrics(self.identity, "running"))
        if (self.path / RESUME_FILE).exists():  # A resumed run keeps the config that started it.
            return
        with write_atomically(self.path / CONFIG_FILE) as temporary_path:
            yaml_text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
            temporary_path.write_text(yaml_text, encoding="utf-8")

    def mark_failed(self, error: BaseException) -> None:
        """Record that `error` ended the run."""
        is_interrupted = isinstance(error, KeyboardInterrupt)
        metrics = create_run_metrics(self.identity, "interrupted" if is_interrupted else "failed")
        metrics["error"] = describe_error(error)
        write_json(self.path / METRICS_FILE, metrics)

    def mark_finished(self, result: RunResult) -> None:
        """Write the predictions, the curve and the metrics. The model must be saved already."""
        # Polars reports a full disk as an error of its own, so it writes to memory.
        buffer = io.BytesIO()
        result.predictions.write_parquet(buffer)
        with write_atomically(self.path / PREDICTIONS_FILE) as temporary_path:
            temporary_path.write_bytes(buffer.getvalue())
        write_curve(self.path, result.curve)
        write_json(self.path / METRICS_FILE, result.metrics)  # Last, since it holds the status.
        (self.path / RESUME_FILE).unlink(missing_ok=True)

    def _read_status(self) -> str | None:
        """Return the status of this run, or None if the directory is absent or empty."""
        if not self.path.exists():
            return None
        if self.path.is_dir():
            names = (path.name for path in self.path.iterdir())
            if all(name == LOCK_FILE or name.endswith(TEMPORARY_FILE_SUFFIX) for name in names):
                return None
        try:
            metrics = json.loads((self.path / METRICS_FILE).read_bytes())
            identity = metrics["identity"]
            status = metrics["status"]
        except (OSError, ValueError, KeyError, TypeError):
            raise self._create_conflict_error("other files") from None
        if identity not in (self.identity, None):
            raise self._create_conflict_error("a run with other settings or data")
        return status

    def _create_conflict_error(self, content: str) -> CascnetError:
        return CascnetError(f"{self.path} already holds {content}. Choose another `output`.")


def record_startup_failure(path: Path, config: dict[str, Any], error: BaseException) -> None:
    """Record a job that could not start. A directory that holds anything else is not changed."""
    directory = RunDirectory(path, None)
    with suppress(CascnetError, OSError), directory.acquire_lock():
        directory.mark_running(config)
        directory.mark_failed(error)


def record_process_failure(path: Path, error: BaseException) -> None:
    """Record a job whose process was killed, and whose status is therefore still "running"."""
    with suppress(CascnetError, OSError):
        metrics = RunResult.from_directory(path).metrics
        directory = RunDirectory(path, metrics["identity"])
        with directory.acquire_lock():
            if metrics["status"] == "running":
                directory.mark_failed(error)


def describe_error(error: BaseException) -> str:
    """Return the message of `error`, preceded by its type unless it is a `CascnetError`."""
    return str(error) if isinstance(error, CascnetError) else f"{type(error).__name__}: {error}"
