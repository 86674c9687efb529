"""Self-contained HTML reports, without scripts or external resources."""

import os
from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cascnet.utils.files import write_atomically
from cascnet.utils.logging import format_cell

if TYPE_CHECKING:
    from cascnet.analysis.plots.figure import Plot

STYLESHEET = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2933; max-width: 62rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere; background: white }
h1 { font-size: 1.5rem }
h2 { font-size: 1.15rem; margin-top: 2rem; border-bottom: 1px solid #d9dee3 }
.table { overflow-x: auto; margin: .8rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: break-word }
th, td { padding: .2rem 1.2rem .2rem 0; text-align: left; vertical-align: top }
th { border-bottom: 1px solid #9aa5b1 } .number { text-align: right }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr));
  gap: 1rem } img { width: 100% }
"""
CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class HtmlReport:
    """An HTML document that is built by appending elements. All text is escaped."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._elements = [f"<h1>{escape(title)}</h1>"]

    def add_heading(self, text: str) -> None:
        """Append a section heading."""
        self._elements.append(f"<h2>{escape(text)}</h2>")

    def add_paragraph(self, text: str) -> None:
        """Append a paragraph."""
        self._elements.append(f"<p>{escape(text)}</p>")

    def add_table(self, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """Append a table. Numeric columns are right-aligned, and a blank `header` is omitted."""
        rows = list(rows)
        numeric_mask = [
            not any(isinstance(row[index], str) for row in rows) for index in range(len(header))
        ]
        html_rows = [_render_row("th", header, numeric_mask)] if any(header) else []
        html_rows += [_render_row("td", row, numeric_mask) for row in rows]
        self._elements.append(f'<div class="table"><table>{"".join(html_rows)}</table></div>')

    def add_plots(self, *figures: "Plot") -> None:
        """Append a grid of embedded SVG images."""
        images = "".join(_render_image(figure) for figure in figures)
        self._elements.append(f'<div class="plots">{images}</div>')

    def to_html(self) -> str:
        """Return the complete HTML document."""
        lines = [
            "<!doctype html>",
            '<html lang="en"><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{CONTENT_SECURITY_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(self.title)}</title><style>{STYLESHEET}</style>",
            *self._elements,
            "</html>",
        ]
        return "\n".join(lines) + "\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the document to `path` atomically."""
        with write_atomically(Path(path).expanduser()) as temporary_path:
            temporary_path.write_text(self.to_html(), encoding="utf-8")


def _render_row(tag: str, values: Sequence[Any], numeric_mask: Sequence[bool]) -> str:
    cells = []
    for value, is_numeric in zip(values, numeric_mask, strict=True):
        attributes = ' class="number"' if is_numeric else ""
        cells.append(f"<{tag}{attributes}>{escape(format_cell(value))}</{tag}>")
    return f"<tr>{''.join(cells)}</tr>"


def _render_image(figure: "Plot") -> str:
    title = escape(figure.ax.get_title("left").replace("\n", ": "))
    encoded_svg = b64encode(figure.to_svg().encode()).decode()
    return f'<img alt="{title}" src="data:image/svg+xml;base64,{encoded_svg}">'
