"""Plots of the results of `Model.compute_embeddings` and `Model.explain_forecast`."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import NullLocator

from cascnet.analysis.plots.figure import COLORS, MAX_VECTOR_POINTS, REFERENCE_COLOR, Plot
from cascnet.analysis.plots.ticks import NumberFormatter, RoundLocator
from cascnet.data.arrays import Array
from cascnet.utils.errors import CascnetError, create_unknown_name_error

if TYPE_CHECKING:
    import polars

DEFAULT_SOURCE_COUNT = 10
# Positive color values get a logarithmic scale if the largest is this many times their median.
LOG_COLOR_RATIO = 10


def embeddings(
    frame: "polars.DataFrame", color: Any = None, *, label: str | None = None, subject: str = ""
) -> Plot:
    """Plot the first two principal components of the embeddings that are not null.

    Args:
        frame: A result of `compute_embeddings`, which may have further columns.
        color: A column's name, or a value per row of `frame`. Numbers get a color bar, and other
            values a legend. A missing value is gray.
        label: The name of `color`. The default is the name of its column or series.
        subject: The second line of the title, such as the names of the model and the data.
    """
    import polars

    _check_columns(frame, ["embedding", *([color] if isinstance(color, str) else [])])
    valid_mask = frame["embedding"].is_not_null()
    if valid_mask.sum() < 2:
        raise CascnetError(
            f"The plot needs 2 or more embeddings, and `frame` has {valid_mask.sum()}."
        )
    points, variance_fractions = _project_embeddings(frame["embedding"].drop_nulls())
    x_label, y_label = (
        f"principal component {index + 1} ({fraction:.0%})"
        for index, fraction in enumerate(variance_fractions)
    )
    plot = Plot(f"Embeddings of {len(points):,} cascades", x_label, y_label, subject=subject)
    if color is None:
        plot.draw_scatter(*points.T)
        return plot

    values = frame[color] if isinstance(color, str) else polars.Series(color)
    if len(values) != len(frame):
        raise CascnetError(
            f"`color` has {len(values):,} values, expected {len(frame):,}: one per row of `frame`."
        )
    values = values.filter(valid_mask)
    draw_points = _draw_numeric_colors if values.dtype.is_numeric() else _draw_categories
    draw_points(plot, points, values, label or values.name.replace("_", " ") or "color")
    return plot


def explanation(
    frame: "polars.DataFrame", cascade: Any, *, top: int = DEFAULT_SOURCE_COUNT, subject: str = ""
) -> Plot:
    """Plot the largest contributions to one cascade's forecast, as signed bars.

    Args:
        frame: A result of `explain_forecast`.
        cascade: The ID of the cascade.
        top: The number of sources to show. One more bar has the sum of the others.
        subject: A further line of the title, such as the names of the model and the data.
    """
    import polars

    _check_columns(
        frame, ["cascade", "source", "contribution", "baseline", "forecast", "scale", "is_additive"]
    )
    if not isinstance(top, int | np.integer) or top < 1:
        raise CascnetError(f"top must be an integer of at least 1, not {top!r}.")
    rows = frame.filter(polars.col("cascade").cast(polars.String) == str(cascade))
    if rows.is_empty():
        raise CascnetError(f"There is no cascade {cascade!r} in `frame`.")
    summary = rows.row(0, named=True)
    if summary["forecast"] is None:
        raise CascnetError(f"Cascade {cascade!r} has no forecast. `predict` gives its status.")

    rows = rows.sort(polars.col("contribution").abs(), descending=True, maintain_order=True)
    bar_count = len(rows) if len(rows) <= top + 1 else top
    # An event's index identifies it, and the ID of its user is often too long for a label.
    labels = polars.col("source").str.replace(r"(?s)^(event \d+ \(\S+ s), user .*", "${1})")
    values = dict(rows[:bar_count].select(labels, "contribution").iter_rows())
    colors = [COLORS[0] if value >= 0 else COLORS[1] for value in values.values()]
    if bar_count < len(rows):
        values[f"{len(rows) - bar_count:,} others"] = rows["contribution"][bar_count:].sum()
        colors.append(REFERENCE_COLOR)

    baseline, forecast = (_format_value(summary[name]) for name in ("baseline", "forecast"))
    note = "" if summary["is_additive"] else ", not additive"
    details = f"baseline {baseline}, forecast {forecast}{note}\n{subject}".strip()
    plot = Plot(f"Cascade {cascade}", f"contribution to {summary['scale']}", subject=details)
    plot.draw_bars(values)
    for bar, bar_color in zip(plot.ax.patches, colors, strict=True):
        bar.set_facecolor(bar_color)
    return plot


def _check_columns(frame: "polars.DataFrame", names: list[str]) -> None:
    for name in names:
        if name not in frame.columns:
            raise create_unknown_name_error("column", name, frame.columns)


def _format_value(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _project_embeddings(column: "polars.Series") -> tuple[Array, Array]:
    """Return the points, `[cascade_count, 2]`, and the fraction of the variance on each axis."""
    from sklearn.decomposition import PCA

    vectors = column.explode().to_numpy().reshape(len(column), -1).astype(float)
    if not np.ptp(vectors, axis=0).any():
        return np.zeros((len(vectors), 2)), np.zeros(2)
    if vectors.shape[1] == 1:
        vectors = np.column_stack([vectors, np.zeros(len(vectors))])
    pca = PCA(2, random_state=0)
    return pca.fit_transform(vectors), pca.explained_variance_ratio_


def _draw_numeric_colors(plot: Plot, points: Array, column: "polars.Series", label: str) -> None:
    values = column.cast(float).to_numpy()
    is_finite = np.isfinite(values)
    if not is_finite.all():
        plot.draw_scatter(*points[~is_finite].T, color=REFERENCE_COLOR, zorder=0)
    if not is_finite.any():
        return
    # The largest values are the rarest, so they are drawn last.
    order = np.flatnonzero(is_finite)[np.argsort(values[is_finite], kind="stable")]
    values = values[order]
    is_log = values[0] >= 0 and values[-1] > LOG_COLOR_RATIO * max(np.median(values), 1)
    if is_log and values[0] < 1:
        values = 1 + values
        label = f"1 + {label}"
    markers = plot.ax.scatter(
        points[order, 0],
        points[order, 1],
        c=values,
        s=5,
        cmap="viridis",
        norm=LogNorm() if is_log else Normalize(),
        linewidths=0,
        rasterized=len(values) > MAX_VECTOR_POINTS,
    )
    colorbar = plot.colorbar(markers, ax=plot.ax)
    colorbar.set_label(f"{label} (log scale)" if is_log else label, parse_math=False)
    colorbar.locator = RoundLocator()
    colorbar.formatter = NumberFormatter()
    colorbar.minorlocator = NullLocator()


def _draw_categories(plot: Plot, points: Array, column: "polars.Series", label: str) -> None:
    column = column.cast(str)
    categories = column.drop_nulls().unique().sort()
    if len(categories) > len(COLORS):
        raise CascnetError(
            f"`color` has {len(categories):,} distinct values, and at most {len(COLORS)} can be "
            "distinguished. Merge some, or pass numbers."
        )
    if column.has_nulls():
        plot.draw_scatter(*points[column.is_null().to_numpy()].T, color=REFERENCE_COLOR)
    for category, category_color in zip(categories, COLORS, strict=False):
        mask = column.eq_missing(category).to_numpy()
        plot.draw_scatter(*points[mask].T, color=category_color, label=f"{label}: {category}")
    plot.draw_legend("below", markerscale=2)
