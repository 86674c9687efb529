"""Parsing of records from JSON Lines, a JSON array or a single JSON object."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import orjson

from cascnet.data.readers.text import open_bytes
from cascnet.utils.errors import CascnetError

_UTF8_BOM = b"\xef\xbb\xbf"
# Group 1 matches an escaped backslash or a surrogate pair. Any other match is a lone surrogate,
# which occurs in text that was truncated inside an emoji.
_SURROGATE_PATTERN = re.compile(
    rb"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE
)


def is_json(first_line: str) -> bool:
    """Return whether `first_line` starts a JSON object or an array of objects."""
    return bool(re.match(r"\s*(\{|\[\s*(\{|\]|$))", first_line))


def parse_json(content: bytes) -> Any:
    """Parse `content`, replacing each lone surrogate with U+FFFD."""
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError:
        content.decode()  # Report invalid UTF-8 as a UnicodeError, and not as invalid JSON.
        return orjson.loads(_SURROGATE_PATTERN.sub(lambda match: match[1] or rb"\ufffd", content))


def iterate_records(
    path: Path, encoding: str | None, repairs: Counter[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the location, for error messages, and the content of each record in `path`.

    A truncated last line is skipped, and counted in `repairs["truncated_line"]`.
    """
    with open_bytes(path, encoding) as file:
        is_first_value = True
        for line_number, line in enumerate(file, 1):
            content = line.removeprefix(_UTF8_BOM).strip()
            if not content:
                continue
            try:
                value = _parse_first_value(content, file) if is_first_value else parse_json(content)
            except ValueError as error:
                if not is_first_value and not line.endswith(b"\n"):
                    repairs["truncated_line"] += 1
                    return
                if isinstance(error, UnicodeError):
                    raise
                raise CascnetError(f"{path}, line {line_number}: invalid JSON ({error}).") from None
            is_first_value = False

            is_array = isinstance(value, list)
            for record_number, record in enumerate(value if is_array else [value], 1):
                if is_array:
                    location = f"{path}, record {record_number}"
                else:
                    location = f"{path}, line {line_number}"
                if not isinstance(record, dict):
                    raise CascnetError(f"{location}: expected a JSON object.")
                yield location, record


def _parse_first_value(first_line: bytes, file: IO[bytes]) -> Any:
    """Parse `first_line`, or if it is incomplete, one value that spans the rest of `file`."""
    try:
        return parse_json(first_line)
    except orjson.JSONDecodeError:
        return parse_json(first_line + file.read())
