"""The entry point of `python -m cascnet`."""

import sys

from cascnet.cli.main import launch

sys.exit(launch())
