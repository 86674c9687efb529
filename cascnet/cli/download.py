"""The `cascnet download` command."""

from argparse import Namespace

from cascnet.cli.tables import print_table
from cascnet.data.download import DATASET_SOURCES, download


def run_download(arguments: Namespace) -> None:
    """Download a data set and print its path, or list the data sets."""
    if arguments.name:
        print(download(arguments.name, arguments.directory, arguments.mirror))
    else:
        rows = [
            (name, "yes" if source.files else "no", source.credit)
            for name, source in DATASET_SOURCES.items()
        ]
        print_table(["name", "fetched", "source"], rows)
