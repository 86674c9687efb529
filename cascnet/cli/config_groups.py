"""The config groups and their options. Finding them does not import Hydra."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from cascnet.utils.errors import CascnetError

PACKAGE_DIRECTORY = Path(str(files("cascnet.configs")))
# The built-in groups and their titles. Where two set the same key, the later group wins.
GROUP_TITLES = {
    "experiment": "Experiments",
    "data": "Data presets",
    "task": "Tasks",
    "split": "Splits",
    "model": "Models",
    "optimizer": "Optimizers",
    "scheduler": "Schedulers",
    "trainer": "Trainers",
    "callbacks": "Callbacks",
    "logger": "Loggers",
    "launcher": "Launchers",
}


def resolve_directories(names: Sequence[str]) -> list[Path]:
    """Return the paths of a user's config directories, checking that they exist."""
    directories = [Path(name).expanduser() for name in names]
    for directory in directories:
        if not directory.is_dir():
            raise CascnetError(f"There is no config directory {directory}.")
    return directories


def find_option_files(group: str, directories: Sequence[Path] = ()) -> dict[str, Path]:
    """Return the file of each option of `group`, by a name such as `small` or `paper/table1`.

    A file in one of `directories` hides those of the same name in later ones and in the package.
    """
    paths: dict[str, Path] = {}
    for directory in (*directories, PACKAGE_DIRECTORY):
        for path in (directory / group).rglob("*.yaml"):
            paths.setdefault(path.relative_to(directory / group).with_suffix("").as_posix(), path)
    return dict(sorted(paths.items()))


def list_groups(directories: Sequence[Path] = ()) -> list[str]:
    """Return the names of the built-in groups, followed by those that `directories` add."""
    custom_groups = {
        path.parent.name
        for directory in directories
        for path in directory.glob("*/*.yaml")
        if not path.parent.name.startswith(".")
    }
    return [*GROUP_TITLES, *sorted(custom_groups - GROUP_TITLES.keys())]


def describe_options(group: str, directories: Sequence[Path] = ()) -> dict[str, str]:
    """Return the description of each option of `group`, except names that start with `_`."""
    return {
        name: _read_description(path)
        for name, path in find_option_files(group, directories).items()
        if not path.name.startswith("_")
    }


def _read_description(path: Path) -> str:
    """Return the file's first comment that is not a directive such as `@package`, if any."""
    for line in path.read_text(encoding="utf-8", errors="replace").splitlines():
        comment = line.lstrip("#").strip()
        if line.startswith("#") and comment and not comment.startswith("@"):
            return comment
    return ""
