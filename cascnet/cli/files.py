"""The input and output files of commands."""

import io
import re
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cascnet.cli.tables import print_table
from cascnet.data.cascades import Cascades
from cascnet.data.readers.options import SIDE_FILES, ReadOptions
from cascnet.data.reading import read
from cascnet.utils.config import get_parameter_defaults
from cascnet.utils.errors import CascnetError, create_unknown_name_error
from cascnet.utils.files import write_atomically
from cascnet.utils.logging import log

if TYPE_CHECKING:
    import polars

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl")
PREVIEW_ROW_COUNT = 20
PREVIEW_COLUMN_COUNT = 9
_FORMULA_START = r"^([=+@-])"


def get_provided_options(arguments: Namespace, *names: str) -> dict[str, Any]:
    """Return those of the options `names` that the command line sets."""
    values = vars(arguments)
    return {name: values[name] for name in names if values.get(name) is not None}


def read_input_cascades(arguments: Namespace, file: str | None = None) -> Cascades:
    """Read `file`, or else the FILE argument, with the command's reading options."""
    for mapping in arguments.column:
        if "=" not in mapping:
            raise CascnetError(f"--column takes OURS=YOURS, such as cascade=post_id: {mapping!r}.")
    columns = dict(mapping.split("=", 1) for mapping in arguments.column)
    options = get_provided_options(arguments, *get_parameter_defaults(ReadOptions))
    return read(file or arguments.file, columns=columns, **options)


def get_output_path(arguments: Namespace) -> Path | None:
    """Return the checked path of `--output`, if it is given."""
    return check_output_path(arguments, arguments.output, TABLE_SUFFIXES)


def get_report_path(arguments: Namespace) -> Path | None:
    """Return the checked path of `--report`, if it is given."""
    return check_output_path(arguments, arguments.report, (".html",))


def check_output_path(
    arguments: Namespace, name: str | None, suffixes: Sequence[str]
) -> Path | None:
    """Return `name` as a path, checking that it has one of `suffixes` and is not an input file.

    Commands call this first, so that an invalid path wastes no computation.
    """
    if name is None:
        return None
    path = Path(name).expanduser()
    if path.suffix.lower() not in suffixes:
        raise create_unknown_name_error("kind of output file", path.suffix, suffixes)
    for file in get_provided_options(arguments, "file", "history", *SIDE_FILES).values():
        input_path = Path(str(file)).expanduser()
        if path.exists() and input_path.exists() and path.samefile(input_path):
            raise CascnetError(f"{path} is the input. Choose another output file.")
    return path


def write_output(table: "polars.DataFrame", path: Path | None) -> None:
    """Write `table` to `path`. Without one, print a preview to a terminal or CSV to a pipe."""
    if path:
        write_table(table, path)
    elif sys.stdout.isatty():
        preview = table[:PREVIEW_ROW_COUNT, :PREVIEW_COLUMN_COUNT].cast({"cascade": str})
        print_table(preview.columns, preview.iter_rows())
        if preview.shape != table.shape:
            log.info("Part of %d rows and %d columns. --output FILE writes all.", *table.shape)
    else:
        sys.stdout.buffer.write(format_csv(table).encode())


def write_table(table: "polars.DataFrame", path: Path) -> None:
    """Write `table` atomically, in the format that the suffix of `path` names."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(serialize_table(table, path.suffix))
    log.info("Wrote %s", path)


def serialize_table(table: "polars.DataFrame", suffix: str) -> bytes:
    """Return the content of a file that holds `table` and has this `suffix`."""
    if suffix.lower() == ".parquet":
        buffer = io.BytesIO()
        table.write_parquet(buffer)
        return buffer.getvalue()
    if suffix.lower() == ".jsonl":
        return table.write_ndjson().encode()
    return format_csv(table, "\t" if suffix.lower() == ".tsv" else ",").encode()


def format_csv(table: "polars.DataFrame", separator: str = ",") -> str:
    """Return CSV in which cells and names that a spreadsheet would evaluate are marked as text."""
    import polars

    cells = polars.selectors.string().str.replace(_FORMULA_START, "'$1")
    names = {name: re.sub(_FORMULA_START, r"'\1", name) for name in table.columns}
    return table.with_columns(cells).rename(names).write_csv(separator=separator)
