"""Timing, memory and output functions that several scripts share."""

import resource
import time
from collections.abc import Callable


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the wall-clock duration of one call of `function`."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def get_peak_memory_bytes() -> int:
    """Return the peak resident set size of this process. Linux reports it in KiB."""
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
