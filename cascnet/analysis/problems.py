"""The partition of runs into *problems*: sets of runs that are scored on the same labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from cascnet.analysis.run_settings import (
    SOURCE_KEY_PREFIXES,
    ComparedRun,
    find_varying_keys,
    format_settings,
)
from cascnet.tasks.splits import FOLD_METHODS
from cascnet.utils.cache import compute_digest
from cascnet.utils.errors import CascnetError
from cascnet.utils.logging import log

# The task options that define what is predicted. The others only select cascades or inputs.
TARGET_KEYS = tuple(
    f"task.{name}"
    for name in (
        *("target", "observe", "observe_events", "horizon", "size"),
        *("top_percent", "class_edges", "max_users", "picks"),
    )
)
_LABEL_COLUMNS = ("cascade", "community", "class", "observed", "growth")
_PROBLEM_SECTIONS = ("data", "task", "split")


@dataclass(frozen=True, eq=False)
class Problem:
    """Runs that share an evaluation set, or the folds of one.

    Attributes:
        label_digests: A digest of the evaluated cascades and their labels, by finished run.
        runs: The finished runs, followed by the unfinished ones.
    """

    label_digests: dict[ComparedRun, str]
    runs: list[ComparedRun]

    @property
    def fold_digests(self) -> list[str]:
        """The distinct label digests, of which there is one per fold."""
        return sorted(set(self.label_digests.values()))


def is_problem_key(key: str) -> bool:
    """Return whether `key` selects the data set, or is an option of the task or the split."""
    return key == "data" or key.partition(".")[0] in ("task", "split")


def partition_by_problem(runs: Sequence[ComparedRun], split_name: str) -> list[Problem]:
    """Partition `runs` by the labels of their split `split_name`, keeping folds together."""
    label_digests = {
        run: _compute_label_digest(run, split_name) for run in runs if run.result.is_finished
    }
    digests_by_series = defaultdict(set)
    for run, digest in label_digests.items():
        if run.settings["split"] in FOLD_METHODS:
            digests_by_series[run.result.data_fingerprint, _get_problem_settings(run)].add(digest)
    linked_digests = {digest: frozenset([digest]) for digest in label_digests.values()}
    for digests in digests_by_series.values():
        union = frozenset().union(*(linked_digests[digest] for digest in digests))
        linked_digests.update(dict.fromkeys(union, union))
    members: dict[frozenset[str], dict[ComparedRun, str]] = defaultdict(dict)
    for run, digest in label_digests.items():
        members[linked_digests[digest]][run] = digest
    problems = [Problem(digests, list(digests)) for digests in members.values()]

    # An unfinished run has no labels, so it is assigned by its settings.
    unfinished_runs = [run for run in runs if not run.result.is_finished]
    if len(problems) <= 1:
        targets = {_get_target_settings(run) for run in label_digests}
        related_runs = [
            run for run in unfinished_runs if not targets or _get_target_settings(run) in targets
        ]
        if omitted_count := len(unfinished_runs) - len(related_runs):
            log.warning("%d failed or unfinished runs of another task are omitted.", omitted_count)
        return [Problem(label_digests, [*label_digests, *related_runs])]
    for problem in problems:
        settings = {_get_problem_settings(run) for run in problem.runs}
        problem.runs.extend(r for r in unfinished_runs if _get_problem_settings(r) in settings)
    return problems


def find_distinguishing_keys(problems: Sequence[Problem]) -> list[str]:
    """Return the settings that differ between `problems`, starting with the most general."""
    runs = [run for problem in problems for run in problem.label_digests]
    keys = [
        key
        for key in find_varying_keys(runs)
        if key.partition(".")[0] in _PROBLEM_SECTIONS
        and not key.startswith(SOURCE_KEY_PREFIXES)
        and key != "split.fold"
    ]
    general_keys = ["data", *TARGET_KEYS, "split"]
    keys = [key for key in general_keys if key in keys] + sorted(
        (key for key in keys if key not in general_keys), key=lambda key: not is_problem_key(key)
    )
    # A key that varies within a problem distinguishes its rows, so it is the last resort.
    constant_keys = [
        key for key in keys if all(len(_get_values(problem, [key])) <= 1 for problem in problems)
    ]
    if _count_distinct(problems, constant_keys) == len(problems):
        return constant_keys
    return constant_keys + [key for key in keys if key not in constant_keys]


def find_separating_keys(problems: Sequence[Problem]) -> list[str]:
    """Return a short list of settings whose values tell all of `problems` apart."""
    keys: list[str] = []
    for key in find_distinguishing_keys(problems):
        if _count_distinct(problems, [*keys, key]) > _count_distinct(problems, keys):
            keys.append(key)
    return keys


def describe_problems(problems: Sequence[Problem], keys: Sequence[str]) -> list[str]:
    """Label each problem by its values of `keys`, and by its labels' digest if those are shared."""
    labels = [format_settings(problem.runs[0].settings, keys, ", ") for problem in problems]
    return [
        label if labels.count(label) == 1 else f"{label}, labels {problem.fold_digests[0][:6]}"
        for label, problem in zip(labels, problems, strict=True)
    ]


def create_mismatch_error(
    problems: Sequence[Problem], columns: Sequence[str], missing_keys: Sequence[str]
) -> CascnetError:
    """Return the error for `problems` in one column, which `missing_keys` would separate."""
    first_name, second_name = (
        str(problem.runs[0].result.directory or problem.runs[0].result) for problem in problems[:2]
    )
    keys = find_separating_keys(problems[:2])
    section, _, option = keys[0].partition(".") if keys else ("labels", "", "")
    difference = f"{section} ({option})" if option else section
    remedy = "Pass --separately for one table each."
    if missing_keys:
        remedy = (
            f"Add {', '.join(missing_keys)} to the columns, as in "
            f"--columns {','.join([*columns, *missing_keys])}, or pass --separately."
        )
    return CascnetError(
        f"{first_name} and {second_name} differ in their {difference}, so they are scored on "
        f"different cascades or labels, and cannot be ranked together. {remedy}"
    )


def _compute_label_digest(run: ComparedRun, split_name: str) -> str:
    """Return a digest of the target and the labeled cascades, which ignores their order."""
    table = run.result.predictions.filter(split=split_name)
    labels = table.select(
        pl.col(name).cast(pl.Float64 if name in ("observed", "growth") else pl.String)
        for name in _LABEL_COLUMNS
        if name in table.columns
    )
    target_settings = [run.settings.get(key) for key in TARGET_KEYS]
    return compute_digest(target_settings, labels.hash_rows().sort().to_numpy())


def _get_target_settings(run: ComparedRun) -> tuple[Any, ...]:
    return tuple(run.settings.get(key) for key in TARGET_KEYS)


def _get_problem_settings(run: ComparedRun) -> frozenset[tuple[str, object]]:
    """Return the settings that the folds of one problem share."""
    return frozenset(
        item for item in run.settings.items() if is_problem_key(item[0]) and item[0] != "split.fold"
    )


def _get_values(problem: Problem, keys: Sequence[str]) -> frozenset[tuple[object, ...]]:
    return frozenset(tuple(run.settings.get(key) for key in keys) for run in problem.label_digests)


def _count_distinct(problems: Sequence[Problem], keys: Sequence[str]) -> int:
    return len({_get_values(problem, keys) for problem in problems})
