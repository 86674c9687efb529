"""The arguments of `embed` and `explain`."""

from argparse import ArgumentParser

from cascnet.cli.arguments.shared import (
    add_input_arguments,
    add_model_arguments,
    add_output_argument,
    create_list_parser,
)


def add_embed_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `cascnet embed`."""
    add_model_arguments(parser)
    add_input_arguments(parser)
    parser.add_argument("--as-of", metavar="TIME", help="ignore later events, as in predict")
    add_output_argument(parser)


def add_explain_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `cascnet explain`."""
    add_embed_arguments(parser)
    parser.add_argument(
        "--cascades",
        type=create_list_parser(str),
        metavar="ID,ID",
        help="the cascades to explain; by default all",
    )
