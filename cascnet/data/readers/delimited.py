"""Detect the header and the separator of a delimited text file, and read its rows."""

import csv
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from cascnet.data.readers.schema import ColumnSchema
from cascnet.data.readers.text import is_compressed, open_bytes

SEPARATORS = ",\t;| "
MAX_LINES_ABOVE_HEADER = 100


class Header(NamedTuple):
    """The header line of a delimited text file, and the dialect with which it was parsed."""

    column_names: list[str]
    line_index: int
    separator: str
    line_terminator: str


class _HeaderRank(NamedTuple):
    """The sort key of a header candidate. Lower is better.

    Attributes:
        is_likely_prose: Whether the line may be prose and also lacks an expected column.
        missing_count: The number of expected columns that the line lacks.
        may_be_prose: Whether the line has a single column or is separated by spaces.
    """

    is_likely_prose: bool
    missing_count: int
    may_be_prose: bool


_BEST_RANK = _HeaderRank(is_likely_prose=False, missing_count=0, may_be_prose=False)


def find_header(lines: list[str], schema: ColumnSchema) -> Header:
    """Return the first line that splits into the columns of `schema`, or else the closest match.

    Args:
        lines: The first lines of the file, split at line feeds. At least one must be non-blank.
        schema: The expected columns.
    """
    candidates = _list_header_candidates(lines)
    for header in candidates:
        if _rank_header(header, schema) == _BEST_RANK:
            return header
    return min(candidates, key=lambda header: _rank_header(header, schema))


def _list_header_candidates(lines: list[str]) -> list[Header]:
    """Split each non-blank line with each of `SEPARATORS`."""
    line_terminator = "\n"
    if len(lines) == 1 and "\r" in lines[0]:  # Excel's "CSV (Macintosh)" format.
        line_terminator = "\r"
        lines = lines[0].split("\r")
    candidates = []
    for line_index, line in enumerate(lines[:MAX_LINES_ABOVE_HEADER]):
        if not line.strip():
            continue
        for separator in SEPARATORS:
            column_names = next(csv.reader([line.replace("\r", " ")], delimiter=separator))
            candidates.append(Header(column_names, line_index, separator, line_terminator))
    return candidates


def _rank_header(header: Header, schema: ColumnSchema) -> _HeaderRank:
    missing_count = schema.count_missing(header.column_names)
    may_be_prose = header.separator == " " or len(header.column_names) < 2
    return _HeaderRank(may_be_prose and missing_count > 0, missing_count, may_be_prose)


def read_rows(path: Path, header: Header, encoding: str | None) -> pl.DataFrame:
    """Read the rows below `header`, with every column as strings."""
    csv_options: dict[str, Any] = {
        "separator": header.separator,
        "skip_lines": header.line_index,
        "eol_char": header.line_terminator,
        "infer_schema": False,
    }
    with open_bytes(path, encoding) as file:
        if header.separator != "\t":
            # Polars memory-maps an uncompressed file if it receives the file object.
            return pl.read_csv(file.read() if is_compressed(path) else file, **csv_options)
        content = file.read()
    if b'"' not in content or not _has_one_row_per_line(content, header):
        return pl.read_csv(content, **csv_options)

    # Most TSV writers do not escape quotes, so an opening quote may never be closed.
    frame = pl.read_csv(content, quote_char=None, **csv_options)
    unquoted_values = pl.all().str.extract(r'^"(.*)"$').str.replace_all('""', '"', literal=True)
    return frame.update(frame.select(unquoted_values))


def _has_one_row_per_line(content: bytes, header: Header) -> bool:
    """Return whether every non-blank line of a TSV file has as many fields as `header`."""
    lines = content.split(header.line_terminator.encode())[header.line_index :]
    expected_tab_count = len(header.column_names) - 1
    return all(line.count(b"\t") == expected_tab_count for line in lines if line.strip())
