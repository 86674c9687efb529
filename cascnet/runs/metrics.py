"""The content of a run's `metrics.json`."""

from typing import Any, Literal, Required, TypedDict

FORMAT_VERSION = 1

RunStatus = Literal["running", "finished", "interrupted", "failed"]


class RunMetrics(TypedDict, total=False):
    """The status of a run and, once it is finished, its results.

    Attributes:
        format_version: The version of the run directory's format.
        status: How far the run has come.
        identity: A digest of its settings and data, or None if it failed before reading the data.
        error: The message of a run that failed or was interrupted.
        val: The metrics of the validation split.
        test: The metrics of the test split.
        baselines: The test metrics of each baseline, for a size target.
        data: The fingerprint, repairs and filter counts of the data.
        split: The method and the sizes of the splits.
        fit: The device, the number of epochs, and the model's own report.
        timings: Durations in seconds.
        versions: The versions of Python and of the main libraries.
    """

    format_version: Required[int]
    status: Required[RunStatus]
    identity: Required[str | None]
    error: str
    val: dict[str, Any]
    test: dict[str, Any]
    baselines: dict[str, dict[str, Any]]
    data: dict[str, Any]
    split: dict[str, Any]
    fit: dict[str, Any]
    timings: dict[str, float]
    versions: dict[str, str]


def create_run_metrics(identity: str | None, status: RunStatus) -> RunMetrics:
    """Return the metrics of a run that has no results yet."""
    return {"format_version": FORMAT_VERSION, "status": status, "identity": identity}
