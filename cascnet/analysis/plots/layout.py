"""The margins, line breaks and fonts that keep all text of a figure visible."""

import textwrap
from functools import cache
from typing import Any

from matplotlib.axes import Axes
from matplotlib.font_manager import FontPath, FontProperties, fontManager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from cascnet.utils.logging import escape_control_characters

PADDING_POINTS = 3
# The minimum right margin, which holds the outer half of the last tick label.
RIGHT_MARGIN_POINTS = 12
MAX_WRAPPED_LINE_COUNT = 2
MAX_MARGIN_FRACTION = 0.8


def fit_margins(ax: Axes, title: Text, renderer: Any, min_left_margin: float) -> None:
    """Set the margins of the figure of `ax` to the extent of its title, labels and legend.

    Matplotlib's layout engines would render the figure twice, and would not wrap long text.

    Args:
        ax: The main axes. Other axes, such as a color bar, may be to its right.
        title: The title of `ax`, which starts at the left edge of the figure if it is long.
        renderer: The renderer that measures text.
        min_left_margin: The minimum space left of `ax`, as a fraction of the figure's width.
    """
    figure: Any = ax.figure
    width, height = figure.bbox.size
    point = renderer.points_to_pixels(1)
    padding = PADDING_POINTS * point
    outer_artists = [axes for axes in figure.axes if axes is not ax]
    legend = ax.get_legend()
    anchor = legend.get_bbox_to_anchor() if legend else ax.bbox
    footer_height = 0.0
    if legend and anchor.y1 == 0:  # The legend is at the bottom edge of the figure.
        footer_height = legend.get_window_extent(renderer).height
    elif anchor is not ax.bbox:
        outer_artists.append(legend)
    outer_boxes = [artist.get_tightbbox(renderer) for artist in outer_artists]

    # The vertical margins come first, because the y ticks depend on the height of the axes.
    title_box = _wrap_text(title, width - 2 * padding, renderer)
    x_label_box = _wrap_text(ax.xaxis.label, width - 2 * padding, renderer)
    x_label_offset = _measure_label_offset(ax.xaxis, renderer)
    top = max(title_box.y1 - ax.bbox.y1, padding) + padding
    bottom = max(
        [x_label_offset + x_label_box.height, *(ax.bbox.y0 - box.y0 for box in outer_boxes)]
    )
    right = max(box.x1 for box in (ax.bbox, *outer_boxes)) - figure.subplotpars.right * width
    right = max(right + padding, RIGHT_MARGIN_POINTS * point)
    bottom_fraction, top_fraction = _compute_edges(bottom + footer_height + padding, top, height)
    figure.subplots_adjust(bottom=bottom_fraction, top=top_fraction)

    y_label_box = _wrap_text(ax.yaxis.label, ax.bbox.height + 2 * padding, renderer)
    y_label_offset = _measure_label_offset(ax.yaxis, renderer)
    left = max(y_label_offset + y_label_box.width + padding, min_left_margin * width, 3 * padding)
    left_fraction, right_fraction = _compute_edges(left, right, width)
    figure.subplots_adjust(left=left_fraction, right=right_fraction)

    # Text that would cross the right edge of the figure is shifted to the left. Explicit label
    # coordinates also save matplotlib from measuring the ticks again.
    available_width = width - padding - ax.bbox.x0
    title.set_x(min(0, (available_width - title_box.width) / ax.bbox.width))
    x_label_center = min(0.5, (available_width - x_label_box.width / 2) / ax.bbox.width)
    ax.xaxis.set_label_coords(x_label_center, -x_label_offset / ax.bbox.height)
    ax.yaxis.set_label_coords(-y_label_offset / ax.bbox.width, 0.5)


def make_text_printable(text: Text) -> None:
    """Replace control characters, and add installed fonts for the glyphs that the font lacks."""
    content = text.get_text()
    if content.isascii() and content.isprintable():
        return
    content = escape_control_characters(content)
    text.set_text(content)
    families = list(text.get_fontfamily())
    for character in dict.fromkeys(content):
        if not character.isascii() and not _has_glyph(tuple(families), character):
            families += _find_fallback_families(character)
    text.set_fontfamily(families)


def _compute_edges(start_margin: float, end_margin: float, length: float) -> tuple[float, float]:
    """Convert two margins to fractions of `length`, shrinking them if the axes would vanish."""
    scale = min(1, MAX_MARGIN_FRACTION * length / (start_margin + end_margin)) / length
    return start_margin * scale, 1 - end_margin * scale


def _measure_label_offset(axis: Any, renderer: Any) -> float:
    """Return the distance in pixels from the axes to the label of `axis`, beyond its ticks."""
    boxes = [label.get_window_extent(renderer) for label in axis.get_majorticklabels()]
    dimension = 1 if axis.axis_name == "x" else 0
    edge = axis.axes.bbox.min[dimension]
    tick_extent = max((edge - box.min[dimension] for box in boxes), default=0)
    return max(tick_extent, 0) + renderer.points_to_pixels(axis.labelpad)


def _wrap_text(text: Text, max_width: float, renderer: Any) -> Bbox:
    """Break the lines of `text` that are longer than `max_width` pixels, and return its extent."""
    content = text.get_text()
    box = text.get_window_extent(renderer)
    has_formula = text.get_parse_math() and "$" in content  # A line break could split it.
    if max(box.size) <= max_width or has_formula:
        return box

    def measure_width(line: str) -> float:
        return renderer.get_text_width_height_descent(line, text.get_fontproperties(), False)[0]

    lines = []
    for line in content.split("\n"):
        parts = [line]
        character_count = len(line)
        while character_count > 2 and (line_width := max(map(measure_width, parts))) > max_width:
            longest_length = min(character_count, max(map(len, parts)))
            character_count = max(2, int(longest_length * max_width / line_width))
            parts = textwrap.wrap(
                line, character_count, max_lines=MAX_WRAPPED_LINE_COUNT, placeholder="…"
            ) or [""]
        lines += parts
    text.set_text("\n".join(lines))
    return text.get_window_extent(renderer)


@cache
def _has_glyph(families: tuple[str, ...], character: str) -> bool:
    paths = (fontManager.findfont(FontProperties(family=[family])) for family in families)
    return any(ord(character) in _read_code_points(path) for path in paths)


@cache
def _find_fallback_families(character: str) -> list[str]:
    """Return the first installed family that has `character`, preferring sans-serif TrueType."""
    fonts = [
        font
        for font in fontManager.ttflist
        if font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
    ]
    fonts.sort(key=lambda font: (font.fname[-4:] != ".ttf", "Sans" not in font.name, font.name))
    for font in fonts:
        if ord(character) in _read_code_points(FontPath(font.fname, font.index)):
            return [font.name]
    return []


@cache
def _read_code_points(path: FontPath) -> frozenset[int]:
    try:
        return frozenset(FT2Font(path.path, face_index=path.face_index).get_charmap())
    except (OSError, RuntimeError):  # Matplotlib's font list can name a deleted or damaged file.
        return frozenset()
