"""Atomic file writes, so that a reader never observes a partially written file."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

TEMPORARY_FILE_SUFFIX = ".partial"


@contextmanager
def write_atomically(path: Path, should_write: bool = True) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the context exits without an exception.

    Args:
        path: The destination. Missing parent directories are created.
        should_write: Whether this process writes the file. If False, `path` is left unchanged, as
            on the non-zero ranks of a distributed run.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}{TEMPORARY_FILE_SUFFIX}")
    try:
        yield temporary_path
        if should_write:
            temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    """Write `content` to `path` atomically as indented JSON. NaN and infinity raise ValueError."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n")
