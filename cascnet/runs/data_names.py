"""Short names of data sets, for tables and titles."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import PurePath
from typing import Any

import yaml

FINGERPRINT_LENGTH = 6
# File names that describe a format, so that the directory identifies the data set.
_GENERIC_STEMS = frozenset({"cascades", "counts", "data", "dataset", "events", "items", "series"})


def get_data_name(source: Mapping[str, Any], fingerprint: str | None = None) -> str:
    """Return `data.name`, a preset's name, a part of the path, "simulated", or a fingerprint.

    Args:
        source: The `data` section of a config, or `Cascades.source`.
        fingerprint: The digest of the cascades, which names data that was read from a frame.
    """
    if source.get("name"):
        return str(source["name"])
    if "simulate" in source:
        return "simulated"
    if not source.get("path"):
        return f"data-{fingerprint[:FINGERPRINT_LENGTH]}" if fingerprint else "data"
    path = PurePath(source["path"])
    for preset_parts, preset_name in _read_preset_paths().items():
        if path.parts[-len(preset_parts) :] == preset_parts:
            return preset_name
    stem = _remove_suffixes(path.name)
    is_generic = not stem or stem.lower() in _GENERIC_STEMS or "*" in stem
    return (path.parent.name if is_generic else stem) or path.name


def _remove_suffixes(file_name: str) -> str:
    """Remove the format's and the compression's suffix, but not a version such as `.2024`."""
    path = PurePath(file_name)
    for _ in range(2):
        if path.suffix[1:2].isalpha():
            path = path.with_suffix("")
    return path.name


@cache
def _read_preset_paths() -> dict[tuple[str, ...], str]:
    """Map each path below `CASCNET_DATA` that a built-in preset reads to that preset's name."""
    names: dict[tuple[str, ...], str] = {}
    for file in sorted(files("cascnet.configs").joinpath("data").iterdir(), key=str):
        if file.name.endswith(".yaml"):
            path = yaml.safe_load(file.read_bytes()).get("data", {}).get("path")
            if path:
                parts = PurePath(path.rpartition("}/")[2]).parts
                names.setdefault(parts, file.name.removesuffix(".yaml"))
    return names
