"""Sweeps, which train one run for each combination in a grid of settings."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cascnet.orchestration.jobs import RUN_PLACEHOLDER, Job
from cascnet.orchestration.launchers import Launcher
from cascnet.runs.directory import REPORT_FILE, describe_error
from cascnet.runs.result import METRICS_FILE, RunResult
from cascnet.training.config import RunConfig, apply_overrides, build_config
from cascnet.training.datamodule import CascadeDataModule
from cascnet.training.side_inputs import check_side_inputs_read
from cascnet.utils.config import check_sweep_size
from cascnet.utils.errors import CascnetError
from cascnet.utils.logging import log

if TYPE_CHECKING:
    import polars


def sweep(
    cascades: Any,
    grid: Mapping[str, Sequence[Any]],
    output: str | os.PathLike[str],
    launcher: Mapping[str, Any] | None = None,
    **settings: Any,
) -> "polars.DataFrame":
    """Train every combination of the values in `grid`.

    A job that fails is recorded, and the others continue. A finished job is not repeated. Each
    job gets its own copy of the callback and logger objects in `grid` and `settings`.

    Args:
        cascades: `Cascades`, or a path or frame for `cascnet.read`.
        grid: Values by config key, such as `{"model": ["rpp", "gbm"], "seed": range(3)}`.
        output: The parent of the run directories, and of the sweep's `report.html`.
        launcher: The options of `Launcher`, such as `{"jobs": 2}`.
        **settings: The other arguments of `cascnet.train`.

    Returns:
        One row per job, with the columns `job` and `status`, and where they apply `folder`,
        `val METRIC`, `test METRIC`, `unread inputs` and `error`.
    """
    import polars

    base_config = build_config(**settings)
    check_sweep_size(map(len, grid.values()))
    combinations = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    # `apply_overrides` copies the base config, but not the objects among the overrides.
    configs = [
        RunConfig.from_dict(apply_overrides(base_config, deepcopy(overrides)))
        for overrides in combinations
    ]
    cascades = CascadeDataModule(cascades).cascades
    check_side_inputs_read((config.build_untrained_model() for config in configs), cascades)
    jobs = [
        Job(config, cascades, overrides, Path(output))
        for config, overrides in zip(configs, combinations, strict=True)
    ]
    job_launcher = Launcher.from_dict(launcher or {})
    rows = job_launcher.run_sweep(jobs)
    write_sweep_report(jobs, rows)
    return polars.DataFrame(rows, infer_schema_length=None)


def find_output_root(jobs: Sequence[Job]) -> Path:
    """Return the directory that contains all runs. An interpolated `output` differs by job."""
    directories = {
        next(path for path in job.directory.parents if RUN_PLACEHOLDER not in str(path))
        for job in jobs
    }
    if len(directories) == 1:
        return directories.pop()
    return Path(os.path.commonpath([directory.absolute() for directory in directories]))


def write_sweep_report(jobs: Sequence[Job], rows: Sequence[Mapping[str, Any]]) -> None:
    """Write the report of a sweep, whose results are `rows`. A failure is logged as a warning."""
    if not any("folder" in row for row in rows):
        return
    path = find_output_root(jobs) / REPORT_FILE
    try:
        from cascnet.analysis import sweep_report
        from cascnet.analysis.run_settings import collect_runs

        if path.exists() and not sweep_report.is_sweep_report(path):
            raise CascnetError("the file exists, and is not the report of a sweep.")
        runs = collect_runs(_read_results(jobs, rows))
        sweep_report.build_sweep_report(runs, sweep_report.compare_automatically(runs)).save(path)
    except Exception as error:
        log.warning(
            "Cannot write %s: %s The runs are saved; see `cascnet compare --report FILE`.",
            path,
            describe_error(error),
        )
    else:
        log.info("Wrote %s", path)


def _read_results(jobs: Sequence[Job], rows: Sequence[Mapping[str, Any]]) -> list[RunResult]:
    """Read the sweep's runs and, if it has an `output`, the runs that earlier sweeps left there."""
    directories = {Path(row["folder"]) for row in rows if "folder" in row}
    for parent in {job.directory.parent for job in jobs if job.output is not None}:
        directories |= {path.parent for path in parent.glob(f"*/{METRICS_FILE}")}
    results = []
    for directory in sorted(directories):
        with suppress(CascnetError):  # Another program's directory may have a `metrics.json` too.
            results.append(RunResult.from_directory(directory))
    return results
