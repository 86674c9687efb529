"""The options of a model class, as its constructor declares them."""

from collections.abc import Callable, Mapping
from functools import cache
from inspect import Parameter, Signature, signature
from typing import Any

from cascnet.utils.config import parse_option_values

_VARIADIC_KINDS = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def list_parameters(model_class: type) -> dict[str, Parameter]:
    """Return the named constructor parameters of `model_class`.

    A constructor with `**options` is assumed to pass them to its base class, so the parameters of
    that class are included.
    """
    parameters: dict[str, Parameter] = {}
    for base in model_class.__mro__:
        if "__init__" not in vars(base):
            continue
        declared_parameters = _get_declared_parameters(base)
        for parameter in declared_parameters:
            if parameter.kind not in _VARIADIC_KINDS:
                parameters.setdefault(parameter.name, parameter)
        if all(parameter.kind is not Parameter.VAR_KEYWORD for parameter in declared_parameters):
            break
    return parameters


def get_default_options(model_class: type) -> dict[str, Any]:
    """Return the defaults that the constructor of `model_class` itself declares.

    Those of a base class are omitted, because the subclass may pass it other values.
    """
    return {
        parameter.name: parameter.default
        for parameter in _get_declared_parameters(model_class)
        if parameter.default is not Parameter.empty
    }


def resolve_options(model_class: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Check `options` against the constructor's annotations, and add its defaults."""
    parsed_options = parse_option_values(_create_schema(model_class), options, "model")
    return get_default_options(model_class) | parsed_options


def _get_declared_parameters(model_class: Any) -> list[Parameter]:
    _, *parameters = signature(model_class.__init__, eval_str=True).parameters.values()
    return parameters


@cache
def _create_schema(model_class: type) -> Callable[..., None]:
    """Return a function whose signature has all options of `model_class`."""

    def accept_options() -> None: ...

    parameters = list_parameters(model_class).values()
    accept_options.__signature__ = Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in parameters]
    )
    return accept_options
