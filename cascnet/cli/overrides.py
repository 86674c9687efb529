"""Expansion of `key=value` arguments into the config of each job.

Keys are checked later, against the classes that hold the defaults, so the YAML files list only
what they change, and a key that no file lists needs no `+`.
"""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, RangeSweep
from hydra.errors import HydraException

from cascnet.cli.composition import DEFAULT_CONFIG_NAME, Composition, ConfigComposer, merge_configs
from cascnet.cli.config_groups import (
    GROUP_TITLES,
    find_option_files,
    list_groups,
    resolve_directories,
)
from cascnet.cli.interpolation import (
    escape_interpolations,
    find_referenced_keys,
    register_now_resolver,
    resolve_interpolations,
)
from cascnet.cli.override_parser import VERBATIM_KEY, Override, parse_override
from cascnet.models.custom import is_file_reference
from cascnet.utils.config import check_sweep_size, set_nested_value
from cascnet.utils.errors import CascnetError, create_unknown_name_error

_RUN_KEYS = {*GROUP_TITLES, "fit", "init", "seed", "variant", "output"}


@dataclass(frozen=True)
class JobConfig:
    """The config of one job.

    Attributes:
        config: The nested settings, with interpolations resolved.
        swept_values: The overrides that distinguish it from the other jobs of its command.
        user_files: The user's config files that it was composed from.
        referenced_keys: The keys to which its interpolations referred.
    """

    config: dict[str, Any]
    swept_values: dict[str, Any]
    user_files: tuple[Path, ...]
    referenced_keys: frozenset[str]


class SearchOverrides(NamedTuple):
    """The arguments that have one value, and the others as the `space` of `cascnet.search`."""

    fixed: list[str]
    space: dict[str, Any]


def get_config_sources(arguments: Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `expand` that the `--config*` options give."""
    names = arguments.config_dir
    config_name = arguments.config_name
    if arguments.config_path:
        names = [arguments.config_path, *names]
        if not arguments.config:
            config_name = config_name or DEFAULT_CONFIG_NAME
    return {
        "config_file": arguments.config,
        "directories": resolve_directories(names),
        "config_name": config_name,
    }


def expand_overrides(
    overrides: Sequence[str],
    multirun: bool,
    config_file: str | None = None,
    directories: Sequence[Path] = (),
    config_name: str | None = None,
) -> list[JobConfig]:
    """Return a job for each combination of swept values and each variant of an experiment.

    Args:
        overrides: The `key=value` arguments.
        multirun: Whether an override may have several values.
        config_file: The path of a primary config.
        directories: The user's config directories.
        config_name: The name of a primary config in `directories`.
    """
    composer = ConfigComposer(directories, config_name, config_file)
    directories = composer.directories
    parsed = [parse_override(argument, multirun, directories) for argument in overrides]
    deletions = [item for item in parsed if item.prefix == "~"]
    assignments = {item.key: item for item in parsed if item.prefix != "~"}
    check_sweep_size(len(item.values) for item in assignments.values())
    register_now_resolver()
    groups = list_groups(directories)
    # Only callbacks accumulate. For any other group, `+group=x` selects x.
    appended_groups = {item.key for item in parsed if item.prefix == "+"} & {"callbacks"}
    compositions: dict[str, Composition] = {}
    jobs = []
    for combination in product(*(item.values for item in assignments.values())):
        values = dict(zip(assignments, combination, strict=True))
        swept_values = {key: values[key] for key in values if len(assignments[key].values) > 1}
        if is_file_reference(str(values.get("model"))):
            values["model.name"] = values.pop("model")
        selections: dict[str, str | list[str]] = {
            key: _resolve_options(key, values.pop(key), directories)
            for key, item in assignments.items()
            if item.is_group and key in values
        }
        selections |= {item.key: [] for item in deletions if item.is_group}
        cache_key = repr(selections)
        if cache_key not in compositions:
            compositions[cache_key] = composer.build_config(selections, appended_groups)
        config, user_files = compositions[cache_key]
        with add_files_to_errors(user_files):
            for variant in _expand_variants(config, values, deletions):
                referenced_keys = find_referenced_keys(variant)
                resolved = _resolve_config(variant, values)
                _drop_auxiliary_keys(resolved, [*groups, *referenced_keys])
                _resolve_callback_paths(resolved, directories)
                label = {"variant": variant["variant"]} if "variants" in config else {}
                jobs.append(JobConfig(resolved, label | swept_values, user_files, referenced_keys))
    return jobs


def parse_search_space(overrides: Sequence[str]) -> SearchOverrides:
    """Separate the arguments of `cascnet search` into fixed overrides and the search space."""
    fixed: list[str] = []
    space: dict[str, Any] = {}
    for argument in overrides:
        key = argument.lstrip("+").partition("=")[0]
        sweep: Any = None
        with suppress(HydraException):
            sweep = OverridesParser.create().parse_override(argument).value()
        if isinstance(sweep, IntervalSweep):
            space[key] = (sweep.start, sweep.end, *sweep.tags)
        elif isinstance(sweep, RangeSweep) and isinstance(sweep.range(), range):
            space[key] = sweep.range()
        elif len(values := parse_override(argument, multirun=True).values) > 1:
            space[key] = values
        else:
            fixed.append(argument)
    return SearchOverrides(fixed, space)


@contextmanager
def add_files_to_errors(user_files: Sequence[Path]) -> Iterator[None]:
    """Append the user's config files to the message of a `CascnetError`."""
    try:
        yield
    except CascnetError as error:
        if not user_files:
            raise
        raise CascnetError(f"{error} (Config: {', '.join(map(str, user_files))})") from None


def _resolve_options(key: str, value: Any, directories: Sequence[Path]) -> str | list[str]:
    """Return the existing options that `value` names. Built-in names match in any case."""
    group = key.partition("@")[0]
    options = find_option_files(group, directories)

    def resolve_name(raw_name: Any) -> str:
        name = str(raw_name).removesuffix(".yaml")
        for candidate in (name, name.lower()):
            if candidate in options:
                return candidate
        raise create_unknown_name_error(group, raw_name, options)

    if value is None:
        return []
    return list(map(resolve_name, value)) if isinstance(value, list) else resolve_name(value)


def _expand_variants(
    config: dict[str, Any], values: dict[str, Any], deletions: Sequence[Override]
) -> Iterator[dict[str, Any]]:
    """Yield a copy of `config` for each variant, with the overrides and then the variant's own."""
    config = deepcopy(config)
    for key, value in values.items():
        _set_value(config, key, _escape_existing_path(key, value))
    for deletion in deletions:
        if not deletion.is_group:
            _delete_value(config, deletion)
    if "variants" not in config:
        yield config
        return
    variants = config.pop("variants")
    is_mapping = isinstance(variants, dict) and len(variants) > 0
    if not is_mapping or not all(isinstance(item, dict | None) for item in variants.values()):
        raise CascnetError("`variants` must map names to overrides, such as a: {fit.lr: 0.01}.")
    for name, variant_values in variants.items():
        variant = deepcopy(config) | {"variant": str(name)}
        for key, value in (variant_values or {}).items():
            _set_value(variant, str(key), value)
        yield variant


def _set_value(config: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted `key`. As in Hydra, a mapping is merged into an existing one."""
    update: dict[str, Any] = {}
    set_nested_value(update, key, deepcopy(value))
    config.update(merge_configs(config, update))


def _delete_value(config: dict[str, Any], deletion: Override) -> None:
    *section_names, name = deletion.key.split(".")
    section: Any = config
    for section_name in section_names:
        section = section.get(section_name) if isinstance(section, dict) else None
    if not isinstance(section, dict) or name not in section:
        raise CascnetError(f"Cannot delete {deletion.key}: no config file sets it.")
    if deletion.values and section[name] not in deletion.values:
        raise CascnetError(
            f"Cannot delete {deletion.key}: it is {section[name]!r}, not {deletion.values[0]!r}."
        )
    del section[name]


def _escape_existing_path(key: str, value: Any) -> Any:
    is_path = isinstance(value, str) and VERBATIM_KEY.fullmatch(key)
    if is_path and Path(value).expanduser().exists():
        return escape_interpolations(value)
    return value


def _resolve_config(config: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    def is_literal_allowed(key: str) -> bool:
        # No stored config has `output`, so an unknown reference in a file's is a mistake.
        return bool(VERBATIM_KEY.fullmatch(key)) and (key != "output" or key in values)

    return resolve_interpolations(config, is_literal_allowed)


def _drop_auxiliary_keys(config: dict[str, Any], auxiliary_keys: Sequence[str]) -> None:
    """Remove the sections of custom groups, and the variables that only interpolations read."""
    for name in {key.partition(".")[0] for key in auxiliary_keys} - _RUN_KEYS:
        config.pop(name, None)
    if config.pop("hydra", None) not in (None, {"searchpath": ["pkg://cascnet.configs"]}):
        raise CascnetError("`hydra` settings are not read. Use `output` and --config-dir instead.")


def _resolve_callback_paths(config: dict[str, Any], directories: Sequence[Path]) -> None:
    """Make each `_target_` file absolute, so that the stored config works from any directory."""
    callbacks = config.get("callbacks")
    for options in callbacks.values() if isinstance(callbacks, dict) else ():
        reference = str(options.get("_target_")) if isinstance(options, dict) else ""
        if is_file_reference(reference):
            stem, suffix, class_suffix = reference.rpartition(".py")
            path = Path(stem + suffix).expanduser()
            candidates = [path, *(directory / path for directory in directories)]
            path = next((candidate for candidate in candidates if candidate.is_file()), path)
            options["_target_"] = f"{path.resolve()}{class_suffix}"
