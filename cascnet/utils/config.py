"""Validation of options against the annotated signature of the function or class that takes them.

The signature is the only declaration of an option's name, type, range and default.
"""

import inspect
import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Literal, Self, Union, get_args, get_origin

from cascnet.utils.errors import CascnetError, create_unknown_name_error

MAX_SWEEP_SIZE = 10_000


@dataclass(frozen=True)
class ValidationRule:
    """Metadata for `typing.Annotated` that defines the valid values of an option.

    Attributes:
        expected: A description that completes the error message "<option> must be ...".
        parse: Converts a value, or raises ValueError, TypeError or AttributeError if it is invalid.
    """

    expected: str
    parse: Callable[[Any], Any]


def _create_number_rule(
    number_type: type, expected: str, is_valid: Callable[[Any], bool] = math.isfinite
) -> ValidationRule:
    def parse_number(value: Any) -> Any:
        is_number = isinstance(value, Integral if number_type is int else Real)
        if isinstance(value, bool) or not is_number or not is_valid(value):
            raise ValueError(value)
        return number_type(value)

    return ValidationRule(expected, parse_number)


def _create_type_rule(value_type: type, expected: str) -> ValidationRule:
    def check_type(value: Any) -> Any:
        if not isinstance(value, value_type):
            raise ValueError(value)
        return value

    return ValidationRule(expected, check_type)


def _create_range_rule(minimum: int, maximum: int) -> ValidationRule:
    expected = f"a whole number from {minimum:,} to {maximum:,}"
    return _create_number_rule(int, expected, lambda value: minimum <= value <= maximum)


def create_count_rule(maximum: int) -> ValidationRule:
    """Return a rule for an integer from 1 to `maximum`, above which its cost is prohibitive."""
    return _create_range_rule(1, maximum)


def _parse_auto_switch(value: Any) -> bool | str:
    if not isinstance(value, bool) and value != "auto":
        raise ValueError(value)
    return value


PositiveInt = Annotated[
    int, _create_number_rule(int, "a whole number, 1 or more", lambda value: value >= 1)
]
NonNegativeInt = Annotated[
    int, _create_number_rule(int, "a whole number, 0 or more", lambda value: 0 <= value < 2**63)
]
# The size of a layer, or a number of layers, bins or repetitions in a model.
PositiveSize = Annotated[int, _create_range_rule(1, 4096)]
NonNegativeSize = Annotated[int, _create_range_rule(0, 4096)]
VocabularySize = Annotated[int, _create_range_rule(0, 100_000)]
PositiveFloat = Annotated[
    float, _create_number_rule(float, "a number above 0", lambda value: 0 < value < math.inf)
]
NonNegativeFloat = Annotated[
    float, _create_number_rule(float, "a number, 0 or more", lambda value: 0 <= value < math.inf)
]
Proportion = Annotated[
    float, _create_number_rule(float, "a number from 0 to below 1", lambda value: 0 <= value < 1)
]
FilePath = Annotated[str, ValidationRule("a path", os.fspath)]
AutoSwitch = Annotated[
    bool | Literal["auto"], ValidationRule("auto, true or false", _parse_auto_switch)
]

_BUILTIN_TYPE_RULES = {
    int: _create_number_rule(int, "a whole number"),
    float: _create_number_rule(float, "a number"),
    bool: _create_type_rule(bool, "true or false"),
    str: _create_type_rule(str, "text"),
    NoneType: _create_type_rule(NoneType, "null"),
}


def _resolve_rule(annotation: Any) -> ValidationRule:
    """Return the rule for a type annotation. An unsupported annotation accepts any value."""
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        return arguments[1]
    if origin is Literal:
        return ValidationRule(
            f"one of {', '.join(arguments)}", lambda value: arguments[arguments.index(value)]
        )
    if origin in (Union, UnionType) and arguments[1:] == (NoneType,):
        inner_rule = _resolve_rule(arguments[0])
        return ValidationRule(
            inner_rule.expected, lambda value: None if value is None else inner_rule.parse(value)
        )
    if origin is tuple:
        item_rule = _resolve_rule(arguments[0])
        return ValidationRule(
            f"a list, each item {item_rule.expected}",
            lambda value: tuple(map(item_rule.parse, [value] if isinstance(value, str) else value)),
        )
    if origin is dict:
        return ValidationRule("a mapping", lambda value: dict(value.items()))
    return _BUILTIN_TYPE_RULES.get(annotation, ValidationRule("anything", lambda value: value))


@cache
def _get_parameter_rules(function: Callable[..., Any]) -> dict[str, ValidationRule]:
    parameters = inspect.signature(function, eval_str=True).parameters
    return {name: _resolve_rule(parameter.annotation) for name, parameter in parameters.items()}


def get_parameter_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the default of each parameter of a function or class, by name."""
    parameters = inspect.signature(function).parameters
    return {name: parameter.default for name, parameter in parameters.items()}


def parse_option_values(
    function: Callable[..., Any], values: Mapping[str, Any], section: str
) -> dict[str, Any]:
    """Validate and convert keyword arguments according to the annotations of `function`.

    Args:
        function: The function or class that declares the options.
        values: The provided options. Defaults are not added.
        section: The prefix of option names in error messages, such as "model". It may be empty.

    Raises:
        CascnetError: If a name is not a parameter of `function`, or a value violates its rule.
    """
    rules = _get_parameter_rules(function)
    prefix = f"{section}." if section else ""
    parsed_values = {}
    for name, value in values.items():
        if name not in rules:
            raise create_unknown_name_error(f"{section} option".lstrip(), name, rules)
        try:
            parsed_values[name] = rules[name].parse(value)
        except (ValueError, TypeError, AttributeError):
            expected = rules[name].expected
            raise CascnetError(f"{prefix}{name} must be {expected}, not {value!r}.") from None
    return parsed_values


@dataclass(frozen=True)
class Config:
    """The base of immutable config sections, whose fields are validated on construction.

    Attributes:
        section: The prefix of the fields' names in error messages.
    """

    section: ClassVar[str]

    def __post_init__(self) -> None:
        vars(self).update(parse_option_values(type(self), vars(self), self.section))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Create the section from `values`, raising `CascnetError` for an unknown key."""
        return cls(**parse_option_values(cls, values, cls.section))

    def as_dict(self) -> dict[str, Any]:
        """Return a copy of the fields as a dictionary."""
        return asdict(self)


def set_nested_value(config: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted `key`, such as "fit.lr", in nested dictionaries, creating missing sections."""
    *sections, name = key.split(".")
    for section in sections:
        if not isinstance(config.get(section), dict):
            config[section] = {}
        config = config[section]
    config[name] = value


def check_sweep_size(value_counts: Iterable[int]) -> None:
    """Raise `CascnetError` if the product of `value_counts` exceeds `MAX_SWEEP_SIZE`."""
    if math.prod(value_counts) > MAX_SWEEP_SIZE:
        raise CascnetError(f"A sweep can have at most {MAX_SWEEP_SIZE:,} jobs.")
