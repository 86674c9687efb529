"""The HTML report of a sweep: its table, and plots of a metric against each swept setting."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from cascnet.analysis.comparison import (
    compare_runs,
    find_missing_columns,
    partition_columns,
)
from cascnet.analysis.comparison_formats import format_comparison
from cascnet.analysis.html_report import HtmlReport
from cascnet.analysis.plots.sweeps import draw_sweep_plots
from cascnet.analysis.problems import TARGET_KEYS
from cascnet.analysis.run_settings import ComparedRun, find_varying_keys, select_independent_keys

TITLE = "cascnet: comparison of runs"
MAX_PLOT_COUNT = 24
_TITLE_SEARCH_BYTES = 1024


class SweepReport(HtmlReport):
    """A report that can hold a comparison's table."""

    def add_comparison(self, table: pl.DataFrame) -> None:
        """Append a result of `compare`, with its legend."""
        self._elements.append(format_comparison(table, "html"))


def build_sweep_report(runs: Sequence[ComparedRun], table: pl.DataFrame) -> SweepReport:
    """Return a report with `table`, its plots, and the errors of the `runs` that it compares."""
    report = SweepReport(TITLE)
    report.add_comparison(table)
    plots = list(islice(draw_sweep_plots(table), MAX_PLOT_COUNT + 1))
    if plots:
        report.add_heading("Scores against each setting")
        report.add_plots(*plots[:MAX_PLOT_COUNT])
        if table["std"].is_not_null().any():
            report.add_paragraph("Error bars span one standard deviation over seeds on each side.")
    if len(plots) > MAX_PLOT_COUNT:
        report.add_paragraph(f"Only the first {MAX_PLOT_COUNT} plots are shown.")
    errors = [
        (result.directory.name, result.metrics["status"], result.metrics.get("error", ""))
        for result in (run.result for run in runs)
        if result.directory and not result.is_finished
    ]
    if errors:
        report.add_heading("Runs without scores")
        report.add_table(["run", "status", "error"], errors)
    return report


def compare_automatically(
    runs: Sequence[ComparedRun], part: str = "test", **options: Any
) -> pl.DataFrame:
    """Compare `runs`, with the swept data and task settings as columns.

    Other settings that change the test set, such as `split.seed`, become columns too.
    """
    task_keys = [key for key in find_varying_keys(runs) if key.startswith("task.")]
    task_keys.sort(key=lambda key: key not in TARGET_KEYS)
    keys = select_independent_keys([run.settings for run in runs], ["data", *task_keys])
    keys += find_missing_columns(partition_columns(runs, keys, part))
    is_mixed = any(len(problems) > 1 for problems in partition_columns(runs, keys, part))
    return compare_runs(runs, columns=keys, part=part, separately=is_mixed, **options)


def is_sweep_report(path: Path) -> bool:
    """Return whether the file at `path` is a report that `build_sweep_report` produced."""
    with path.open("rb") as file:
        return f"<title>{TITLE}</title>".encode() in file.read(_TITLE_SEARCH_BYTES)
