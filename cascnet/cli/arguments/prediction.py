"""The arguments of `predict` and `evaluate`."""

from argparse import ArgumentParser

from cascnet.cli.arguments.shared import (
    add_input_arguments,
    add_model_arguments,
    add_output_argument,
    add_report_argument,
    create_list_parser,
)


def add_predict_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `cascnet predict`."""
    parser.epilog = (
        "--horizon 2h,6h,24h gives a row per cascade and horizon (cascnet, generative models).\n"
        "--as-of now --end now forecasts from a file that is complete up to the present."
    )
    add_model_arguments(parser)
    add_input_arguments(parser)
    parser.add_argument(
        "--sizes",
        type=create_list_parser(int),
        metavar="N,N",
        help="add the probability of reaching each size (cascnet)",
    )
    parser.add_argument(
        "--top", type=int, metavar="K", help="the number of users to list (next_user, adopters)"
    )
    parser.add_argument(
        "--as-of", metavar="TIME", help="the prediction time, or now; later events are ignored"
    )
    add_output_argument(parser)
    add_report_argument(parser)
    parser.add_argument(
        "--cascades",
        type=create_list_parser(str),
        metavar="ID,ID",
        help="the cascades to plot; by default the largest",
    )


def add_evaluate_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `cascnet evaluate`."""
    add_model_arguments(parser)
    add_input_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
