"""The models, their base classes, their registry and their checkpoint format.

Every registered class is an attribute of this package, such as `cascnet.models.VaCas`. Its module
is imported on first use.
"""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name[0].isupper():
        for model_class in import_module("cascnet.models.registry").iterate_model_classes(name):
            if model_class.__name__ == name:
                return model_class
    raise AttributeError(f"module 'cascnet.models' has no attribute {name!r}")


def __dir__() -> list[str]:
    model_classes = import_module("cascnet.models.registry").iterate_model_classes()
    return [*globals(), *(model_class.__name__ for model_class in model_classes)]
