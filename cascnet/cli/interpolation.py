"""Resolution of `${...}` references in a composed config."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import InterpolationKeyError, MissingMandatoryValue, OmegaConfBaseException

from cascnet.cli.composition import merge_configs
from cascnet.utils.errors import CascnetError

_MISSING_VALUE = "???"
_REFERENCE = re.compile(r"(?<!\\)\$\{\s*(?:oc\.select:\s*)?\.*([\w.]+)\s*[,}\[]")


def register_now_resolver() -> None:
    """Define Hydra's `${now:FORMAT}`, with one time for all jobs of a command."""
    start_time = datetime.now()
    OmegaConf.register_new_resolver("now", start_time.strftime, replace=True)


def escape_interpolations(text: str) -> str:
    """Return the string that resolves to `text`."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def find_referenced_keys(config: dict[str, Any]) -> frozenset[str]:
    """Return the dotted keys to which the values of `config` refer."""
    return frozenset(key for text in _iterate_strings(config) for key in _REFERENCE.findall(text))


def resolve_interpolations(
    config: dict[str, Any], is_literal_allowed: Callable[[str], bool]
) -> dict[str, Any]:
    """Return `config` with its references resolved. A key that it lacks gives its default.

    Args:
        config: The config after all overrides.
        is_literal_allowed: Whether the value of a dotted key stays as typed if it refers to an
            unknown key. A stored config can hold a path that looks like a reference.
    """
    if _is_constant(config):
        return config
    context = config
    if any(not _has_key(config, key) for key in find_referenced_keys(config)):
        context = merge_configs(_get_defaults(config), config)
    try:
        root = OmegaConf.create(context)
    except OmegaConfBaseException as error:
        raise _convert_error(error.full_key, error) from None

    def resolve_value(parent: Any, name: Any, value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {
                child: resolve_value(parent[name], child, item, f"{key}.{child}")
                for child, item in value.items()
            }
        if _is_constant(value):
            return value
        try:
            result = parent[name]
            if OmegaConf.is_config(result):
                return OmegaConf.to_container(result, resolve=True, throw_on_missing=True)
            return result
        except MissingMandatoryValue:
            raise CascnetError(f"{key} is {_MISSING_VALUE}. Set it with {key}=VALUE.") from None
        except OmegaConfBaseException as error:
            if isinstance(error, InterpolationKeyError) and is_literal_allowed(key):
                return value
            raise _convert_error(key, error) from None

    return {name: resolve_value(root, name, value, str(name)) for name, value in config.items()}


def _get_defaults(config: dict[str, Any]) -> dict[str, Any]:
    """Return the values that references can read although `config` lacks them.

    They are the default settings of its model and task, and `monitor.name` and `monitor.mode`,
    which give the logged value that selects the model's best weights.
    """
    from cascnet.models.neural.base import NeuralModel
    from cascnet.training.config import RunConfig

    selection: dict[str, Any] = {}
    for section, name in (("model", "name"), ("task", "target"), ("fit", "monitor")):
        if section in config and _is_constant(config[section]):
            selection[section] = config[section]
        elif _has_key(config, f"{section}.{name}") and _is_constant(config[section][name]):
            selection[section] = {name: config[section][name]}
    if config.get("init") and _is_constant(config["init"]):
        selection["init"] = config["init"]
    run_config = RunConfig.from_dict(selection)
    monitor = {"name": "val_msle", "mode": "min"}
    if find_referenced_keys(config) & {"monitor.name", "monitor.mode"}:
        model = run_config.build_untrained_model()
        if isinstance(model, NeuralModel):
            monitor = {"name": model.monitor, "mode": model.monitor_mode}
    return run_config.as_dict() | {"monitor": monitor}


def _has_key(config: Any, key: str) -> bool:
    for name in key.split("."):
        if not isinstance(config, dict) or name not in config:
            return False
        config = config[name]
    return True


def _is_constant(value: Any) -> bool:
    return not any("${" in text or text == _MISSING_VALUE for text in _iterate_strings(value))


def _iterate_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_strings(item)


def _convert_error(key: str | None, error: Exception) -> CascnetError:
    reason = str(error).partition("\n")[0].rstrip(".")
    return CascnetError(f"Cannot resolve {key}: {reason}.")
