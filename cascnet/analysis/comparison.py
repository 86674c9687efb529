"""Ranking of groups of runs, with confidence intervals for their differences from a baseline."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from cascnet.analysis.bootstrap import compute_paired_interval
from cascnet.analysis.problems import (
    Problem,
    create_mismatch_error,
    describe_problems,
    find_distinguishing_keys,
    find_separating_keys,
    is_problem_key,
    partition_by_problem,
)
from cascnet.analysis.run_groups import UNSCORED_KEY_PREFIXES, RunGroup, build_groups
from cascnet.analysis.run_settings import (
    KEY_ALIASES,
    ComparedRun,
    Setting,
    collect_runs,
    compute_sort_key,
    find_varying_keys,
    format_setting,
    get_setting,
    group_runs,
)
from cascnet.tasks.splits import FOLD_METHODS
from cascnet.utils.errors import CascnetError, create_unknown_name_error
from cascnet.utils.logging import log

SPLIT_NAMES = ("val", "test")
DEFAULT_BASELINE_VARIANT = "full"
# The columns of a comparison that are not settings. The pivoted settings precede them.
RESULT_SCHEMA: dict[str, Any] = {
    "name": pl.String,
    "metric": pl.String,
    "mean": pl.Float64,
    "std": pl.Float64,
    "n": pl.Int64,
    "failures": pl.Int64,
    "unfinished": pl.Int64,
    "seconds": pl.Float64,
    "settings": pl.String,
    "baseline": pl.Boolean,
    "difference": pl.Float64,
    "low": pl.Float64,
    "high": pl.Float64,
    "best": pl.Boolean,
    "tied": pl.Boolean,
    "folds": pl.Int64,
    "missing_folds": pl.Int64,
    "part": pl.String,
}

type Names = str | Sequence[str] | None


def compare(
    *runs: Any,
    baseline: str | None = None,
    metric: Names = None,
    part: Literal["val", "test"] = "test",
    separately: bool = False,
    columns: Names = None,
) -> pl.DataFrame:
    """Rank groups of runs that differ only in their seed and their fold.

    Runs are ranked together if they are scored on the same cascades and labels, whatever they
    were trained on. `cascnet.format_comparison` renders the result as LaTeX or Markdown.

    Args:
        runs: Runs, run directories, or directories that contain runs at any depth.
        baseline: The name of a group or a model, or the directory of one of the group's runs. The
            default is an experiment's variant `full` if it exists, and the best group otherwise.
        metric: One or more metrics, as a list or as "a,b". The default is the task's main metric.
        part: The split whose scores are compared.
        separately: Whether runs of one column that are scored on different cascades or labels
            are ranked separately, under the label `setting`. By default, they raise an error.
        columns: Settings such as `data` or `task.observe`, as a list or as "a,b". Each
            combination of their values is ranked on its own.

    Returns:
        One row per combination of `columns`, metric and group, with the best group first, and a
        column for each setting that varies. `low` and `high` bound a 95% bootstrap interval of the
        `difference` from the baseline. The bootstrap resamples the cascades, identically for both
        groups, and the seeds of each group. `tied` is whether the interval of the difference from
        the `best` group contains 0.
    """
    return compare_runs(collect_runs(runs), baseline, metric, part, separately, columns)


def compare_runs(
    runs: Sequence[ComparedRun],
    baseline: str | None = None,
    metric: Names = None,
    part: str = "test",
    separately: bool = False,
    columns: Names = None,
) -> pl.DataFrame:
    """Compare `runs`, which `collect_runs` returned. The other arguments are those of `compare`."""
    if part not in SPLIT_NAMES:
        raise create_unknown_name_error("part", part, SPLIT_NAMES)
    metrics = parse_names("metric", metric)
    _check_names("metric", metrics, _list_metrics(runs, part))
    column_keys = parse_names("columns", columns)
    _check_names("column", column_keys, [*(key for r in runs for key in r.settings), *KEY_ALIASES])
    rows = []
    for label, problems in _partition_tables(runs, column_keys, part, separately).items():
        for groups in build_groups(problems, column_keys, part):
            if "split.fold" not in column_keys:
                _warn_about_missing_folds(groups)
            column_runs = groups[0].problem.runs
            available_metrics = _list_metrics(column_runs, part)
            for name in metrics or [column_runs[0].result.primary_metric]:
                if name in available_metrics or not available_metrics:
                    ranking = _rank_groups(groups, baseline, name, is_required=not column_keys)
                    rows += [(group, {"setting": label} | row) for group, row in ranking]
    if baseline is not None and not any(row["baseline"] for _, row in rows):
        raise create_unknown_name_error("baseline", baseline, {row["name"]: 0 for _, row in rows})
    return _build_frame(rows, column_keys, _list_swept_keys(runs), separately)


def parse_names(parameter: str, names: Names) -> list[str]:
    """Return the distinct items of a list, or of a comma-separated string."""
    if names is None:
        return []
    items = names.split(",") if isinstance(names, str) else names
    if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
        raise CascnetError(f"{parameter} must be a list of names or a string, not {names!r}.")
    return list(dict.fromkeys(item.strip() for item in items if item.strip()))


def partition_columns(
    runs: Sequence[ComparedRun], columns: Sequence[str], split_name: str
) -> list[list[Problem]]:
    """Return the problems of each combination of `columns`, in the natural order of the values."""
    runs_by_values = group_runs(runs, columns)
    ordered_values = sorted(
        runs_by_values, key=lambda values: list(map(compute_sort_key, columns, values))
    )
    return [partition_by_problem(runs_by_values[values], split_name) for values in ordered_values]


def find_missing_columns(partitions: Sequence[Sequence[Problem]]) -> list[str]:
    """Return the further settings that leave one problem in each of the columns `partitions`."""
    keys = (key for problems in partitions for key in find_separating_keys(problems))
    return list(dict.fromkeys(keys))


def _check_names(description: str, names: Sequence[str], valid_names: Sequence[str]) -> None:
    for name in names:
        if name not in valid_names:
            raise create_unknown_name_error(description, name, dict.fromkeys(valid_names))


def _list_metrics(runs: Sequence[ComparedRun], split_name: str) -> list[str]:
    names = (
        name
        for run in runs
        if run.result.is_finished
        for name, value in run.result.get_split_metrics(split_name).items()
        if isinstance(value, float | None)
    )
    return list(dict.fromkeys(names))


def _list_swept_keys(runs: Sequence[ComparedRun]) -> list[str]:
    """Return the settings that vary, except a model's options that vary only between models."""
    keys = [key for key in find_varying_keys(runs) if is_problem_key(key) or key == "variant"]
    for model_runs in group_runs(runs, ["model"]).values():
        keys += find_varying_keys(model_runs)
    return [
        key
        for key in dict.fromkeys(["model", "data", *keys])
        if key not in ("seed", "split.fold") and not key.startswith(UNSCORED_KEY_PREFIXES)
    ]


def _partition_tables(
    runs: Sequence[ComparedRun], columns: Sequence[str], split_name: str, separately: bool
) -> dict[str, list[Problem]]:
    """Return the problem of each column, by the label of each table."""
    partitions = partition_columns(runs, columns, split_name)
    mixed_problems = next((problems for problems in partitions if len(problems) > 1), None)
    if mixed_problems and not separately:
        raise create_mismatch_error(mixed_problems, columns, find_missing_columns(partitions))
    keys = (key for problems in partitions for key in find_distinguishing_keys(problems))
    label_keys = list(dict.fromkeys(keys)) or ([] if columns else ["data"])
    tables = defaultdict(list)
    for problems in partitions:
        labels = describe_problems(problems, label_keys)
        for label, problem in zip(labels, problems, strict=True):
            tables[label].append(problem)
    return tables


def _warn_about_missing_folds(groups: Sequence[RunGroup]) -> None:
    fold_count = len(groups[0].problem.fold_digests)
    settings = groups[0].problem.runs[0].settings
    if settings["split"] in FOLD_METHODS and fold_count not in (0, settings["split.folds"]):
        log.warning(
            "Only %d of split.folds=%s folds of %s have a finished run.",
            fold_count,
            settings["split.folds"],
            settings["data"],
        )


def _rank_groups(
    groups: Sequence[RunGroup], baseline: str | None, metric: str, is_required: bool
) -> list[tuple[RunGroup, dict[str, Any]]]:
    """Return each group of one problem with its row, best first.

    `is_required` is whether it is an error that `baseline` identifies none of the groups.
    """
    rows = {group: _summarize_group(group, metric) for group in groups}
    target_class = groups[0].runs[0].result.target_class
    sign = -1 if metric in target_class.maximized_metrics else 1
    has_direction = metric in target_class.maximized_metrics | target_class.minimized_metrics

    def get_sort_key(group: RunGroup) -> float:
        mean = rows[group]["mean"]
        return np.inf if mean is None else sign * mean

    ranked_groups = sorted(rows, key=get_sort_key)
    complete_groups = [group for group in ranked_groups if group.replicates]
    baseline_group = _find_baseline(complete_groups, baseline, is_required)
    best_group = ranked_groups[0]
    for group, row in rows.items():
        row["baseline"] = group is baseline_group
        if row["mean"] is None:
            continue
        interval = None
        if baseline_group and not row["baseline"] and rows[baseline_group]["mean"] is not None:
            row["difference"] = row["mean"] - rows[baseline_group]["mean"]
            interval = _compute_interval(group, baseline_group, metric)
            row["low"], row["high"] = interval or (None, None)
        row["best"] = has_direction and row["mean"] == rows[best_group]["mean"]
        if row["best"]:
            row["tied"] = False
        elif has_direction:
            if baseline_group is not best_group:
                interval = _compute_interval(group, best_group, metric)
            row["tied"] = interval and interval[0] <= 0 <= interval[1]
    return [(group, rows[group]) for group in ranked_groups]


def _summarize_group(group: RunGroup, metric: str) -> dict[str, Any]:
    """Return the row of `group`, with nulls in the columns that depend on other groups."""
    scores = group.compute_scores(metric)
    durations_seconds = [
        sum(result.metrics["timings"]["total_seconds"] for result in results)
        for results in group.replicates
    ]
    return dict.fromkeys(RESULT_SCHEMA) | {
        "name": group.name,
        "metric": metric,
        "mean": float(np.mean(scores)) if scores else None,
        "std": float(np.std(scores, ddof=1)) if len(scores) > 1 else None,
        "n": len(group.replicates),
        "failures": group.count_runs("failed"),
        "unfinished": group.count_runs("running", "interrupted"),
        "seconds": float(np.mean(durations_seconds)) if durations_seconds else None,
        "settings": group.overrides,
        "best": False,
        "folds": group.finished_fold_count,
        "missing_folds": len(group.problem.fold_digests) - group.finished_fold_count,
        "part": group.split_name,
    }


def _compute_interval(
    group: RunGroup, reference_group: RunGroup, metric: str
) -> tuple[float, float] | None:
    """Return the interval of the difference in `metric`, or None if it is not a mean."""
    terms = group.get_terms(metric)
    reference = reference_group.get_terms(metric)
    if terms is None or reference is None:
        return None
    return compute_paired_interval(terms.totals, reference.totals, reference.term_counts[0])


def _find_baseline(
    ranked_groups: list[RunGroup], baseline: str | None, is_required: bool
) -> RunGroup | None:
    """Return the group that `baseline` identifies. A group's name takes precedence over aliases."""
    if baseline is None:
        defaults = [g for g in ranked_groups if DEFAULT_BASELINE_VARIANT in _get_aliases(g)]
        return next(iter(defaults or ranked_groups), None)

    matches = [group for group in ranked_groups if group.name == baseline]
    if not matches:
        queries = {str(baseline), str(Path(baseline).expanduser().resolve())}
        matches = [group for group in ranked_groups if queries & _get_aliases(group)]
    if not matches and is_required:
        raise create_unknown_name_error(
            "baseline", baseline, [group.name for group in ranked_groups]
        )
    if len(matches) > 1:
        raise create_unknown_name_error(
            "or ambiguous baseline", baseline, [group.name for group in matches]
        )
    return matches[0] if matches else None


def _get_aliases(group: RunGroup) -> set[str | None]:
    """Return the strings besides its name that can identify `group` as the baseline."""
    results = [result for replicate in group.replicates for result in replicate]
    model_name = results[0].model_name
    return {
        model_name,
        f"model={model_name}",
        results[0].config.get("variant"),
        group.overrides,
        *group.overrides.split(),
        *(str(result.directory.resolve()) for result in results if result.directory),
    }


def _build_frame(
    rows: Sequence[tuple[RunGroup, dict[str, Any]]],
    columns: Sequence[str],
    swept_keys: Sequence[str],
    has_labels: bool,
) -> pl.DataFrame:
    def build_settings(keys: Sequence[str]) -> list[pl.Series]:
        return [
            _build_series(key, [get_setting(group.runs[0], key) for group, _ in rows])
            for key in keys
        ]

    schema = ({"setting": pl.String} if has_labels else {}) | RESULT_SCHEMA
    results = [pl.Series(name, [row[name] for _, row in rows], schema[name]) for name in schema]
    other_keys = [key for key in swept_keys if key not in columns]
    return pl.DataFrame([*build_settings(columns), *results, *build_settings(other_keys)])


def _build_series(key: str, values: list[Setting]) -> pl.Series:
    """Return the values of a setting with their type, or as text if they have several."""
    value_types = {type(value) for value in values if value is not None}
    if value_types == {int, float}:
        return pl.Series(key, values, pl.Float64)
    if len(value_types) == 1:
        return pl.Series(key, values)
    return pl.Series(key, [None if v is None else format_setting(v) for v in values], pl.String)
