"""The `cascnet simulate` command."""

from argparse import Namespace

from cascnet.cli.files import get_output_path, get_provided_options, write_output
from cascnet.data.export import to_frame
from cascnet.data.simulation import simulate
from cascnet.utils.logging import log


def run_simulate(arguments: Namespace) -> None:
    """Write the event table of simulated cascades."""
    output_path = get_output_path(arguments)
    names = ("cascades", "users", "days", "appeal", "traits", "seed")
    cascades = simulate(**get_provided_options(arguments, *names))
    log.info("%s", cascades.format_summary())
    write_output(to_frame(cascades), output_path)
