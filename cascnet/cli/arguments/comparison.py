"""The arguments of `compare`."""

from argparse import ArgumentParser

from cascnet.cli.arguments.shared import add_report_argument


def add_compare_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `cascnet compare`."""
    parser.add_argument(
        "directories", nargs="+", metavar="DIRECTORY", help="searched recursively for runs"
    )
    parser.add_argument(
        "--baseline", metavar="NAME", help="a row's name, a model or a run directory"
    )
    parser.add_argument(
        "--metric", metavar="A,B", help="one or more metrics; by default the task's primary one"
    )
    parser.add_argument(
        "--columns", metavar="A,B", help="settings to show as columns, such as data,task.observe"
    )
    parser.add_argument("--part", help="the split: test, or val for choosing settings")
    parser.add_argument(
        "--separately", action="store_true", help="a table for each data set, task and split"
    )
    add_report_argument(parser)
    styles = parser.add_mutually_exclusive_group()
    for style in ("json", "csv", "markdown", "latex"):
        styles.add_argument(f"--{style}", dest="style", action="store_const", const=style)
