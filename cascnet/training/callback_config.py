"""The `callbacks` section of a config."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, Self

from pytorch_lightning import Callback, callbacks
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from cascnet.models import custom
from cascnet.utils.errors import CascnetError, create_unknown_name_error

CLASS_KEY = "_target_"
# Marks the stored description of a callback that was passed as a Python object.
OBJECT_KEY = "_object_"


@dataclass(frozen=True)
class CallbackConfig:
    """The callbacks that a user adds to a run.

    Attributes:
        entries: Constructor arguments by callback name. The name is that of a Lightning callback
            in snake case, unless `_target_` gives `module.Class` or `FILE.py:Class`.
        objects: Callback instances by name.
        descriptions: The class and the plain attributes that each of `objects` had initially.
    """

    entries: dict[str, dict[str, Any]] = field(default_factory=dict)
    objects: dict[str, Callback] = field(default_factory=dict)
    descriptions: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Parse and check the section. An entry that is None or False is omitted."""
        config = cls()
        for name, value in values.items():
            if isinstance(value, Callback):
                config.objects[name] = value
                config.descriptions[name] = _describe_callback(value)
            elif isinstance(value, Mapping) or value is True:
                config.entries[name] = {} if value is True else dict(value)
                _create_callback(name, config.entries[name])
            elif value is not None and value is not False:
                raise CascnetError(f"callbacks.{name} must be a mapping of options, not {value!r}.")
        return config

    def as_dict(self) -> dict[str, Any]:
        """Return the section as plain values."""
        return self.entries | self.descriptions

    def compute_identity(self) -> dict[str, Any]:
        """Return `as_dict` together with a digest of each user-defined class's code."""
        classes = {name: _resolve_class(name, options) for name, options in self.entries.items()}
        classes |= {name: type(callback) for name, callback in self.objects.items()}
        return {
            name: [options, custom.compute_code_digest(classes[name])]
            for name, options in self.as_dict().items()
        }

    def create_callbacks(self, directory: Path | None) -> list[Callback]:
        """Return the callbacks of a run whose run directory is `directory`."""
        instances = [_create_callback(name, options) for name, options in self.entries.items()]
        instances += self.objects.values()
        for callback in instances:
            if isinstance(callback, ModelCheckpoint) and callback.dirpath is None:
                if directory is None:
                    raise CascnetError("ModelCheckpoint needs a `dirpath`, or the run an `output`.")
                callback.dirpath = str(directory.absolute() / "checkpoints")
        return instances


def index_callbacks(values: Any) -> dict[str, Any]:
    """Convert a callback, a name, or a list of those to the mapping that a config holds."""
    entries: dict[str, Any] = {}
    for value in values if isinstance(values, list | tuple) else [values]:
        if isinstance(value, str):
            entries[value] = {}
            continue
        if not isinstance(value, Callback):
            raise CascnetError(f"callbacks must be names or Callback objects, not {value!r}.")
        name = _to_snake_case(type(value).__name__)
        entries[f"{name}_{len(entries)}" if name in entries else name] = value
    return entries


def _create_callback(name: str, options: Mapping[str, Any]) -> Callback:
    if OBJECT_KEY in options:
        raise CascnetError(
            f"callbacks.{name} was a Python object. Give its class as callbacks.{name}.{CLASS_KEY} "
            f"in place of {OBJECT_KEY}, or remove it with callbacks.{name}=null."
        )
    callback_class = _resolve_class(name, options)
    try:
        return callback_class(**{key: options[key] for key in options if key != CLASS_KEY})
    except (TypeError, ValueError, MisconfigurationException) as error:
        raise CascnetError(f"Cannot create callbacks.{name}: {error}") from None


def _resolve_class(name: str, options: Mapping[str, Any]) -> type[Callback]:
    if CLASS_KEY not in options:
        class_names = {_to_snake_case(class_name): class_name for class_name in callbacks.__all__}
        if name not in class_names:
            raise create_unknown_name_error("callback", name, class_names)
        return getattr(callbacks, class_names[name])
    reference = str(options[CLASS_KEY])
    if custom.is_file_reference(reference):
        callback_class, _ = custom.import_class(reference, Callback, "callback")
        return callback_class
    module_name, _, class_name = reference.rpartition(".")
    try:
        callback_class = getattr(import_module(module_name), class_name)
    except (ImportError, AttributeError, ValueError) as error:
        raise CascnetError(f"Cannot import callbacks.{name} from {reference!r}: {error}") from None
    if not isinstance(callback_class, type) or not issubclass(callback_class, Callback):
        raise CascnetError(f"callbacks.{name}: {reference} is not a pytorch_lightning.Callback.")
    return callback_class


def _describe_callback(callback: Callback) -> dict[str, Any]:
    attributes = {
        name: value
        for name, value in vars(callback).items()
        if type(value) in (bool, int, float, str)
    }
    return {OBJECT_KEY: type(callback).__qualname__} | attributes


def _to_snake_case(class_name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", class_name).lower()
