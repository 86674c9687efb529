"""Training on several devices, with one process for each."""

import logging
import os
import socket
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, wait

from cascnet.training.workers import start_worker
from cascnet.utils.logging import log

# The variables that hold the rank and the world size, under torchrun and under srun.
_RANK_VARIABLES = (("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"))


def get_launched_rank() -> int | None:
    """Return this process's rank if torchrun, srun or `run_distributed` started several."""
    for rank_variable, size_variable in _RANK_VARIABLES:
        if rank_variable in os.environ and int(os.environ.get(size_variable, 1)) > 1:
            return int(os.environ[rank_variable])
    return None


def run_distributed[Result](function: Callable[[], Result], world_size: int) -> Result:
    """Call `function` in processes that are set up as torchrun would, and return rank 0's result.

    Lightning's own launcher would run the whole command again in each, including a sweep.
    """
    with socket.create_server(("127.0.0.1", 0)) as server:
        _, free_port = server.getsockname()
    workers = [
        start_worker(
            world_size,
            logging.ERROR if rank else log.getEffectiveLevel(),
            RANK=rank,
            LOCAL_RANK=rank,
            WORLD_SIZE=world_size,
            MASTER_ADDR="127.0.0.1",
            MASTER_PORT=free_port,
        )
        for rank in range(world_size)
    ]
    try:
        futures = [worker.submit(function) for worker in workers]
        for future in wait(futures, return_when=FIRST_EXCEPTION).done:
            future.result()
        return futures[0].result()
    finally:
        for worker in workers:
            worker.shutdown(kill_workers=True)
