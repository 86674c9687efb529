"""The `data` section of a config: a path with reading options, or a simulation."""

from dataclasses import replace
from typing import Any

from cascnet.data.cascades import Cascades
from cascnet.data.readers.options import ReadOptions
from cascnet.data.reading import read
from cascnet.data.simulation import SimulationConfig, simulate
from cascnet.utils.cache import compute_digest
from cascnet.utils.config import get_parameter_defaults
from cascnet.utils.errors import CascnetError, create_unknown_name_error
from cascnet.utils.logging import log

_SOURCE_KEYS = ("path", "simulate", "name")


class DataCache:
    """The most recently loaded cascades, which consecutive jobs usually share."""

    def __init__(self) -> None:
        self._cascades_by_digest: dict[str, Cascades] = {}

    def load_cascades(self, source: dict[str, Any]) -> Cascades:
        """Return the cascades of `source`, opening it unless it was the previous source."""
        digest = compute_digest(source)
        if digest not in self._cascades_by_digest:
            self._cascades_by_digest.clear()  # Free the previous data before reading more.
            self._cascades_by_digest[digest] = open_source(source)
        return self._cascades_by_digest[digest]


def resolve_source(data: dict[str, Any]) -> dict[str, Any]:
    """Check the section `data`, and return it with its defaults filled in."""
    valid_names = [*_SOURCE_KEYS, *get_parameter_defaults(ReadOptions)]
    for name in data:
        if name not in valid_names:
            raise create_unknown_name_error("data option", name, valid_names)
    data_name = data.get("name")
    if data_name is None:
        return _resolve_unnamed_source(data)
    if not isinstance(data_name, str | int) or not str(data_name).strip():
        raise CascnetError(f"data.name must be a short text, such as my_posts, not {data_name!r}.")
    return _resolve_unnamed_source(data) | {"name": str(data_name)}


def open_source(source: dict[str, Any]) -> Cascades:
    """Read or simulate the cascades that a result of `resolve_source` describes."""
    if "simulate" in source:
        cascades = simulate(**source["simulate"])
        log.info("%s. Set data.path to train on a file.", cascades.format_summary())
    else:
        read_options = {key: value for key, value in source.items() if key not in _SOURCE_KEYS}
        cascades = read(source["path"], **read_options)
    if "name" in source:
        return replace(cascades, source=cascades.source | {"name": source["name"]})
    return cascades


def _resolve_unnamed_source(data: dict[str, Any]) -> dict[str, Any]:
    read_options = {name: value for name, value in data.items() if name not in _SOURCE_KEYS}
    # An item table can be read without an event table.
    path = data.get("path") or read_options.pop("items", None)
    if path is not None:
        if data.get("simulate"):
            raise CascnetError("Set data.path or data.simulate, not both.")
        return {"path": path} | ReadOptions.from_dict(read_options).as_dict()
    if read_options:
        name = next(iter(read_options))
        raise CascnetError(f"data.{name} applies only to reading a file: give data.path.")
    simulation_options = data.get("simulate", {})
    if not isinstance(simulation_options, dict):
        raise CascnetError(
            "data.simulate must be a mapping of options, such as data.simulate.cascades=5000, "
            f"not {simulation_options!r}."
        )
    return {"simulate": SimulationConfig.from_dict(simulation_options).as_dict()}
