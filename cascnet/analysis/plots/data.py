"""Plots of a data set. The argument `cascades` is `Cascades`, a path or a frame."""

from itertools import cycle
from typing import Any

import numpy as np

from cascnet.analysis.curves import MIN_EVENTS_FOR_CLUSTERING, GrowthCurves
from cascnet.analysis.plots.figure import DELAY_AXIS_LABEL, FONT_SIZE, LINE_STYLES, Plot
from cascnet.analysis.plots.ticks import TICK_FONT_SIZE
from cascnet.data.cascades import Cascades
from cascnet.data.reading import as_cascades
from cascnet.data.timestamps import format_approximate_duration, parse_duration
from cascnet.features.groups import structure as tree_features
from cascnet.runs.data_names import get_data_name
from cascnet.tasks.task import Task
from cascnet.utils.errors import CascnetError

SIZE_PERCENTILES = (99, 90, 50)


def size_distribution(cascades: Any) -> Plot:
    """Plot the complementary cumulative distribution of cascade sizes."""
    cascades = as_cascades(cascades)
    sizes = cascades.compute_final_sizes()
    unique_sizes, counts = np.unique(sizes, return_counts=True)
    tail_fractions = counts[::-1].cumsum()[::-1] / len(sizes)
    subject = _describe_sample(get_data_name(cascades.source), len(sizes))
    plot = Plot("Size distribution", "size (events)", "fraction ≥ size", subject=subject)
    plot.draw_scatter(unique_sizes, tail_fractions, alpha=1, markersize=4)
    plot.set_log_scale("x", "y")
    plot.set_integer_axis("x")
    return plot


def growth_curves(cascades: Any, horizon: Any = None) -> Plot:
    """Plot percentiles of cascade size over time, up to `horizon`."""
    curves = _as_growth_curves(cascades, horizon)
    plot = _create_curve_plot("Percentiles of size over time", "size (events)", curves)
    if len(curves.sizes):
        for percentile, line_style in zip(SIZE_PERCENTILES, (":", "--", "-"), strict=True):
            sizes = np.percentile(curves.sizes, percentile, axis=0)
            plot.ax.plot(curves.delays, sizes, line_style, label=f"{percentile}th")
        plot.set_log_scale("y")
        plot.set_integer_axis("y")
    plot.draw_legend("below")
    return plot


def growth_shapes(cascades: Any, horizon: Any = None, count: int = 4) -> Plot:
    """Plot the centroids of `count` k-means clusters of normalized growth curves."""
    curves = _as_growth_curves(cascades, horizon)
    clusters = curves.cluster_shapes(count)
    title = f"Typical shapes of growth (size ≥ {MIN_EVENTS_FOR_CLUSTERING})"
    cluster_sizes = np.bincount(clusters.labels + 1, minlength=len(clusters.centroids) + 1)[1:]
    plot = _create_curve_plot(title, "fraction of growth", curves, int(cluster_sizes.sum()))
    for centroid, size, line_style in zip(clusters.centroids, cluster_sizes, cycle(LINE_STYLES)):
        plot.ax.plot(curves.delays, centroid, line_style, label=f"n = {size:,}")
    plot.draw_legend("below")
    return plot


def early_against_final(cascades: Any, horizon: Any = None) -> Plot:
    """Plot the correlation of log size at each delay with log size at `horizon`."""
    curves = _as_growth_curves(cascades, horizon)
    title = f"Early size against size at {format_approximate_duration(curves.delays[-1])}"
    plot = _create_curve_plot(title, "Pearson's r of log sizes", curves)
    plot.ax.plot(curves.delays, curves.compute_correlations())
    return plot


def structure(cascades: Any) -> Plot:
    """Plot the structural virality of each cascade with reshares against its size."""
    cascades = as_cascades(cascades)
    if cascades.counts is not None:
        raise CascnetError(
            "The plot 'structure' requires individual events and their parents, which a count "
            "table lacks. Use size_distribution or growth_curves."
        )
    full_window = cascades.delay.max() + 1
    observed = Task(full_window, 2 * full_window).cut(cascades)
    virality = tree_features.compute_features(observed)["structural_virality"]
    has_reshares = observed.size > 1
    subject = _describe_sample(get_data_name(cascades.source), int(has_reshares.sum()))
    plot = Plot(
        "Structural virality by size", "size (events)", "structural virality", subject=subject
    )
    plot.draw_scatter(observed.size[has_reshares], virality[has_reshares])
    plot.set_log_scale("x")
    plot.set_integer_axis("x")
    return plot


def volume(channel: dict[str, Any], name: str = "") -> Plot:
    """Plot the events over time of one entry of `cascnet.channels`, with `name` in the title."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    histogram = channel["volume"]
    start = np.datetime64(histogram["start"][:19])  # NumPy does not parse the suffix " UTC".
    bin_width = np.timedelta64(int(parse_duration(histogram["period"])), "s")
    bin_edges = start + bin_width * np.arange(len(histogram["events"]) + 1)
    plot = Plot("Volume", "time (UTC)", f"events per {histogram['period']}", subject=name)
    plot.ax.fill_between(bin_edges, [*histogram["events"], 0], step="post", linewidth=0)
    locator = AutoDateLocator(minticks=2, maxticks=6)
    plot.ax.xaxis.set_major_locator(locator)
    plot.ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    plot.ax.xaxis.get_offset_text().set_fontsize(TICK_FONT_SIZE)
    plot.ax.set_ylim(bottom=0)
    plot.set_integer_axis("y")
    return plot


def draw_data_plots(cascades: Cascades, horizon: Any = None) -> dict[str, Plot]:
    """Draw the plots that apply to a data set, keyed by the names of their functions."""
    figures = {"size_distribution": size_distribution(cascades)}
    if "parents" in cascades.provides:
        figures["structure"] = structure(cascades)
    if cascades.lifetimes.any():
        curves = _as_growth_curves(cascades, horizon)
        figures["growth_curves"] = growth_curves(curves)
        figures["growth_shapes"] = growth_shapes(curves)
        figures["early_against_final"] = early_against_final(curves)
    return figures


def _as_growth_curves(cascades: Any, horizon: Any) -> GrowthCurves:
    if isinstance(cascades, GrowthCurves):
        return cascades
    return GrowthCurves.from_cascades(cascades, horizon)


def _create_curve_plot(
    title: str, y_label: str, curves: GrowthCurves, cascade_count: int | None = None
) -> Plot:
    """Create a plot over the delays of `curves`, for all of its cascades or `cascade_count`."""
    if cascade_count is None:
        cascade_count = len(curves.sizes)
    subject = _describe_sample(curves.data_name, cascade_count)
    plot = Plot(title, DELAY_AXIS_LABEL, y_label, subject=subject)
    if not cascade_count:
        plot.ax.text(
            0.5,
            0.5,
            "No cascade qualifies.",
            size=FONT_SIZE,
            ha="center",
            transform=plot.ax.transAxes,
        )
    plot.ax.set_xlim(curves.delays[0], curves.delays[-1])
    plot.set_duration_axis()
    return plot


def _describe_sample(data_name: str, cascade_count: int) -> str:
    return f"{data_name}, {cascade_count:,} {'cascade' if cascade_count == 1 else 'cascades'}"
