"""The arguments of `cascnet plot`."""

from argparse import ArgumentParser

from cascnet.cli.arguments.shared import add_input_arguments, create_list_parser


def add_plot_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `cascnet plot`."""
    parser.epilog = "FILE may also be a run directory."
    add_input_arguments(parser)
    parser.add_argument(
        "-o", "--output", default="figures", metavar="DIRECTORY", help="by default, figures"
    )
    parser.add_argument(
        "--save-as",
        type=create_list_parser(str),
        default=["pdf"],
        metavar="A,B",
        help="the file formats of the figures: pdf (default), svg, png",
    )
    parser.add_argument(
        "--plots",
        type=create_list_parser(str),
        metavar="A,B",
        help="write only these figures, such as calibration",
    )
    group = parser.add_argument_group("options for data")
    group.add_argument("--observe", metavar="DURATION", help="the window of each of --cascades")
    group.add_argument("--horizon", metavar="DURATION", help="the end of the growth curves")
    group.add_argument(
        "--cascades",
        type=create_list_parser(str),
        metavar="ID,ID",
        help="plot these cascades instead of the whole data set",
    )
    group.add_argument(
        "--model", metavar="CHECKPOINT", help="add this model's forecast of each of --cascades"
    )
