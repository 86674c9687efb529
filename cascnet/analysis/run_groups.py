"""The rows of a comparison: groups of runs that differ only in their seed and their fold."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cascnet.analysis.problems import Problem, is_problem_key
from cascnet.analysis.run_settings import (
    KEY_ALIASES,
    SOURCE_KEY_PREFIXES,
    ComparedRun,
    Setting,
    find_varying_keys,
    format_settings,
    group_runs,
)
from cascnet.data.arrays import Array
from cascnet.runs.result import RunResult

# The settings that do not influence a run's scores.
UNSCORED_KEY_PREFIXES = ("logger.", "fit.cuda_graphs")
_POOLED_KEYS = ("seed", "split.fold")


class MetricTerms(NamedTuple):
    """The terms of a metric that is a mean, aggregated per cascade over all folds.

    Attributes:
        totals: The sum of the terms, `[seed_count, cascade_count]`.
        term_counts: The number of terms, `[seed_count, cascade_count]`.
    """

    totals: Array
    term_counts: Array


@dataclass(frozen=True, eq=False)
class RunGroup:
    """The runs of one row and one problem.

    Attributes:
        name: The model's name, followed by the variant if that is unique, or else by `overrides`.
        overrides: Space-separated `key=value` pairs of the settings that distinguish the row.
        runs: The runs, of which the finished ones come first.
        problem: The problem on which they are scored.
        split_name: The split whose scores are compared.
    """

    name: str
    overrides: str
    runs: list[ComparedRun]
    problem: Problem
    split_name: str

    @cached_property
    def replicates(self) -> list[list[RunResult]]:
        """For each seed that has finished every fold, its last run of each fold."""
        folds = self._results_by_fold
        if not folds:
            return []
        seeds = [seed for seed in folds[0] if all(seed in fold for fold in folds)]
        if seeds:
            return [[fold[seed] for fold in folds] for seed in seeds]
        # Folds that were trained with different seeds are matched in order.
        return [list(results) for results in zip(*(fold.values() for fold in folds), strict=False)]

    @property
    def finished_fold_count(self) -> int:
        """The number of the problem's folds for which a run has finished."""
        return sum(map(bool, self._results_by_fold))

    def count_runs(self, *statuses: str) -> int:
        """Count the runs that have one of `statuses`."""
        return sum(run.result.metrics["status"] in statuses for run in self.runs)

    def compute_scores(self, metric: str) -> list[float]:
        """Return `metric` for each seed for which it is defined, pooled over the folds."""
        if len(self._results_by_fold) > 1 and (terms := self.get_terms(metric)):
            counts = terms.term_counts.sum(axis=1)
            return (terms.totals.sum(axis=1)[counts > 0] / counts[counts > 0]).tolist()
        scores = []
        for results in self.replicates:
            folds = [result.get_split_metrics(self.split_name) for result in results]
            values: list[Any] = [fold.get(metric) for fold in folds]
            if len(values) == 1:
                scores += [value for value in values if value is not None]
            elif None not in values:
                scores.append(float(np.average(values, weights=[fold["n"] for fold in folds])))
        return scores

    def get_terms(self, metric: str) -> MetricTerms | None:
        """Return the terms of `metric`, or None if it is not a mean over the cascades."""
        if not self.replicates or metric not in self._fold_terms[0][0][1]:
            return None
        totals = []
        term_counts = []
        for folds in self._fold_terms:
            # NaN marks a row that has no term.
            terms = [(indices, np.asarray(values[metric], float)) for indices, values in folds]
            totals.append(np.concatenate([np.bincount(i, np.nan_to_num(x)) for i, x in terms]))
            term_counts.append(np.concatenate([np.bincount(i, ~np.isnan(x)) for i, x in terms]))
        return MetricTerms(np.array(totals), np.array(term_counts))

    @cached_property
    def _results_by_fold(self) -> list[dict[Setting, RunResult]]:
        folds: dict[str, dict[Setting, RunResult]] = {
            digest: {} for digest in self.problem.fold_digests
        }
        for run in self.runs:
            if run.result.is_finished:
                folds[self.problem.label_digests[run]][run.settings["seed"]] = run.result
        return list(folds.values())

    @cached_property
    def _fold_terms(self) -> list[list[tuple[Array, dict[str, Array]]]]:
        """For each seed and fold, the cascade index of each row and the terms of each metric."""
        return [[self._compute_terms(result) for result in results] for results in self.replicates]

    def _compute_terms(self, result: RunResult) -> tuple[Array, dict[str, Array]]:
        table = result.predictions.filter(split=self.split_name)
        # Other data may hold the same cascades in another order.
        ranks = table.select(pl.col("cascade").cast(str).rank("dense") - 1).to_series()
        return ranks.to_numpy(), result.target_class.compute_terms(table)


def build_groups(
    problems: Sequence[Problem], columns: Sequence[str], split_name: str
) -> list[list[RunGroup]]:
    """Return the groups of each problem of one table, in which a row has the same name throughout.

    Args:
        problems: The problem of each column of the table.
        columns: The settings that distinguish those problems.
        split_name: The split whose scores are compared.
    """
    column_keys = {KEY_ALIASES.get(key, key) for key in columns}
    row_keys = _find_row_keys(problems)
    members = []
    variants = defaultdict(set)
    for problem in problems:
        runs_by_row = defaultdict(list)
        for run in problem.runs:
            model_name = "" if "model" in column_keys else run.result.model_name
            overrides = format_settings(run.settings, row_keys[model_name], " ")
            runs_by_row[model_name, overrides].append(run)
        for row, runs in runs_by_row.items():
            variants[row].add(None if "variant" in column_keys else runs[0].settings.get("variant"))
        members.append(runs_by_row)

    variant_counts = Counter((row[0], name) for row, names in variants.items() for name in names)

    def get_row_name(model_name: str, overrides: str) -> str:
        variant, *other_variants = variants[model_name, overrides]
        is_unique = variant and not other_variants and variant_counts[model_name, variant] == 1
        return f"{model_name} {variant if is_unique else overrides}".strip() or "all"

    return [
        [
            RunGroup(get_row_name(*row), row[1], runs, problem, split_name)
            for row, runs in runs_by_row.items()
        ]
        for problem, runs_by_row in zip(problems, members, strict=True)
    ]


def _find_row_keys(problems: Sequence[Problem]) -> dict[str, list[str]]:
    """Return the keys that vary within a column: by model, and under "" those of all models."""
    shared_keys: list[str] = []
    model_keys: dict[str, list[str]] = defaultdict(list)
    for problem in problems:
        shared_keys += _find_training_set_keys(problem)
        for (model_name,), runs in group_runs(problem.runs, ["model"]).items():
            keys = [key for key in find_varying_keys(runs) if _is_model_key(key)]
            model_keys[str(model_name)] += keys
            model_keys[""] += keys
    return {name: list(dict.fromkeys(keys + shared_keys)) for name, keys in model_keys.items()}


def _is_model_key(key: str) -> bool:
    is_ignored = key.startswith((*UNSCORED_KEY_PREFIXES, *SOURCE_KEY_PREFIXES))
    return not (is_ignored or is_problem_key(key) or key in (*_POOLED_KEYS, "variant"))


def _find_training_set_keys(problem: Problem) -> list[str]:
    """Return the data, task and split settings in which the runs of `problem` differ."""
    finished_runs = list(problem.label_digests)
    # A failed run with another task is a failure of its model's row, and not a row of its own.
    keys = [key for key in find_varying_keys(finished_runs) if is_problem_key(key)]
    keys += [key for key in find_varying_keys(problem.runs) if key.startswith("split.")]
    split_sizes = [
        {(run.result.metrics["split"]["train"], run.result.metrics["split"]["val"]) for run in runs}
        for runs in group_runs(finished_runs, ["split.purge"]).values()
    ]
    is_purge_ineffective = len(split_sizes) == 2 and split_sizes[0] == split_sizes[1]
    ignored_keys = (*_POOLED_KEYS, "split.purge") if is_purge_ineffective else _POOLED_KEYS
    return [key for key in keys if key not in ignored_keys]
