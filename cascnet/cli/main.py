"""The `cascnet` command. Slow imports are deferred until a subcommand runs."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from pkgutil import resolve_name

from cascnet.cli.arguments import COMMANDS, create_parser
from cascnet.utils.errors import CascnetError
from cascnet.utils.logging import escape_control_characters


def launch() -> int:
    """Run `main` in a dedicated process, and return its exit status.

    Garbage collection is made rare and interpreter teardown is skipped, since each takes seconds
    once torch is imported.
    """
    gc.set_threshold(100_000)
    status = None

    @atexit.register  # Registered first, so that it runs after the handlers of libraries.
    def skip_teardown() -> None:
        if status is not None:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)

    status = main()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` names, and return its exit status."""
    parser = create_parser()
    arguments, extra_arguments = parser.parse_known_args(argv)
    if arguments.command is None:
        parser.print_help()
        return 0
    if arguments.command in ("train", "search"):  # Overrides can precede and follow an option.
        arguments.overrides += [item for item in extra_arguments if not item.startswith("-")]
        extra_arguments = [item for item in extra_arguments if item.startswith("-")]
    if extra_arguments:
        parser.error(f"unrecognised arguments: {' '.join(extra_arguments)}")
    try:
        resolve_name(COMMANDS[arguments.command].handler)(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # As in `cascnet predict ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (CascnetError, OSError) as error:
        print(escape_control_characters(f"cascnet: error: {error}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("cascnet: interrupted", file=sys.stderr)
        return 130
    return 0
