"""The HTML report of a data set."""

from pathlib import Path
from typing import Any

from cascnet.analysis import plots
from cascnet.analysis.channels import channels
from cascnet.analysis.curves import GrowthCurves
from cascnet.analysis.html_report import HtmlReport
from cascnet.analysis.summary import (
    build_channel_rows,
    build_overview_rows,
    build_quantile_table,
    inspect,
)
from cascnet.data.cascades import REPAIR_DESCRIPTIONS
from cascnet.data.reading import as_cascades


def data_report(cascades: Any, horizon: Any = None, terms: Any = None) -> HtmlReport:
    """Build a report of sizes, structure, growth, repairs and channels.

    Args:
        cascades: `Cascades`, or a path or frame for `cascnet.read`.
        horizon: The delay at which the growth curves end.
        terms: The channels, as for `cascnet.channels`.

    Returns:
        The report. Its method `save(path)` writes the HTML file.
    """
    cascades = as_cascades(cascades)
    summary = inspect(cascades)
    source_name = Path(cascades.source.get("path") or "Cascades").name
    report = HtmlReport("Simulated cascades" if cascades.simulated else source_name)
    report.add_table(["", ""], build_overview_rows(summary))
    report.add_table(*build_quantile_table(summary))

    report.add_heading("Size and structure" if cascades.counts is None else "Size")
    figures = [plots.size_distribution(cascades)]
    if "parents" in cascades.provides:
        figures.append(plots.structure(cascades))
    report.add_plots(*figures)

    if cascades.lifetimes.any():
        curves = GrowthCurves.from_cascades(cascades, horizon)
        report.add_heading("Growth")
        report.add_paragraph(
            f"The plots cover the {len(curves.sizes):,} cascades that were recorded for the full "
            "time range shown."
        )
        report.add_plots(
            plots.growth_curves(curves),
            plots.early_against_final(curves),
            plots.growth_shapes(curves),
        )

    report.add_heading("Repairs")
    repair_rows = [
        (count, REPAIR_DESCRIPTIONS[name]) for name, count in cascades.repairs.items() if count
    ]
    if repair_rows:
        report.add_table(["", ""], repair_rows)
    else:
        report.add_paragraph("No repairs were needed.")

    if terms or "text" in cascades.provides or "channel" in cascades.provides:
        for name, channel in channels(cascades, terms).items():
            report.add_heading(f"Channel {name}")
            report.add_table(["", ""], build_channel_rows(channel))
            if channel["volume"]:
                report.add_plots(plots.volume(channel))
    return report
