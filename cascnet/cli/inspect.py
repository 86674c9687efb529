"""The `cascnet inspect` command."""

import json
from argparse import Namespace

from cascnet.analysis.summary import (
    build_channel_rows,
    build_overview_rows,
    build_quantile_table,
    inspect,
)
from cascnet.cli.files import get_report_path, read_input_cascades
from cascnet.cli.tables import print_table
from cascnet.utils.logging import log


def run_inspect(arguments: Namespace) -> None:
    """Print the summary of a file, and write its report if requested."""
    report_path = get_report_path(arguments)
    cascades = read_input_cascades(arguments)
    summary = inspect(cascades)
    channel_terms = {words: words.split(",") for words in arguments.channel} or None
    if channel_terms or arguments.channels:
        from cascnet.analysis.channels import channels

        summary["channels"] = channels(cascades, channel_terms)

    if arguments.json:
        print(json.dumps(summary, indent=2))
    else:
        print_table(["", ""], build_overview_rows(summary))
        print()
        print_table(*build_quantile_table(summary))
        for name, channel in summary.get("channels", {}).items():
            print()
            print_table(["", ""], build_channel_rows(channel), f"Channel {name}")
    if report_path:
        from cascnet.analysis.data_report import data_report

        data_report(cascades, arguments.horizon, channel_terms).save(report_path)
        log.info("Wrote %s", report_path)
