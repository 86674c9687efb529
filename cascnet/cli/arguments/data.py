"""The arguments of the commands that read, write or analyze data."""

from argparse import ArgumentParser

from cascnet.cli.arguments.shared import (
    add_graph_arguments,
    add_input_arguments,
    add_output_argument,
    add_purge_argument,
    add_report_argument,
    add_subparser,
    add_window_arguments,
    create_list_parser,
)


def add_inspect_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `cascnet inspect`."""
    add_input_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_report_argument(parser)
    parser.add_argument(
        "--horizon", metavar="DURATION", help="the horizon of the report's growth curves"
    )
    parser.add_argument("--channels", action="store_true", help="summarize the largest channels")
    parser.add_argument(
        "--channel",
        action="append",
        default=[],
        metavar="WORD,WORD",
        help="summarize the items with one of these hashtags or words; may be repeated",
    )


def add_convert_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `cascnet convert`."""
    add_input_arguments(parser)
    parser.add_argument("target", nargs="?", metavar="OUTPUT", help="the same as --output")
    add_output_argument(parser)


def add_download_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `cascnet download`."""
    parser.add_argument("name", nargs="?", metavar="NAME", help="if omitted, list the data sets")
    parser.add_argument(
        "--folder",
        dest="directory",
        help="the parent directory of NAME/; by default $CASCNET_DATA, or data",
    )
    parser.add_argument("--mirror", metavar="URL", help="a server that has the files as NAME/FILE")


def add_simulate_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `cascnet simulate`."""
    for flag, value_type, help_text in (
        ("--cascades", int, "the number of cascades"),
        ("--users", int, "the number of users"),
        ("--days", float, "the length of the publication period"),
        ("--appeal", float, "the probability that a follower reshares a typical item"),
        ("--traits", float, "the heterogeneity of users"),
        ("--seed", int, "the random seed"),
    ):
        parser.add_argument(flag, type=value_type, help=help_text)
    add_output_argument(parser)


def add_features_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `cascnet features`."""
    add_input_arguments(parser)
    add_window_arguments(parser)
    parser.add_argument(
        "--groups",
        type=create_list_parser(str),
        metavar="A,B",
        help="feature groups: temporal, structure, user, history, graph, content, "
        "event_columns, competition",
    )
    parser.add_argument("--topics", type=int, metavar="N", help="add N LDA topics; needs gensim")
    parser.add_argument("--labels", action="store_true", help="add the split and the growth")
    add_purge_argument(parser)
    add_output_argument(parser)


def add_predictability_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `cascnet predictability`."""
    studies = parser.add_subparsers(dest="study", metavar="STUDY", required=True)
    ladder_summary = "compute the R² of content, user and past-success features on a file"
    add_ladder_arguments(add_subparser(studies, "ladder", ladder_summary))
    ceiling_summary = "estimate the upper bound of R² in simulated outbreaks"
    add_ceiling_arguments(add_subparser(studies, "ceiling", ceiling_summary))


def add_ladder_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `cascnet predictability ladder`."""
    add_input_arguments(parser)
    add_window_arguments(parser)
    parser.add_argument("--model", help="random_forest, gbm, ridge or cart")
    parser.add_argument("--split", help="time or random")
    add_purge_argument(parser)
    add_output_argument(parser)
    add_report_argument(parser)


def add_ceiling_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `cascnet predictability ceiling`."""
    add_graph_arguments(parser)
    for flag, value_type, help_text in (
        ("--r0", create_list_parser(float), "the mean qualities, as reproduction numbers"),
        (
            "--spreads",
            create_list_parser(float),
            "deviations of quality among items, as fractions of r0",
        ),
        (
            "--errors",
            create_list_parser(float),
            "deviations of the quality's estimate, as fractions of r0",
        ),
        ("--items", int, "the number of pairs of a seed user and a quality"),
        ("--runs", int, "the number of outbreaks per item"),
        ("--process", str, "ic (independent cascade) or sir"),
        ("--starts", str, "how seed users are drawn: degree or uniform"),
        ("--users", int, "the number of users in the scale-free graph"),
        ("--exponent", float, "the exponent of its degree distribution"),
        ("--max-degree", int, "its maximum degree"),
        ("--seed", int, "the random seed"),
    ):
        parser.add_argument(flag, type=value_type, help=help_text)
    add_output_argument(parser)
    add_report_argument(parser)
