"""Plots of the limits of prediction."""

from typing import TYPE_CHECKING, Literal

from cascnet.analysis.plots.figure import Plot

if TYPE_CHECKING:
    import polars


def ladder(table: "polars.DataFrame", name: str = "") -> Plot:
    """Plot the test R² of each feature set from `cascnet.ladder`, with `name` in the title."""
    plot = Plot("Variance explained", "test R² of log growth", subject=name)
    plot.draw_bars(dict(table.select("features", "r2").iter_rows()))
    return plot


def ceiling(table: "polars.DataFrame", against: Literal["spread", "error"] = "spread") -> Plot:
    """Plot the upper bound on R² for each `r0` in a result of `cascnet.ceiling`.

    Args:
        table: The result of `cascnet.ceiling`.
        against: The column on the x axis. Only the rows where the other one is 0 are plotted.
    """
    if against == "error":
        title = "Error in estimating quality"
        selected_rows = table.filter(spread=0)
    else:
        title = "Variation in quality (dashed: quality unknown)"
        selected_rows = table.filter(error=0)

    plot = Plot(
        title, f"{against} (fraction of R0)", "upper bound on R²", subject="simulated outbreaks"
    )
    for (r0,), rows in selected_rows.group_by("r0", maintain_order=True):
        series = {column.name: column.to_numpy() for column in rows.sort(against)}
        noise_levels = series[against]
        (line,) = plot.ax.plot(noise_levels, series["r2"], ".-", label=f"R0 = {r0:g}")
        color = line.get_color()
        plot.ax.fill_between(
            noise_levels, series["r2_low"], series["r2_high"], color=color, alpha=0.15, linewidth=0
        )
        if against == "spread":
            plot.ax.plot(noise_levels, series["r2_seed_only"], "--", color=color)

    bottom, _ = plot.ax.get_ylim()
    max_r2 = table["r2_high"].fill_null(1).to_numpy().max()
    plot.ax.set_ylim(max(bottom, -0.1), 1.15 * max_r2)
    plot.draw_legend("below")
    return plot
