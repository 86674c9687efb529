"""Tables for the terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cascnet.utils.logging import format_cell


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None
) -> None:
    """Print a table with right-aligned numbers. Text is never interpreted as Rich markup."""
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_header=any(header), show_edge=False, pad_edge=False)
    for column_index, name in enumerate(header):
        is_numeric = all(not isinstance(row[column_index], str) for row in rows)
        table.add_column(
            Text(format_cell(name)), justify="right" if is_numeric else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(format_cell(value)) for value in row))
    console = Console()
    if title:
        console.print(Text(format_cell(title), style="bold"), soft_wrap=True)
    console.print(table)
