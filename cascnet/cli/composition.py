"""Composition of config files by their defaults lists.

Hydra expands the defaults lists, and the files are merged here. `hydra.compose` would reject a
group that the primary config does not list, let a file's values win over a group selected on the
command line, and be unable to replace a section of a stored config. Hence the use of Hydra's
internal modules, and the upper bound on its version.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, override

import yaml
from hydra import version
from hydra._internal import defaults_list
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.utils import create_config_search_path
from hydra.core.config_store import ConfigStore
from hydra.core.default_element import ResultDefault
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cascnet.cli.config_groups import GROUP_TITLES, PACKAGE_DIRECTORY
from cascnet.data.readers.text import require_file
from cascnet.utils.config import get_parameter_defaults
from cascnet.utils.errors import CascnetError, create_unknown_name_error

# The selected option or options of each group.
type Selections = Mapping[str, str | list[str]]

DEFAULT_CONFIG_NAME = "config"
# Names in Hydra's ConfigStore: the generated defaults list, an empty config that separates its
# entries, and the content of `--config`.
_ROOT_NAME = "_cascnet_root_"
_SEPARATOR_NAME = "_cascnet_separator_"
_FILE_NAME = "_cascnet_file_"
# The sections whose options are valid only with their `name`.
_NAMED_SECTIONS = ("optimizer", "scheduler")


class Composition(NamedTuple):
    """A merged config whose interpolations are unresolved, and the user's files that it used."""

    config: dict[str, Any]
    user_files: tuple[Path, ...]


@dataclass(frozen=True)
class _Entry:
    """An entry of the generated defaults list: a config group, or one config by its name."""

    group: str | None = None
    config_name: str | None = None


class ConfigComposer:
    """Composes a primary config with options of config groups.

    Args:
        directories: The user's config directories, which are searched before the package's.
        config_name: The name of the primary config in `directories`.
        config_file: The path of the primary config. If it has a defaults list, its directory is
            searched too.
    """

    def __init__(
        self,
        directories: Sequence[Path] = (),
        config_name: str | None = None,
        config_file: str | None = None,
    ) -> None:
        if config_name and config_file:
            raise CascnetError("Give --config or --config-name, not both.")
        version.setbase("1.3")
        self.directories = list(directories)
        self._primary_name = config_name and config_name.removesuffix(".yaml")
        self._file_path = None
        ConfigStore.instance().store(_SEPARATOR_NAME, {})
        if config_file:
            self._file_path = require_file(config_file)
            content = _read_config_file(self._file_path)
            if "defaults" in content:
                self.directories.append(self._file_path.parent)
            ConfigStore.instance().store(_FILE_NAME, content)
            self._primary_name = _FILE_NAME
        self._repository = _Repository(self.directories, self._file_path)
        if self._primary_name and not self._repository.find_path(self._primary_name):
            names = [path.stem for directory in directories for path in directory.glob("*.yaml")]
            raise create_unknown_name_error("--config-name", config_name, names)

    def build_config(
        self, selections: Selections, appended_groups: Collection[str] = ()
    ) -> Composition:
        """Merge the primary config, then the selected experiment, then the other selections.

        A selection replaces the options that files select, unless it is in `appended_groups`.
        """
        overrides = {}
        appended_entries = []
        for selected_group, options in selections.items():
            if selected_group in appended_groups:
                names = options if isinstance(options, list) else [options]
                appended_entries += [
                    _Entry(config_name=f"{selected_group}/{name}") for name in names
                ]
            else:
                overrides[selected_group] = options
        entries, defaults = self._resolve_defaults(overrides, appended_entries)
        config: dict[str, Any] = {}
        layer: dict[str, Any] = {}
        remaining_entries = iter(entries)
        paths = []
        for default in defaults:
            if default.config_path == _SEPARATOR_NAME:
                group = next(remaining_entries).group
                if group in _NAMED_SECTIONS and group in overrides and group in config:
                    self._restore_section_name(config, group, overrides)
                _drop_replaced_options(config, layer, group)
                config = merge_configs(config, layer)
                layer = {}
            elif default.config_path != _ROOT_NAME:
                layer = merge_configs(layer, self._load_default(default))
                paths.append(self._repository.find_path(str(default.config_path)))
        for group, options in overrides.items():
            if options == []:
                config.pop(group, None)
        user_files = [path for path in paths if path and PACKAGE_DIRECTORY not in path.parents]
        return Composition(config, tuple(dict.fromkeys(user_files)))

    def _restore_section_name(
        self, config: dict[str, Any], group: str, overrides: Selections
    ) -> None:
        """Set the section's `name` to that for which the files' options were written.

        The override of `group` has already replaced that name in the files' defaults lists.
        """
        other_overrides = {key: value for key, value in overrides.items() if key != group}
        with suppress(CascnetError, KeyError, TypeError):  # The files need not select a name.
            name = self.build_config(other_overrides).config[group]["name"]
            config[group] = config[group] | {"name": name}

    def _resolve_defaults(
        self, selections: Selections, appended_entries: list[_Entry]
    ) -> tuple[list[_Entry], list[ResultDefault]]:
        """Return the generated defaults list, and the configs to which Hydra expands it."""
        overrides = OverridesParser.create().parse_overrides(
            [f"{group}={_quote_options(options)}" for group, options in selections.items()]
        )
        # Groups that only a file overrides go before that file, so that its own values win.
        leading_groups: list[str] = []
        following_groups: list[str] = []
        while True:
            entries = _create_entries(leading_groups)
            if self._primary_name:
                entries.append(_Entry(config_name=f"{self._primary_name}@_global_"))
            entries += _create_entries(following_groups) + _create_entries(list(selections))
            entries += appended_entries
            self._store_root(entries)
            state = defaults_list.Overrides(self._repository, overrides)
            defaults = self._expand_root(state)
            unused = {key: item for key, item in state.override_metadata.items() if not item.used}
            if not unused:
                return entries, defaults
            group, metadata = next(iter(unused.items()))
            config_name = metadata.containing_config_path or ""
            if _Entry(group) in entries or not self._repository.group_exists(group):
                path = self._repository.find_path(config_name)
                raise CascnetError(f"{path} overrides {group!r}, which is not a config group.")
            if config_name.partition("/")[0] in selections:
                following_groups.append(group)
            else:
                leading_groups.append(group)

    def _expand_root(self, state: defaults_list.Overrides) -> list[ResultDefault]:
        """Expand the generated defaults list. Unlike in Hydra, a group may occur twice in it."""
        root = defaults_list._create_root(config_name=_ROOT_NAME, with_hydra=False)
        try:
            tree = defaults_list._create_defaults_tree(
                self._repository,
                root,
                is_root_config=True,
                skip_missing=False,
                interpolated_subtree=False,
                overrides=state,
            )
        except RecursionError:
            path = self._repository.last_path
            raise CascnetError(f"The defaults list of {path} includes itself.") from None
        except CascnetError:
            raise
        except (HydraException, OmegaConfBaseException, ValueError) as error:
            raise self._convert_error(error) from None
        return defaults_list._tree_to_list(tree)

    def _store_root(self, entries: Sequence[_Entry]) -> None:
        defaults: list[Any] = []
        for entry in entries:
            item = {entry.group: None} if entry.group else entry.config_name
            defaults += [item, _SEPARATOR_NAME]
        ConfigStore.instance().store(_ROOT_NAME, {"defaults": [*defaults, "_self_"]})

    def _load_default(self, default: ResultDefault) -> dict[str, Any]:
        """Return the content of one config, nested under its package."""
        name = str(default.config_path)
        result = self._repository.load_config(name)
        assert result is not None
        content: Any = OmegaConf.to_container(result.config)
        content.pop("defaults", None)
        if default.package == "experiment" or str(default.package).startswith("experiment."):
            path = self._repository.find_path(name)
            raise CascnetError(f"{path} must start with the line `# @package _global_`.")
        for key in reversed(default.package.split(".") if default.package else []):
            content = {key: content}
        return content

    def _convert_error(self, error: Exception) -> CascnetError:
        """Return Hydra's error as one line, with file paths in place of config names."""
        message = " ".join(str(error).partition("Config search path:")[0].split())
        match = re.match(r"In '?([^':]+)'?: ", message)
        path = self._repository.last_path
        if match:
            message = message[match.end() :]
            path = self._repository.find_path(match[1]) or path
        return CascnetError(f"Cannot compose {path or 'the config'}: {message}")


class _Repository(ConfigRepository):
    """Hydra's repository of configs, with errors that name the file.

    Attributes:
        last_path: The most recently loaded file that has a defaults list.
    """

    def __init__(self, directories: Sequence[Path], file_path: Path | None) -> None:
        self._directories = [*directories, PACKAGE_DIRECTORY]
        self._file_path = file_path
        self._cache: dict[str, ConfigResult | None] = {}
        self.last_path: Path | None = None
        search_path = create_config_search_path(None)
        for directory in reversed(self._directories):
            search_path.prepend("cascnet", f"file://{directory.absolute()}")
        super().__init__(search_path)

    def find_path(self, name: str) -> Path | None:
        """Return the file of the config `name`, if it has one."""
        if name == _FILE_NAME:
            return self._file_path
        file_name = f"{name.removesuffix('.yaml')}.yaml"
        paths = (directory / file_name for directory in self._directories)
        return next((path for path in paths if path.is_file()), None)

    @override
    def load_config(self, config_path: str) -> ConfigResult | None:
        path = self.find_path(config_path)
        if path is None:
            return super().load_config(config_path)
        if config_path not in self._cache:
            self._cache[config_path] = self._load_file(config_path, path)
        result = self._cache[config_path]
        if result and result.defaults_list:
            self.last_path = path
        return result

    def _load_file(self, name: str, path: Path) -> ConfigResult | None:
        with _report_file_errors(path):
            result = super().load_config(name)
        if result is None or not OmegaConf.is_dict(result.config):
            raise CascnetError(f"{path} must hold a mapping of config sections.")
        # Hydra accepts overrides only at the end of a list, although their position has no effect.
        defaults = sorted(result.defaults_list or [], key=lambda default: default.is_override())
        if name == DEFAULT_CONFIG_NAME:  # A user's `config` that includes `config` means ours.
            self_references = (name, f"/{name}")
            defaults = [
                item for item in defaults if getattr(item, "path", None) not in self_references
            ]
        result.defaults_list = defaults
        return result


def merge_configs(base: Mapping[str, Any], update: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` with the values of `update`, merging nested mappings."""
    merged = dict(base)
    for key, value in update.items():
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = merge_configs(merged[key], value)
        else:
            merged[key] = value
    return merged


def _create_entries(groups: Sequence[str]) -> list[_Entry]:
    """Order the built-in groups as in `GROUP_TITLES`, with custom groups after them."""
    built_in_groups = [group for group in GROUP_TITLES if group in groups]
    custom_groups = [group for group in groups if group not in GROUP_TITLES]
    return [_Entry(group) for group in built_in_groups + custom_groups]


def _quote_options(options: str | list[str]) -> str:
    if isinstance(options, list):
        return f"[{','.join(map(_quote_options, options))}]"
    return QuotedString(options, Quote.single).with_quotes()


def _drop_replaced_options(
    config: dict[str, Any], layer: Mapping[str, Any], group: str | None
) -> None:
    """Remove from `config` the options of a model, optimizer or data set that `layer` replaces."""

    def is_replaced(section: str, *keys: str) -> bool:
        sections = [config.get(section), layer.get(section)]
        if not all(isinstance(options, dict) for options in sections):
            return False
        old_values = {key: config[section][key] for key in keys if key in config[section]}
        new_values = {key: layer[section][key] for key in keys if key in layer[section]}
        return bool(old_values and new_values) and old_values != new_values

    for section in _NAMED_SECTIONS:
        if is_replaced(section, "name"):
            del config[section]
    if group == "data" and is_replaced("data", "path", "simulate"):
        del config["data"]
    if is_replaced("model", "name") and "${" not in str(config["model"]["name"]):
        config["model"] = _select_changed_options(config["model"])


def _select_changed_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the model options that differ from their defaults, and so carry over to another."""
    if options["name"] is None or len(options) == 1:
        return options
    from cascnet.models.registry import get_model_class

    defaults = get_parameter_defaults(get_model_class(options["name"]))
    return {
        name: value
        for name, value in options.items()
        if (tuple(value) if isinstance(value, list) else value) != defaults.get(name)
    }


def _read_config_file(path: Path) -> dict[str, Any]:
    with _report_file_errors(path):
        content: Any = OmegaConf.to_container(OmegaConf.load(path))
    if not isinstance(content, dict):
        raise CascnetError(f"{path} must hold a mapping of config sections.")
    return content


@contextmanager
def _report_file_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (yaml.YAMLError, OmegaConfBaseException, ValueError, OSError, AssertionError) as error:
        reason = " ".join(str(error).split()) or "its defaults list is invalid."
        raise CascnetError(f"Cannot read {path} as YAML: {reason}") from None
