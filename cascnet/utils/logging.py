"""The package's logger and progress bars, which write to standard error.

`logging.getLogger("cascnet").setLevel("WARNING")` disables both progress bars and INFO messages.
"""

import logging
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import override

PROGRESS_LOG_INTERVAL_SECONDS = 15
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]")


def escape_control_characters(text: str) -> str:
    """Replace with "?" the characters that start terminal escapes or are invalid in XML."""
    return _CONTROL_CHARACTER.sub("?", text)


class _StderrHandler(logging.Handler):
    @override
    def emit(self, record: logging.LogRecord) -> None:
        # `sys.stderr` is read on each call, because a progress bar redirects it while it is active.
        print(escape_control_characters(self.format(record)), file=sys.stderr)


log = logging.getLogger("cascnet")
log.addHandler(_StderrHandler())
log.setLevel(log.level or logging.INFO)
log.propagate = False


@contextmanager
def suppress_info_logs() -> Iterator[None]:
    """Disable progress bars and messages below WARNING within the context."""
    previous_level = log.level
    log.setLevel(max(previous_level, logging.WARNING))
    try:
        yield
    finally:
        log.setLevel(previous_level)


def format_cell(value: object) -> str:
    """Format `value` as a table cell, replacing unprintable characters with "?"."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:,.3f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "".join(character if character.isprintable() else "?" for character in str(value))


@contextmanager
def track_progress(title: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Report progress as a bar in a terminal or notebook, and as periodic log lines otherwise.

    Args:
        title: The description of the operation.
        total: The number of steps, if it is known.

    Yields:
        A function `advance(steps=1, note="")`, which records completed steps and a status text.
    """
    if log.isEnabledFor(logging.INFO) and (sys.stderr.isatty() or "ipykernel" in sys.modules):
        with _show_progress_bar(title, total) as advance:
            yield advance
    else:
        yield _create_progress_logger(title, total)


def _create_progress_logger(title: str, total: int | None) -> Callable[..., None]:
    completed_steps = 0
    last_log_time = time.monotonic()

    def log_progress(steps: int = 1, note: str = "") -> None:
        nonlocal completed_steps, last_log_time
        completed_steps += steps
        if time.monotonic() - last_log_time > PROGRESS_LOG_INTERVAL_SECONDS:
            last_log_time = time.monotonic()
            log.info(
                "%s: %s", title, note or f"{completed_steps:,} of {total or completed_steps:,}"
            )

    return log_progress


@contextmanager
def _show_progress_bar(title: str, total: int | None) -> Iterator[Callable[..., None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as progress_bar:
        task_id = progress_bar.add_task(title, total=total, note="")
        yield lambda steps=1, note="": progress_bar.update(task_id, advance=steps, note=note)
