"""The figure class of all plots."""

import io
import math
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, override

import matplotlib
import numpy as np
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.ticker import NullLocator

from cascnet.analysis.plots.layout import fit_margins, make_text_printable
from cascnet.analysis.plots.ticks import (
    TICK_FONT_SIZE,
    DurationFormatter,
    DurationLocator,
    NumberFormatter,
    RoundLocator,
)
from cascnet.data.arrays import Array
from cascnet.utils.logging import escape_control_characters

type AxisName = Literal["x", "y"]

# The palette of Okabe and Ito, which readers with color vision deficiency can distinguish.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#f0e442")
LINE_STYLES = ("-", "--", "-.", ":")
REFERENCE_COLOR = "#7b8794"
DELAY_AXIS_LABEL = "time since the root"
FONT_SIZE = 8
# One column of a two-column paper.
WIDTH_INCHES = 3.3
HEIGHT_INCHES = 2.5
BAR_PITCH_INCHES = 0.14
PRINT_DPI = 300
SCREEN_DPI = 170
NOTEBOOK_SCALE = 1.6
MAX_VECTOR_POINTS = 1000
MAX_LABEL_LENGTH = 33

_STYLE: Any = {
    "axes.labelpad": 3,
    "axes.labelsize": FONT_SIZE,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.size": FONT_SIZE,
    "text.usetex": False,
}
_TICK_STYLE: Any = {"labelsize": TICK_FONT_SIZE, "length": 2.5, "width": 0.6, "pad": 2}
# Text is stored as text, and with TrueType fonts, because publishers reject Type 3 fonts.
_FILE_STYLE: Any = {
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "cascnet",
}
# Without a date, equal plots give equal files.
_FILE_METADATA: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


class Plot(Figure):
    """A figure of one column's width with one set of axes, `ax`. It does not use pyplot's state.

    The margins are fitted to the text whenever the figure is rendered.

    Args:
        title: The title. Like the labels, it is not parsed as mathtext, and is wrapped if long.
        x_label, y_label: The axis labels.
        left_margin: The minimum space left of the axes, as a fraction of the figure's width.
        subject: The second line of the title, which names the data or the run.
    """

    def __init__(
        self,
        title: str,
        x_label: str = "",
        y_label: str = "",
        left_margin: float = 0,
        *,
        subject: str = "",
    ) -> None:
        with _override_settings(_STYLE):
            super().__init__(figsize=(WIDTH_INCHES, HEIGHT_INCHES), dpi=SCREEN_DPI)
            self.ax = self.add_subplot()
            full_title = f"{title}\n{subject}" if subject else title
            self._title = self.ax.set_title(
                full_title, loc="left", fontsize=FONT_SIZE, parse_math=False, y=1, pad=6
            )
        self._min_left_margin = left_margin
        self.ax.set_xlabel(x_label, parse_math=False)
        self.ax.set_ylabel(y_label, parse_math=False)
        self.ax.tick_params(**_TICK_STYLE)
        for axis in (self.ax.xaxis, self.ax.yaxis):
            axis.set_major_locator(RoundLocator())
            axis.set_major_formatter(NumberFormatter())

    def set_log_scale(self, *axis_names: AxisName) -> None:
        """Make the axes logarithmic, with ticks such as 1, 10, 100 and 1k, and label them so."""
        for axis_name in axis_names:
            axis = self._get_axis(axis_name)
            is_integer = getattr(axis.get_major_locator(), "is_integer", False)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Data has no positive values")
                self.ax.set(**{f"{axis_name}scale": "log"})
            axis.set_major_locator(RoundLocator(is_integer))
            axis.set_major_formatter(NumberFormatter())
            axis.set_minor_locator(NullLocator())
            label = axis.label.get_text()
            if label and "log scale" not in label:
                prefix = f"{label[:-1]}, " if label.endswith(")") else f"{label} ("
                axis.label.set_text(f"{prefix}log scale)")

    def set_integer_axis(self, *axis_names: AxisName) -> None:
        """Restrict the ticks of linear or logarithmic axes to integers."""
        for axis_name in axis_names:
            self._get_axis(axis_name).set_major_locator(RoundLocator(is_integer=True))

    def set_duration_axis(self) -> None:
        """Make the x axis a logarithmic axis of seconds, with ticks such as 1min, 1h and 1d."""
        self.set_log_scale("x")
        self.ax.xaxis.set_major_locator(DurationLocator())
        self.ax.xaxis.set_major_formatter(DurationFormatter())

    def draw_bars(self, values: Mapping[str, Any]) -> None:
        """Draw horizontal bars from the top down. The keys may be untrusted text."""
        positions = -np.arange(len(values))
        self.ax.barh(positions, [value or 0 for value in values.values()], 0.7)
        self.ax.axvline(0, color="black", linewidth=0.6)
        labels = [_truncate_label(name) for name in values]
        self.ax.set_yticks(positions, labels, parse_math=False)
        self.ax.set_ylim(0.3 - max(len(values), 1), 0.7)
        self.ax.tick_params("y", length=0, pad=4)
        self.ax.spines["left"].set_visible(False)
        self.set_figheight(max(1.6, 0.8 + BAR_PITCH_INCHES * len(values)))

    def draw_scatter(self, x_values: Array, y_values: Array, **line_options: Any) -> None:
        """Draw all points, as an embedded image if there are more than `MAX_VECTOR_POINTS`."""
        is_dense = len(x_values) > MAX_VECTOR_POINTS
        defaults: dict[str, Any] = {
            "markersize": 3.5 if is_dense else 5,
            "alpha": 0.3 if is_dense else 0.5,
            "markeredgewidth": 0,
            "rasterized": is_dense,
        }
        self.ax.plot(x_values, y_values, ".", **(defaults | line_options))

    def draw_legend(self, location: Any = None, **legend_options: Any) -> None:
        """Draw a legend if any artist has a label. The labels may be untrusted text.

        Args:
            location: A location of matplotlib's, or "below" for one under the x axis label.
            legend_options: Keyword arguments of `Axes.legend`.
        """
        handles, labels = self.ax.get_legend_handles_labels()
        if not handles:
            return
        labels = [_truncate_label(label) for label in labels]
        options: dict[str, Any] = {
            "loc": location,
            "frameon": False,
            "fontsize": TICK_FONT_SIZE,
            "labelspacing": 0.3,
            "columnspacing": 1,
            "handletextpad": 0.5,
        }
        if location == "below":
            options |= self._allocate_legend_rows(labels)
        with _override_settings(_STYLE):
            legend = self.ax.legend(handles, labels, **(options | legend_options))
        for text in legend.get_texts():
            text.set_parse_math(False)

    @override
    def colorbar(self, *arguments: Any, **options: Any) -> Colorbar:
        """Add a color bar as `Figure.colorbar` does, with the fonts of the other axes."""
        with _override_settings(_STYLE):
            colorbar = super().colorbar(*arguments, **options)
        colorbar.ax.tick_params(**_TICK_STYLE)
        return colorbar

    @override
    def draw(self, renderer: Any) -> None:
        """Fit the margins to the text, unless a layout engine is set, and render the figure."""
        with _override_settings(_STYLE):
            for text in self.findobj(Text):
                make_text_printable(text)
            if self.get_layout_engine() is None and self.ax in self.axes:
                fit_margins(self.ax, self._title, renderer, self._min_left_margin)
            super().draw(renderer)

    @override
    def savefig(self, fname: Any, **options: Any) -> None:
        """Save the figure as `Figure.savefig` does, with TrueType text and at `PRINT_DPI`."""
        file_format = (options.get("format") or Path(str(fname)).suffix[1:]).lower()
        options.setdefault("dpi", PRINT_DPI)
        style = _FILE_STYLE
        if hasattr(fname, "attach_note"):
            style = {}  # `PdfPages` embeds its fonts when it closes, under the user's settings.
        elif file_format in _FILE_METADATA:
            options["metadata"] = _FILE_METADATA[file_format] | (options.get("metadata") or {})
        with _override_settings(style), warnings.catch_warnings():
            if file_format == "svg":  # The viewer renders the text with its own fonts.
                warnings.filterwarnings("ignore", "Glyph")
            super().savefig(fname, **options)

    def to_svg(self) -> str:
        """Render the figure as a reproducible SVG document for the screen."""
        buffer = io.StringIO()
        self.savefig(buffer, format="svg", dpi=SCREEN_DPI)
        return escape_control_characters(buffer.getvalue())

    def to_rgba(self) -> Array:
        """Render the figure as an RGBA image, `[height, width, 4]`."""
        canvas = FigureCanvasAgg(self)
        canvas.draw()
        return np.asarray(canvas.buffer_rgba())

    def _repr_svg_(self) -> str:
        """Render the figure for IPython's display protocol, enlarged by `NOTEBOOK_SCALE`."""
        width, height = self.get_size_inches() * 72 * NOTEBOOK_SCALE
        size = f'width="{width:.0f}pt" height="{height:.0f}pt"'
        return re.sub(r'width="[\d.]+pt" height="[\d.]+pt"', size, self.to_svg(), count=1)

    def _get_axis(self, axis_name: AxisName) -> Axis:
        return self.ax.xaxis if axis_name == "x" else self.ax.yaxis

    def _allocate_legend_rows(self, labels: list[str]) -> dict[str, Any]:
        """Heighten the figure for a legend under the axes, and return the legend's options."""
        entry_width_inches = (3.5 + 0.6 * max(map(len, labels))) * TICK_FONT_SIZE / 72
        max_column_count = max(1, int(self.get_figwidth() / entry_width_inches))
        row_count = math.ceil(len(labels) / max_column_count)
        self.set_figheight(self.get_figheight() + row_count * 1.3 * TICK_FONT_SIZE / 72)
        return {
            "loc": "lower center",
            "ncols": math.ceil(len(labels) / row_count),
            "bbox_to_anchor": (0.5, 0),
            "bbox_transform": self.transFigure,
            "borderaxespad": 0,
        }


@contextmanager
def _override_settings(settings: Any) -> Iterator[None]:
    """Apply `settings` temporarily. Unlike `rc_context`, this does not copy all other settings."""
    previous_settings = {name: matplotlib.rcParams[name] for name in settings}
    matplotlib.rcParams.update(settings)
    try:
        yield
    finally:
        matplotlib.rcParams.update(previous_settings)


def _truncate_label(label: str) -> str:
    return label if len(label) <= MAX_LABEL_LENGTH else f"{label[: MAX_LABEL_LENGTH - 1]}…"
