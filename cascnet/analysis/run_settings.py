"""The settings of runs as flat mappings, in which equivalent settings have equal values."""

import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from cascnet.data.timestamps import format_duration_label, parse_duration
from cascnet.runs.data_names import FINGERPRINT_LENGTH
from cascnet.runs.result import CONFIG_FILE, METRICS_FILE, RunResult
from cascnet.utils.errors import CascnetError

type Setting = str | int | float | bool | None
type Settings = dict[str, Setting]

# Other names that `columns` accepts for a setting.
KEY_ALIASES = {
    "optimizer.name": "optimizer",
    "scheduler.name": "scheduler",
    "split.method": "split",
    "task": "task.target",
}
DURATION_KEYS = ("task.observe", "task.horizon", "data.follow_up")
# The keys that the setting `data` summarizes.
SOURCE_KEY_PREFIXES = ("data.path", "data.name", "data.simulate.")
_FIXED_OPTION_KEY = re.compile(r"(data|model|task|fit)\.\w+")
_EMPTY_VALUES = (None, False, "[]")


@dataclass(frozen=True, eq=False)
class ComparedRun:
    """A run, and its `settings` by dotted key. `model` and `data` are short names."""

    result: RunResult
    settings: Settings


def collect_runs(sources: Iterable[Any]) -> list[ComparedRun]:
    """Return the distinct runs in `sources`: runs, directories, or nested iterables of them.

    Raises:
        CascnetError: If no run is finished.
    """
    unique_results = {
        result.directory.resolve() if result.directory else result: result
        for result in _iter_results(sources)
    }
    results = sorted(unique_results.values(), key=lambda result: not result.is_finished)
    if not results or not results[0].is_finished:
        raise CascnetError(f"There is no finished run among the {len(results)} runs found.")
    runs = [
        ComparedRun(
            result, {"data": name, "model": result.model_name} | _flatten_config(result.config)
        )
        for result, name in zip(results, assign_data_names(results), strict=True)
    ]
    _resolve_split_settings(runs)
    for model_runs in group_runs(runs, ["model"]).values():
        _fill_missing_options(model_runs)
    return runs


def assign_data_names(results: Sequence[RunResult]) -> list[str]:
    """Return a name for each run's data set, which differs between different sets."""
    by_fingerprint: dict[str | None, RunResult] = {}
    for result in sorted(results, key=lambda result: not _get_origin(result)):
        if result.is_finished:
            by_fingerprint.setdefault(result.data_fingerprint, result)
    references = [
        by_fingerprint.get(result.data_fingerprint)
        or _find_same_source(result, by_fingerprint.values())
        for result in results
    ]
    origins_by_name = defaultdict(set)
    for reference in references:
        origins_by_name[reference.data_name].add(_get_origin(reference))

    def get_qualified_name(result: RunResult) -> str:
        origins = origins_by_name[result.data_name]
        if len(origins) == 1:
            return result.data_name
        return f"{result.data_name} ({_describe_origin(_get_origin(result), origins)})"

    # Equal names and reading options with different fingerprints mean that a file has changed.
    versions = defaultdict(set)
    version_keys = []
    for reference in references:
        options = sorted(item for item in reference.config["data"].items() if item[1])
        version_keys.append((get_qualified_name(reference), repr(options)))
        versions[version_keys[-1]].add(reference.data_fingerprint or "")
    return [
        f"{key[0]}-{reference.data_fingerprint[:FINGERPRINT_LENGTH]}"
        if reference.data_fingerprint and len(versions[key]) > 1
        else key[0]
        for key, reference in zip(version_keys, references, strict=True)
    ]


def get_setting(run: ComparedRun, key: str) -> Setting:
    """Return the value of `key` or of its alias, or None if the run has no such setting."""
    return run.settings.get(KEY_ALIASES.get(key, key))


def group_runs(
    runs: Iterable[ComparedRun], keys: Sequence[str]
) -> dict[tuple[Setting, ...], list[ComparedRun]]:
    """Group `runs` by their values of `keys`."""
    groups = defaultdict(list)
    for run in runs:
        groups[tuple(get_setting(run, key) for key in keys)].append(run)
    return dict(groups)


def find_varying_keys(runs: Sequence[ComparedRun]) -> list[str]:
    """Return the keys whose values differ between `runs`. A missing key counts as None."""
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    return [key for key in keys if len({run.settings.get(key) for run in runs}) > 1]


def select_independent_keys(rows: Sequence[Mapping[str, Any]], keys: Iterable[str]) -> list[str]:
    """Return those `keys` whose values in `rows` do not follow from the earlier keys' values."""
    selected: list[str] = []
    group_count = 1
    for key in keys:
        refined_count = len({tuple(row.get(name) for name in (*selected, key)) for row in rows})
        if refined_count > group_count:
            selected.append(key)
            group_count = refined_count
    return selected


def format_setting(value: Setting) -> str:
    """Return `value` in the syntax of the command line."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def format_settings(settings: Mapping[str, Setting], keys: Iterable[str], separator: str) -> str:
    """Join `key=value` for each of `keys` that `settings` has."""
    return separator.join(
        f"{key}={format_setting(settings[key])}" for key in keys if key in settings
    )


def parse_number(key: str, value: Setting) -> float | None:
    """Return a numeric setting, with a duration in seconds, or None for any other value."""
    if key in DURATION_KEYS:
        with suppress(ValueError, TypeError):
            return parse_duration(value, minimum=0)
    return None if isinstance(value, bool | str | None) else float(value)


def compute_sort_key(key: str, value: Setting) -> tuple[Hashable, ...]:
    """Order numbers and durations by size, and then text with its digits read as numbers."""
    number = parse_number(key, value)
    if number is not None:
        return (0, number)
    tokens = re.split(r"(\d+)", format_setting(value))
    return (1, *(int(token) if index % 2 else token for index, token in enumerate(tokens)))


def _iter_results(sources: Iterable[Any]) -> Iterator[RunResult]:
    for source in sources:
        if isinstance(source, RunResult):
            yield source
        elif isinstance(source, str | os.PathLike):
            yield from _read_results(Path(source).expanduser())
        else:
            yield from _iter_results(source)


def _read_results(directory: Path) -> Iterator[RunResult]:
    if not directory.is_dir():
        raise CascnetError(f"There is no directory {directory}.")
    for metrics_path in sorted(directory.rglob(METRICS_FILE)):
        if (metrics_path.parent / CONFIG_FILE).exists():
            yield RunResult.from_directory(metrics_path.parent)


def _get_origin(result: RunResult) -> tuple[str, ...]:
    """Return the parts of the data's path, or its simulation options, or nothing for a frame."""
    source = result.config["data"]
    if "simulate" in source:
        options = _flatten_config(source["simulate"])
        return tuple(format_settings(options, [key], "") for key in sorted(options))
    return PurePath(source.get("path") or "").parts


def _find_same_source(result: RunResult, finished_results: Iterable[RunResult]) -> RunResult:
    """Return a finished run with the data of the unfinished `result`, or else `result`."""
    origin = _get_origin(result)
    # A job that failed at its start stores its path as it was typed, which may be relative.
    matches = (other for other in finished_results if _get_origin(other)[-len(origin) :] == origin)
    return next(matches, result)


def _describe_origin(origin: tuple[str, ...], origins: set[tuple[str, ...]]) -> str:
    """Return the last part of `origin` that no other origin has, or else all that some lack."""
    other_origins = [set(other) for other in origins - {origin}]
    unique_parts = [part for part in origin if not any(part in other for other in other_origins)]
    if unique_parts:
        return unique_parts[-1]
    if all(len(other) == len(origin) for other in origins):
        indices = [i for i in range(len(origin)) if len({other[i] for other in origins}) > 1]
        return " ".join(origin[index] for index in indices)
    return str(PurePath(*origin))


def _flatten_config(config: Mapping[str, Any], prefix: str = "") -> Settings:
    """Map the dotted keys of a nested `config` to scalars. A list becomes text such as `[8,4]`."""
    settings: Settings = {}
    for name, value in config.items():
        key = f"{prefix}{name}"
        if prefix == "callbacks." and value == {}:
            settings[key] = True
        elif isinstance(value, dict):
            settings |= _flatten_config(value, f"{key}.")
        elif key == "task.observe" and config.get("observe_events") is not None:
            settings[key] = None
        elif key in DURATION_KEYS and (seconds := parse_number(key, value)) is not None:
            settings[key] = format_duration_label(seconds)
        elif isinstance(value, str | int | float | None):
            settings[KEY_ALIASES.get(key, key)] = value
        else:
            text = str(list(value) if isinstance(value, tuple) else value)
            settings[key] = text.replace(", ", ",")
    return settings


def _resolve_split_settings(runs: Sequence[ComparedRun]) -> None:
    """Replace the configured split method by the effective one. Finished runs must come first."""
    default_methods: dict[Setting, str] = {}
    for run in runs:
        settings = run.settings
        if run.result.is_finished:
            method = run.result.metrics["split"]["method"]
            if settings["split"] is None and method != "file":
                default_methods.setdefault(settings["data"], method)
            settings["split"] = method
        elif settings["split.file"] is not None:
            settings["split"] = "file"
        elif settings["split"] is None:
            settings["split"] = default_methods.get(settings["data"], "time")
        if settings["split"] not in ("time", "rolling"):  # No other method reads `split.purge`.
            settings["split.purge"] = True


def _fill_missing_options(runs: Sequence[ComparedRun]) -> None:
    """Treat an option that a run's release lacked as being switched off."""
    empty_options = {
        key: value
        for run in runs
        for key, value in run.settings.items()
        if value in _EMPTY_VALUES and _FIXED_OPTION_KEY.fullmatch(key)
    }
    for run in runs:
        run.settings.update(empty_options | run.settings)
