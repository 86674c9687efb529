"""Worker processes. They need no `__main__` guard, so notebooks can start them."""

import os
import threading
import time
from typing import Any

from cascnet.data.arrays import get_cpu_count
from cascnet.utils.logging import log

PARENT_POLL_SECONDS = 0.2


def start_worker(worker_count: int, log_level: int, **environment: object) -> Any:
    """Return an executor of one process, which uses 1 / `worker_count` of the cores."""
    from loky import ProcessPoolExecutor

    thread_count = os.environ.get("OMP_NUM_THREADS") or max(get_cpu_count() // worker_count, 1)
    variables = {"OMP_NUM_THREADS": thread_count, **environment}
    return ProcessPoolExecutor(
        1,
        initializer=_initialize_worker,
        initargs=(os.getpid(), log_level),
        env={name: str(value) for name, value in variables.items()},
    )


def _initialize_worker(parent_pid: int, log_level: int) -> None:
    log.setLevel(log_level)
    # An orphan would keep writing into a run directory that its parent no longer locks.
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(PARENT_POLL_SECONDS)
    os._exit(1)
