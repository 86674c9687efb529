"""Reader for the path format of DeepHawkes and CasFlow.

Each line is a cascade with five tab-separated fields: the ID, the root user, the publication time,
a count, and events such as `a/b/c:120` (c reshared from b, 120 time units after publication). An
optional sixth field is the growth label, the number of events after the observation window. The
count is used only to recognize that label: it must then be the total number of events.

CasFlow's preprocessed files have the ID, events such as `a,b,c:120`, and the growth label, all
separated by tabs.
"""

import re
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cascnet.data.arrays import Array, compute_offsets, map_chunks
from cascnet.data.cascades import Cascades
from cascnet.data.coverage import Coverage, infer_label_delay
from cascnet.data.ids import NO_ID, encode_id_bytes, encode_ids, is_hashed, update_hash
from cascnet.data.readers.formats import list_split_files
from cascnet.data.readers.options import ReadOptions
from cascnet.data.readers.placeholders import append_placeholders
from cascnet.data.readers.raw_ids import sort_cascade_ids
from cascnet.data.readers.text import open_bytes
from cascnet.data.timestamps import MAX_TIMESTAMP_SECONDS, get_seconds_per_unit, parse_timestamp
from cascnet.data.trees import assemble_cascades
from cascnet.utils.errors import CascnetError
from cascnet.utils.jit import compile_jit

_SPACE = ord(" ")
_SLASH = ord("/")
_COLON = ord(":")
_DECIMAL_POINT = ord(".")
_MINUS = ord("-")
_ZERO = ord("0")
_NINE = ord("9")

_REQUIRED_FIELD_COUNT = 5
_MAX_DELAY_DIGITS = 30
_NO_ERROR = -1
# The last user of a path, which is the user of the event.
_EVENT_USER_PATTERN = re.compile(r"(?<![^\s/])([^\s/:]+):", re.ASCII)


class _Fields(NamedTuple):
    """The raw fields of one line. Preprocessed lines have no publication time."""

    cascade_id: bytes
    publication_time: bytes | None
    events: bytes
    event_count: int
    growth_label: int | None


class _ParsedEvents(NamedTuple):
    """Columns of shape `[event_count]`. A path key is the hash of all user keys on a path."""

    delays: Array
    user_keys: Array
    parent_user_keys: Array
    path_keys: Array
    parent_path_keys: Array


@dataclass
class _LineBuffer:
    """The fields of all lines read so far, as one list per field.

    Attributes:
        growth_labels: The labels of the lines that have one.
        event_text: The concatenated event fields.
        text_ptr: Offsets into `event_text` per line, `[line_count + 1]`.
        has_only_dates: Whether every publication time is a date without a time of day.
    """

    locations: list[tuple[Path, int]] = field(default_factory=list)
    splits: list[int] = field(default_factory=list)
    growth_labels: list[int] = field(default_factory=list)
    cascade_ids: list[str] = field(default_factory=list)
    publication_times: list[float] = field(default_factory=list)
    event_counts: list[int] = field(default_factory=list)
    event_text: bytearray = field(default_factory=bytearray)
    text_ptr: list[int] = field(default_factory=lambda: [0])
    has_only_dates: bool = True

    def append_file(self, path: Path, split: int, options: ReadOptions) -> None:
        """Append the lines of `path`, except blank lines and comments."""
        with open_bytes(path, options.encoding) as file:
            for line_number, line in enumerate(file, 1):
                is_comment = line.startswith(b"#") and line.count(b"\t") < _REQUIRED_FIELD_COUNT - 1
                if is_comment or line.isspace():
                    continue
                self.locations.append((path, line_number))
                self.splits.append(split)
                self._append_line(line, options.timezone)

    def format_location(self, line_index: int) -> str:
        """Return the file and the line number of a buffered line, for error messages."""
        path, line_number = self.locations[line_index]
        return f"{path}, line {line_number}"

    def _append_line(self, line: bytes, timezone: str) -> None:
        fields = _split_fields(line)
        if fields is None or not fields.event_count:
            raise CascnetError(
                f"{self.format_location(-1)}: expected five fields separated by tabs: ID, root "
                "user, publication time, count, and events such as a/b:120. A preprocessed line "
                "has an ID, events such as a,b:120, and the growth."
            )
        try:
            self.cascade_ids.append(fields.cascade_id.decode("utf-8-sig").strip())
            self._append_publication_time(fields.publication_time, timezone)
        except ValueError:
            raise CascnetError(
                f"{self.format_location(-1)}: expected an ID in UTF-8, and a publication time in "
                f"Unix seconds or as YYYY-MM-DD; got {fields.cascade_id!r} and "
                f"{fields.publication_time!r}."
            ) from None
        if fields.growth_label is not None:
            self.growth_labels.append(fields.growth_label)
        self.event_counts.append(fields.event_count)
        self.event_text += fields.events
        self.text_ptr.append(len(self.event_text))

    def _append_publication_time(self, raw_time: bytes | None, timezone: str) -> None:
        """Append `raw_time` as Unix seconds, or NaN for None. Raise `ValueError` if invalid."""
        is_date = False
        if raw_time is None:
            timestamp = np.nan
        elif "-" in (text := raw_time.decode().strip())[1:]:
            timestamp = parse_timestamp(text, timezone)
            is_date = len(text) == len("YYYY-MM-DD")
        else:
            timestamp = float(text)
            if not abs(timestamp) < MAX_TIMESTAMP_SECONDS:
                raise ValueError(f"The timestamp {text} is out of range.")
        self.publication_times.append(timestamp)
        self.has_only_dates &= is_date


def read_file(path: Path, options: ReadOptions) -> Cascades:
    """Read a path file, or a directory of training, validation and test files.

    Unless `options.time_unit` is set, delays are in days if every publication time is a date, and
    in seconds otherwise. Growth labels are used only if every line has one.
    """
    lines = _LineBuffer()
    for split, file in list_split_files(path):
        lines.append_file(file, split, options)
    if not lines.cascade_ids:
        raise CascnetError(f"{path} contains no cascades.")

    cascade_ids, cascade_indices = sort_cascade_ids(lines.cascade_ids, lines.format_location)
    event_counts = np.array(lines.event_counts)
    events = _parse_events(lines, compute_offsets(event_counts))
    text_users = np.empty(0, object)
    if is_hashed(events.user_keys).any():
        text_users = _find_text_user_ids(lines.event_text)
    lines.event_text = bytearray()  # Free the text, to lower the peak memory usage of assembly.

    default_time_unit = "d" if lines.has_only_dates else "s"
    delays = events.delays
    delays *= get_seconds_per_unit(options.time_unit or default_time_unit)
    cascades = assemble_cascades(
        cascade_ids,
        np.repeat(cascade_indices, event_counts),
        delays,
        user=events.user_keys,
        parent_user=events.parent_user_keys,
        event=events.path_keys,
        parent_event=events.parent_path_keys,
        allow_repeated_events=True,
    )
    id_order = np.argsort(cascade_indices)
    cascades = replace(
        cascades,
        published=np.array(lines.publication_times)[id_order] + cascades.published,
        split_index=np.array(lines.splits, np.int8)[id_order],
        text_users=text_users,
        time_unit=options.time_unit,
    )
    if len(lines.growth_labels) < len(cascade_ids):
        return cascades

    label_delay = infer_label_delay(cascades.delay.max())
    growth_labels = np.array(lines.growth_labels, float)[id_order]
    cascades = append_placeholders(cascades, growth_labels, label_delay)
    return replace(cascades, coverage=Coverage(label_delay=label_delay))


def _split_fields(line: bytes) -> _Fields | None:
    """Split a line of either variant, or return None if it lacks a required field."""
    fields = line.split(b"\t", _REQUIRED_FIELD_COUNT)
    is_preprocessed = len(fields) > 2 and b":" in fields[1]
    if is_preprocessed:
        cascade_id, *paths, label_field = line.rstrip().split(b"\t")
        if not label_field.strip().isdigit():
            return None
        events = b" ".join(paths).replace(b",", b"/")
        return _Fields(cascade_id, None, events, events.count(b":"), int(label_field))

    if len(fields) < _REQUIRED_FIELD_COUNT:
        return None
    cascade_id, _, publication_time, total_field, events, *extra_fields = fields
    event_count = events.count(b":")
    growth_label = None
    if extra_fields:
        growth_label = _parse_growth_label(extra_fields[0], total_field, event_count)
    return _Fields(cascade_id, publication_time, events, event_count, growth_label)


def _parse_growth_label(label_field: bytes, total_field: bytes, event_count: int) -> int | None:
    """Return the sixth field if it and `event_count` sum to the total, with or without the root."""
    if not label_field.strip().isdigit() or not total_field.strip().isdigit():
        return None
    growth = int(label_field)
    return growth if abs(int(total_field) - event_count - growth) <= 1 else None


def _find_text_user_ids(event_text: bytearray) -> Array:
    """Return the sorted user IDs whose keys are hashes."""
    matches = _EVENT_USER_PATTERN.findall(event_text.decode(errors="replace"))
    user_ids = np.array(sorted(set(matches)), object)
    return user_ids[is_hashed(encode_ids(user_ids))]


def _parse_events(lines: _LineBuffer, event_ptr: Array) -> _ParsedEvents:
    """Parse the event fields in parallel. `event_ptr` has the event offsets per line."""
    text = np.frombuffer(lines.event_text, np.uint8)
    text_ptr = np.array(lines.text_ptr)
    event_count = event_ptr[-1]
    events = _ParsedEvents(np.empty(event_count), *np.empty((4, event_count), np.int64))
    parse_chunk = partial(_parse_line_range, text, text_ptr, event_ptr, events)
    for error_offset in map_chunks(parse_chunk, event_ptr):
        if error_offset != _NO_ERROR:
            line_index = int(np.searchsorted(text_ptr, error_offset, side="right")) - 1
            remaining_text = lines.event_text[error_offset : text_ptr[line_index + 1]]
            token = remaining_text.split()[0][:80].decode(errors="replace")
            raise CascnetError(
                f"{lines.format_location(line_index)}: {token!r} is not an event such as a/b:120."
            )
    return events


@compile_jit
def _parse_line_range(
    text: Array,
    text_ptr: Array,
    event_ptr: Array,
    events: _ParsedEvents,
    start_line: int,
    stop_line: int,
) -> int:
    """Fill `events` for the lines in `range(start_line, stop_line)`.

    Returns:
        The offset in `text` of the first invalid event, or `_NO_ERROR`.
    """
    for line_index in range(start_line, stop_line):
        offset = text_ptr[line_index]
        line_end = text_ptr[line_index + 1]
        event_index = event_ptr[line_index]
        while offset < line_end:
            if text[offset] <= _SPACE:
                offset += 1
                continue

            event_start = offset
            user_start = offset
            user_key = NO_ID
            parent_user_key = NO_ID
            path_key = NO_ID
            parent_path_key = NO_ID
            while offset < line_end and text[offset] > _SPACE:
                character = text[offset]
                offset += 1
                if character in (_SLASH, _COLON):
                    parent_user_key = user_key
                    parent_path_key = path_key
                    user_key = encode_id_bytes(text, user_start, offset - 1)
                    path_key = update_hash(parent_path_key, user_key)
                    user_start = offset
                    if character == _COLON:
                        break
            if text[offset - 1] != _COLON or user_key == NO_ID:
                return event_start
            delay, offset = _parse_delay(text, offset, line_end)
            if np.isnan(delay):
                return event_start

            events.delays[event_index] = delay
            events.user_keys[event_index] = user_key
            events.parent_user_keys[event_index] = parent_user_key
            events.path_keys[event_index] = path_key
            events.parent_path_keys[event_index] = parent_path_key
            event_index += 1
    return _NO_ERROR


@compile_jit
def _parse_delay(text: Array, offset: int, line_end: int) -> tuple[float, int]:
    """Return the decimal number at `offset`, or NaN if it is invalid, and the offset after it."""
    sign = 1.0
    if offset < line_end and text[offset] == _MINUS:
        sign = -1.0
        offset += 1

    mantissa = 0.0
    divisor = 0.0  # Zero until the decimal point, and then 10 ** (number of fractional digits).
    digit_count = 0
    while offset < line_end and text[offset] > _SPACE:
        character = text[offset]
        if character == _DECIMAL_POINT and divisor == 0:
            divisor = 1.0
        elif _ZERO <= character <= _NINE and digit_count < _MAX_DELAY_DIGITS:
            mantissa = mantissa * 10 + (character - _ZERO)
            divisor *= 10
            digit_count += 1
        else:
            return np.nan, offset
        offset += 1
    if digit_count == 0:
        return np.nan, offset
    return sign * mantissa / max(divisor, 1.0), offset
