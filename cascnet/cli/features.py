"""The `cascnet features` command."""

from argparse import Namespace

from cascnet.analysis.feature_table import feature_table
from cascnet.cli.files import (
    get_output_path,
    get_provided_options,
    read_input_cascades,
    write_output,
)


def run_features(arguments: Namespace) -> None:
    """Write the feature table of a file."""
    output_path = get_output_path(arguments)
    options = get_provided_options(
        arguments, "observe", "horizon", "groups", "topics", "labels", "purge"
    )
    write_output(feature_table(read_input_cascades(arguments), **options), output_path)
