"""Find the worksheet and the header row of a table in an Excel workbook."""

from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

import polars as pl

from cascnet.data.readers.delimited import MAX_LINES_ABOVE_HEADER
from cascnet.data.readers.schema import ColumnSchema
from cascnet.data.readers.text import check_decompressed_size, get_size_limit
from cascnet.utils.errors import CascnetError


class Worksheet(NamedTuple):
    """The cells of a worksheet, and the row that best matches a `ColumnSchema`.

    Attributes:
        name: The name of the worksheet.
        cells: All cells as strings, including the header and the rows above it.
        header: The values of the header row.
        header_index: The index of the header row in `cells`.
        missing_count: The number of expected columns that the header lacks.
    """

    name: str
    cells: pl.DataFrame
    header: tuple[str, ...]
    header_index: int
    missing_count: int


def find_worksheet(path: Path, schema: ColumnSchema) -> Worksheet:
    """Return the worksheet that has the columns of `schema`, or else the closest match.

    Raises:
        CascnetError: If the workbook is unreadable or empty, or if several worksheets match.
    """
    candidates = []
    for name, cells in _read_worksheets(path).items():
        rows = cells.head(MAX_LINES_ABOVE_HEADER).fill_null("").rows()
        candidates += [
            Worksheet(name, cells, row, row_index, schema.count_missing(row))
            for row_index, row in enumerate(rows)
            if any(row)
        ]
    if not candidates:
        raise CascnetError(f"{path} is empty.")

    matching_names = list(
        dict.fromkeys(candidate.name for candidate in candidates if candidate.missing_count == 0)
    )
    if len(matching_names) > 1:
        raise CascnetError(
            f"{path} has the expected columns in several sheets: {matching_names}. "
            "Save only one of them."
        )
    return min(candidates, key=lambda candidate: candidate.missing_count)


def _read_worksheets(path: Path) -> dict[str, pl.DataFrame]:
    """Return the cells of each worksheet as strings, by worksheet name."""
    import fastexcel

    try:
        with ZipFile(path) as archive:
            byte_count = sum(member.file_size for member in archive.infolist())
        check_decompressed_size(path, byte_count, get_size_limit(path))
        workbook = fastexcel.read_excel(path.read_bytes())
        worksheets = {}
        for name in workbook.sheet_names:
            worksheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            worksheets[name] = worksheet.to_polars()
    except (BadZipFile, fastexcel.FastExcelError) as error:
        raise CascnetError(f"Cannot read {path} as a workbook: {error}") from None
    return worksheets
