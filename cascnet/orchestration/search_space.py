"""The space of a hyperparameter search: its validation, and sampling from it."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from cascnet.training.config import RunConfig, apply_overrides
from cascnet.utils.errors import CascnetError

if TYPE_CHECKING:
    import optuna

# The other sections change the examples or the seed, so their scores would not be comparable.
SEARCHABLE_SECTIONS = ("model", "fit", "optimizer", "scheduler", "trainer")
MAX_CHECKED_CHOICES = 100


def check_search_space(base_config: dict[str, Any], space: Mapping[str, Any]) -> list[RunConfig]:
    """Check the keys of `space`, the bounds of each interval, and the first of each key's choices.

    Returns:
        One config per checked choice of a list, since those can select other models.
    """
    if not space:
        raise CascnetError(
            "The search space is empty. Add a key such as 'fit.lr=tag(log,interval(1e-4,1e-2))'."
        )
    for key, values in space.items():
        if key.partition(".")[0] not in SEARCHABLE_SECTIONS:
            raise CascnetError(
                f"A search varies only {', '.join(SEARCHABLE_SECTIONS)}. Sweep over {key} instead."
            )
        if not isinstance(values, tuple | list | range) or len(values) == 0:
            raise CascnetError(f"{key} must be a list of choices or (low, high), not {values!r}.")
    choice_configs = []
    for key, values in space.items():
        checked_values = values[:2] if isinstance(values, tuple) else values[:MAX_CHECKED_CHOICES]
        configs = [_parse_variant(base_config, space, key, value) for value in checked_values]
        if isinstance(values, list):
            choice_configs += configs
    return choice_configs[:MAX_CHECKED_CHOICES]


def suggest_value(trial: "optuna.Trial", key: str, values: Any) -> Any:
    """Sample the value of `key` from an interval, a `range` or a list of choices."""
    if isinstance(values, tuple):
        low, high = sorted(values[:2])
        is_logarithmic = "log" in values
        if isinstance(low, int) and isinstance(high, int):
            return trial.suggest_int(key, low, high, log=is_logarithmic)
        return trial.suggest_float(key, low, high, log=is_logarithmic)
    if isinstance(values, range):
        return values[trial.suggest_int(key, 0, len(values) - 1)]
    # Optuna accepts only scalars as choices, so it samples the index.
    return values[trial.suggest_categorical(key, list(range(len(values))))]


def _parse_variant(
    base_config: dict[str, Any], space: Mapping[str, Any], key: str, value: Any
) -> RunConfig:
    """Return the first valid config that has `value`, or raise the error of the first one."""
    errors = []
    for overrides in _iter_name_overrides(space, key):
        try:
            return RunConfig.from_dict(apply_overrides(base_config, overrides | {key: value}))
        except CascnetError as error:
            errors.append(error)
    raise errors[0]


def _iter_name_overrides(space: Mapping[str, Any], key: str) -> Iterator[dict[str, Any]]:
    """Yield no override, and then each name that `space` has for the section of `key`.

    An option may be valid only for some optimizers, schedulers or models.
    """
    yield {}
    section = key.partition(".")[0]
    for name_key in (section, f"{section}.name"):
        for name in space.get(name_key, ())[:MAX_CHECKED_CHOICES]:
            yield {name_key: name}
