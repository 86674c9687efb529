"""The `cascnet predictability` command."""

from argparse import Namespace
from pathlib import Path

from cascnet.analysis.r2_upper_bound import CeilingConfig, ceiling
from cascnet.cli.files import (
    get_output_path,
    get_provided_options,
    get_report_path,
    read_input_cascades,
    write_table,
)
from cascnet.cli.tables import print_table
from cascnet.data.readers.options import ReadOptions
from cascnet.data.user_graph import UserGraph
from cascnet.runs.data_names import get_data_name
from cascnet.utils.config import get_parameter_defaults


def run_predictability(arguments: Namespace) -> None:
    """Run a predictability study and print its table."""
    output_path = get_output_path(arguments)
    report_path = get_report_path(arguments)
    if arguments.study == "ladder":
        from cascnet.analysis.feature_ablation import ladder

        title = f"Variance explained in {Path(arguments.file).name}"
        options = get_provided_options(arguments, "model", "split", "purge", "observe", "horizon")
        table = ladder(read_input_cascades(arguments), **options)
    else:
        title = "The ceiling of R² in simulated outbreaks"
        options = get_provided_options(arguments, *get_parameter_defaults(CeilingConfig))
        table = ceiling(_read_user_graph(arguments), **options)
    print_table(table.columns, table.iter_rows(), title)
    if output_path:
        write_table(table, output_path)
    if report_path:
        from cascnet.analysis import plots
        from cascnet.analysis.html_report import HtmlReport

        report = HtmlReport(title)
        if arguments.study == "ladder":
            report.add_plots(plots.ladder(table, get_data_name({"path": arguments.file})))
        else:
            report.add_plots(plots.ceiling(table, "spread"), plots.ceiling(table, "error"))
        report.add_table(table.columns, table.iter_rows())
        report.save(report_path)


def _read_user_graph(arguments: Namespace) -> UserGraph | None:
    if arguments.graph is None:
        return None
    from cascnet.data.readers.edges import read_graph

    options = ReadOptions.from_dict(get_provided_options(arguments, "graph_edges"))
    return read_graph(arguments.graph, options.graph_edges)[0]
