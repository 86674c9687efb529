"""The `cascnet convert` command."""

from argparse import Namespace
from datetime import UTC, datetime

from cascnet.cli.files import (
    TABLE_SUFFIXES,
    check_output_path,
    read_input_cascades,
    serialize_table,
    write_output,
)
from cascnet.data.cascades import Cascades
from cascnet.data.export import build_side_tables, to_frame
from cascnet.utils.errors import CascnetError
from cascnet.utils.logging import log


def run_convert(arguments: Namespace) -> None:
    """Write the cascades as an event table or a count table, and their side tables beside it."""
    output_path = check_output_path(arguments, arguments.output or arguments.target, TABLE_SUFFIXES)
    cascades = read_input_cascades(arguments)
    side_tables = {}
    if output_path:
        for name, table in build_side_tables(cascades).items():
            path = output_path.with_suffix(f".{name}{output_path.suffix}")
            check_output_path(arguments, str(path), TABLE_SUFFIXES)
            if path.exists() and path.read_bytes() != serialize_table(table, path.suffix):
                raise CascnetError(
                    f"{path} exists, and would be replaced. Choose another output file."
                )
            side_tables[path] = table
    write_output(to_frame(cascades), output_path)
    for path, table in side_tables.items():
        write_output(table, path)
    _warn_about_coverage(cascades)
    if cascades.event_attribute_names:
        names = ",".join(cascades.event_attribute_names)
        log.info("To use the event columns, read the table with --event-columns %r.", names)


def _warn_about_coverage(cascades: Cascades) -> None:
    """Warn about the coverage information that an event table cannot store."""
    coverage = cascades.coverage
    last_event_time = (cascades.published + cascades.lifetimes).max()
    # A series of counts ends with its last interval, so it needs no separate end.
    has_events = cascades.counts is None
    if has_events and coverage.end is not None and abs(coverage.end - last_event_time) > 1:
        end = _format_timestamp(coverage.end)
        log.warning("A table does not store its end. Read it with --end %r.", end)
    if coverage.start is not None:
        start = _format_timestamp(coverage.start)
        log.warning("A table does not store its start. Read it with --start %r.", start)
    if coverage.label_delay is not None or not coverage.has_times:
        log.warning("The events that stand for the labels have placeholder times.")


def _format_timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()
