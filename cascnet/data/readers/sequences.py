"""Reader for sequences of users, with one cascade per line.

The supported variants are:

- FOREST: `user,time user,time`.
- NetInf: `user,time,user,time`, after a list of nodes.
- MS-HGAT: `author user time,user time,`, where the author has no time.
- TopoLSTM: `author user time user time`, where the author has no time.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.cascades import Cascades
from cascnet.data.readers.formats import NETINF_HEADER_PATTERN, list_split_files
from cascnet.data.readers.options import ReadOptions
from cascnet.data.readers.raw_ids import encode_user_ids
from cascnet.data.readers.text import read_text
from cascnet.data.timestamps import MAX_TIMESTAMP_SECONDS, TIME_RESOLUTION, get_seconds_per_unit
from cascnet.data.trees import assemble_cascades
from cascnet.utils.errors import CascnetError

_AUTHOR_PATTERN = re.compile(r"\s*[^\s,]+ ")


def read_file(path: Path, options: ReadOptions) -> Cascades:
    """Read a sequence file, or a directory of training, validation and test files.

    Cascades are numbered from 1 in line order. Events with equal times keep their order.
    """
    time_unit = options.time_unit or "s"
    seconds_per_unit = get_seconds_per_unit(time_unit)
    user_ids: list[str] = []
    time_arrays = []
    splits = []
    for split, file in list_split_files(path):
        for line_number, tokens in _tokenize_lines(file, options.encoding):
            try:
                time_arrays.append(_parse_times(tokens, seconds_per_unit))
            except ValueError:
                raise CascnetError(
                    f"{file}, line {line_number}: expected pairs of a user and a time, "
                    f"with time_unit={time_unit!r}."
                ) from None
            user_ids += tokens[::2]
            splits.append(split)
    if not time_arrays:
        raise CascnetError(f"{path} contains no cascades.")

    cascade_count = len(time_arrays)
    cascade_ids = np.arange(1, cascade_count + 1)
    cascade_indices = np.repeat(np.arange(cascade_count), [len(times) for times in time_arrays])
    # Equal times are sorted by user, so pass token indices as users to preserve the line order.
    token_indices = np.arange(len(user_ids))
    cascades = assemble_cascades(
        cascade_ids, cascade_indices, np.concatenate(time_arrays), user=token_indices
    )
    token_user_keys, text_users = encode_user_ids(user_ids)
    return replace(
        cascades,
        user=token_user_keys[cascades.user],
        delay=_compute_untied_delays(cascades),
        text_users=text_users,
        split_index=np.array(splits, np.int8),
        time_unit=options.time_unit or "assumed",
    )


def _tokenize_lines(path: Path, encoding: str | None) -> Iterator[tuple[int, list[str]]]:
    """Yield the number of each non-blank line, and its alternating users and times."""
    text = read_text(path, encoding)
    netinf_header = NETINF_HEADER_PATTERN.match(text)
    body_start = netinf_header.end() if netinf_header else 0
    first_line_number = 1 + text.count("\n", 0, body_start)
    for line_number, line in enumerate(text[body_start:].split("\n"), first_line_number):
        if netinf_header:
            # A line may start with `ID;`, and older files separate pairs with `;`.
            line = re.sub(r"^[^;,]*;", "", line).replace(";", ",")
        if not line.strip():
            continue
        tokens = line.replace(",", " ").split()
        if len(tokens) > 1 and len(tokens) % 2 == 1 and _AUTHOR_PATTERN.match(line):
            tokens.insert(1, tokens[2])  # The author gets the time of the next user.
        yield line_number, tokens


def _parse_times(tokens: list[str], seconds_per_unit: float) -> Array:
    """Return the times among alternating users and times in seconds, or raise `ValueError`."""
    if not tokens or len(tokens) % 2 == 1:
        raise ValueError(f"Expected a positive even number of tokens, got {len(tokens)}.")
    times = np.array(tokens[1::2], float) * seconds_per_unit
    if not np.abs(times).max() < MAX_TIMESTAMP_SECONDS:
        raise ValueError("A time is out of range.")
    return times


def _compute_untied_delays(cascades: Cascades) -> Array:
    """Space equal delays one microsecond apart, so that an exported table preserves their order."""
    event_indices = np.arange(len(cascades.delay))
    is_group_start = (cascades.parent < 0) | (cascades.delay != np.roll(cascades.delay, 1))
    group_starts = np.maximum.accumulate(np.where(is_group_start, event_indices, 0))
    return np.round(cascades.delay + TIME_RESOLUTION * (event_indices - group_starts), 6)
