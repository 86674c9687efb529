"""A comparison as LaTeX, Markdown, HTML or plain text."""

import html
import re
from collections.abc import Callable, Iterable
from itertools import accumulate, pairwise
from typing import Literal

import polars as pl

from cascnet.analysis.pivot_table import Cell, Heading, PivotTable, build_pivot_tables
from cascnet.utils.errors import create_unknown_name_error
from cascnet.utils.logging import format_cell

_LATEX_ESCAPES = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": "$<$",
        ">": "$>$",
        "|": "$|$",
        "±": r"$\pm$",
        "†": r"$\dagger$",
        "‡": r"$\ddagger$",
        "[": "{[}",
        "*": "{*}",
        **{character: f"\\{character}" for character in "&%$#_{}"},
    }
)
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_<>|&~$]|\](?=\()")
_COLUMN_GAP = "  "


def format_comparison(
    table: pl.DataFrame, style: Literal["latex", "markdown", "html", "text"] = "text"
) -> str:
    """Render a comparison with groups as rows, and its `columns` and metrics as columns.

    Args:
        table: A result of `cascnet.compare`. Its rows may have been filtered, sorted or renamed,
            and are laid out in the order of their first occurrence.
        style: The format. The LaTeX is a `tabular`, and needs the package `booktabs`.

    Returns:
        The table, followed by a legend that explains its marks.
    """
    formatters: dict[str, Callable[[PivotTable], str]] = {
        "latex": _format_latex,
        "markdown": _format_markdown,
        "html": _format_html,
        "text": _format_text,
    }
    if style not in formatters:
        raise create_unknown_name_error("style", style, formatters)
    return "\n\n".join(map(formatters[style], build_pivot_tables(table))) + "\n"


def escape_latex(value: object) -> str:
    """Return `value` as a table cell that LaTeX typesets literally."""
    return format_cell(value).translate(_LATEX_ESCAPES)


def escape_markdown(value: object) -> str:
    """Return `value` as a table cell that Markdown renders literally."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", format_cell(value))


def join_latex_cells(cells: Iterable[str]) -> str:
    """Return a row of a `tabular` from escaped `cells`."""
    return " & ".join(cells) + r" \\"


def join_markdown_cells(cells: Iterable[str]) -> str:
    """Return a row of a Markdown table from escaped `cells`."""
    return f"| {' | '.join(cells)} |"


def _format_score(cell: Cell) -> str:
    return f"{cell.text} ± {cell.deviation}" if cell.deviation else cell.text


def _format_latex(table: PivotTable) -> str:
    *setting_rows, metric_row = table.header
    lines = [rf"{escape_latex(table.title)}\par\smallskip"] if table.title else []
    lines += [rf"\begin{{tabular}}{{l{'c' * len(metric_row)}}}", r"\toprule"]
    for headings in setting_rows:
        cells = [rf"\multicolumn{{{span}}}{{c}}{{{escape_latex(text)}}}" for text, span in headings]
        ends = list(accumulate((heading.span for heading in headings), initial=1))
        rules = (rf"\cmidrule(lr){{{start + 1}-{end}}}" for start, end in pairwise(ends))
        lines += [join_latex_cells(["", *cells]), " ".join(rules)]
    lines += [join_latex_cells(["", *(escape_latex(text) for text, _ in metric_row)]), r"\midrule"]
    for name, row in table.rows.items():
        lines.append(join_latex_cells([escape_latex(name), *map(_format_latex_cell, row)]))
    legend = escape_latex(table.format_legend("Bold"))
    lines += [r"\bottomrule", r"\end{tabular}", rf"\par\smallskip{{\footnotesize {legend}\par}}"]
    return "\n".join(lines)


def _format_latex_cell(cell: Cell) -> str:
    text = re.sub(r"^-(?=\d)", "$-$", cell.text)
    if cell.is_best:
        text = rf"\textbf{{{text}}}"
    scripts = ""
    if cell.marks:
        scripts += f"^{{{escape_latex(cell.marks).replace('$', '')}}}"
    if cell.deviation:
        scripts += rf"_{{\pm {cell.deviation.replace(',', '{,}')}}}"
    return f"{text}${scripts}$" if scripts else text


def _format_markdown(table: PivotTable) -> str:
    # Markdown has one header row, and no cells that span columns.
    levels = [[text for text, span in headings for _ in range(span)] for headings in table.header]
    header = [escape_markdown(" / ".join(texts)) for texts in zip(*levels, strict=True)]
    lines = [escape_markdown(table.title), ""] if table.title else []
    lines.append(join_markdown_cells(["runs", *header]))
    lines.append(join_markdown_cells(["---", *["--:"] * len(header)]))
    for name, row in table.rows.items():
        cells = [
            (f"**{_format_score(cell)}**" if cell.is_best else _format_score(cell)) + cell.marks
            for cell in row
        ]
        lines.append(join_markdown_cells([escape_markdown(name), *cells]))
    return "\n".join([*lines, "", escape_markdown(table.format_legend("Bold"))])


def _format_html(table: PivotTable) -> str:
    def escape_text(text: str) -> str:
        return html.escape(format_cell(text))

    def format_score_cell(cell: Cell) -> str:
        score = f"<b>{_format_score(cell)}</b>" if cell.is_best else _format_score(cell)
        return f'<td style="white-space: nowrap">{score}{cell.marks}</td>'

    rows = [f"<caption>{escape_text(table.title)}</caption>"] if table.title else []
    for headings in table.header:
        cells = [f'<th colspan="{span}">{escape_text(text)}</th>' for text, span in headings]
        rows.append(f"<tr><th></th>{''.join(cells)}</tr>")
    for name, row in table.rows.items():
        rows.append(f"<tr><td>{escape_text(name)}</td>{''.join(map(format_score_cell, row))}</tr>")
    legend = escape_text(table.format_legend("Bold"))
    return f'<div class="table"><table>{"".join(rows)}</table></div>\n<p>{legend}</p>'


def _format_text(table: PivotTable) -> str:
    header = [[Heading("", 1), *headings] for headings in table.header]
    body = [
        [
            Heading(text, 1)
            for text in (name, *(_format_score(c) + "*" * c.is_best + c.marks for c in row))
        ]
        for name, row in table.rows.items()
    ]
    # `offsets[index]` is where column `index` starts. A cell's end pushes the next column right.
    offsets = [0] * (len(body[0]) + 1)
    cells_by_end = [
        dict(zip(accumulate(cell.span for cell in row), row, strict=True)) for row in header + body
    ]
    for end in range(1, len(offsets)):
        offsets[end] = max(
            offsets[end - cells[end].span] + len(cells[end].text) + len(_COLUMN_GAP)
            for cells in cells_by_end
            if end in cells
        )
    lines = [
        "".join(
            format_cell(text).ljust(offsets[end] - offsets[end - span])
            for end, (text, span) in cells.items()
        ).rstrip()
        for cells in cells_by_end
    ]
    lines.insert(len(header), "─" * (offsets[-1] - len(_COLUMN_GAP)))
    title_lines = [format_cell(table.title)] if table.title else []
    return "\n".join([*title_lines, *lines, "", format_cell(table.format_legend("*"))])
