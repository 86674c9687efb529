"""User-defined classes: importing them from a file, and detecting edits to their code."""

import importlib
import sys
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import xxhash

from cascnet.utils.errors import CascnetError, create_unknown_name_error

_MODULE_PREFIX = "_cascnet_custom_"
_LIBRARY_PACKAGES = ("cascnet", "pytorch_lightning", "lightning_fabric", "torch", "abc", "builtins")


def is_file_reference(name: str) -> bool:
    """Return whether `name` has the form `FILE.py` or `FILE.py:Class`."""
    return name.endswith(".py") or ".py:" in name


def import_class(reference: str, base_class: type, description: str) -> tuple[Any, str]:
    """Import the user-defined subclass of `base_class` that `reference` names.

    Args:
        reference: `FILE.py:Class`, or `FILE.py` if the file has only one such class.
        base_class: The class from which it must derive.
        description: What error messages call it, such as "model".

    Returns:
        The class, and an absolute reference to it.
    """
    if reference.endswith(".py"):
        file_name, class_name = reference, ""
    else:
        file_name, _, class_name = reference.rpartition(":")
    path = Path(file_name).expanduser().resolve()
    classes = {
        member.__name__: member
        for member in vars(import_file(path)).values()
        if isinstance(member, type) and issubclass(member, base_class) and is_user_defined(member)
    }
    if not class_name and len(classes) == 1:
        (class_name,) = classes
    if class_name not in classes:
        raise create_unknown_name_error(f"{description} class in {file_name}:", class_name, classes)
    return classes[class_name], f"{path}:{class_name}"


def import_file(path: Path) -> ModuleType:
    """Import a file unless it is unchanged since its last import. It can import its siblings."""
    import cloudpickle

    if not path.is_file():
        raise CascnetError(f"There is no file {path}.")
    source = path.read_bytes()
    source_digest = xxhash.xxh3_64_hexdigest(source)
    module_name = _MODULE_PREFIX + xxhash.xxh3_64_hexdigest(bytes(path))
    if _get_source_digest(module_name) != source_digest:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        module = ModuleType(module_name)
        module.__file__ = str(path)
        sys.modules[module_name] = module
        importlib.invalidate_caches()
        # Worker processes cannot import the module by its name, so they receive its code.
        cloudpickle.register_pickle_by_value(module)
        exec(compile(source, path, "exec"), vars(module))
        vars(module)["__source_digest__"] = source_digest
    return sys.modules[module_name]


def is_user_defined(cls: type) -> bool:
    """Return whether `cls` is defined outside cascnet and the libraries that it builds on."""
    return cls.__module__.partition(".")[0] not in _LIBRARY_PACKAGES


def compute_code_digest(cls: type) -> str:
    """Return a digest that changes with the code of `cls` and of its user-defined bases."""
    digests = (_compute_class_digest(base) for base in cls.__mro__ if is_user_defined(base))
    return " ".join(dict.fromkeys(digests))


def _get_source_digest(module_name: str) -> str | None:
    return getattr(sys.modules.get(module_name), "__source_digest__", None)


def _compute_class_digest(cls: type) -> str:
    """Digest the class's file if it was imported by path, and otherwise its methods."""
    if source_digest := _get_source_digest(cls.__module__):
        return source_digest
    methods = [member for member in vars(cls).values() if isinstance(member, FunctionType)]
    normalized_code = [_normalize_code(method.__code__) for method in methods]
    return xxhash.xxh3_64_hexdigest(repr(normalized_code).encode())


def _normalize_code(value: object) -> object:
    """Remove source locations and the order of sets from a code object or a constant in one."""
    if isinstance(value, CodeType):
        constants = [_normalize_code(constant) for constant in value.co_consts]
        return value.co_code, value.co_names, constants
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    return value
