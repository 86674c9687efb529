"""Concurrent jobs on one GPU, each with its own thread and CUDA stream.

A GPU time-slices the kernels of different processes, whereas those of different streams overlap.
The jobs therefore share one process. Only the thread that holds the lock runs Python code. It
releases the lock while it waits for its stream, and then restores its random generators and
numerical settings, so each job computes what it would compute alone.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from typing import Any, override

import torch
from pytorch_lightning import Callback, LightningModule, Trainer

from cascnet.training.trainer import isolate_trainer_state
from cascnet.utils.devices import set_tf32

# torch has 32 streams per device. Two jobs must never get the same one.
MAX_JOBS_PER_GPU = 16


@dataclass
class _SharedState:
    """The state that concurrent jobs share."""

    device: torch.device
    lock: threading.Lock = field(default_factory=threading.Lock)
    results: dict[str, Any] = field(default_factory=dict)
    is_cancelled: bool = False


class _ThreadState(threading.local):
    """The state of the calling thread's job. `shared` is None outside `run_concurrently`."""

    shared: _SharedState | None = None
    stream_index = 0


_thread_state = _ThreadState()


def run_concurrently[Result](
    functions: Sequence[Callable[[], Result]], device: torch.device
) -> list[Result]:
    """Return the results of at most `MAX_JOBS_PER_GPU` functions that train on `device`."""
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", torch.cuda.current_device())
    shared = _SharedState(device)

    def run_function(index: int) -> Result:
        _thread_state.shared = shared
        _thread_state.stream_index = index
        with shared.lock, _use_private_device_state(device):
            _raise_if_cancelled(shared)
            return functions[index]()

    # Threads exit their `isolate_trainer_state` blocks in any order, so one must enclose them all.
    with (
        isolate_trainer_state(),
        _preserve_torch_state(device),
        ThreadPoolExecutor(len(functions)) as executor,
    ):
        try:
            return list(executor.map(run_function, range(len(functions))))
        except KeyboardInterrupt:
            shared.is_cancelled = True
            raise


def share_result[Result](compute_key: Callable[[], str], compute: Callable[[], Result]) -> Result:
    """Return `compute()`, calling it once among the concurrent jobs whose keys are equal."""
    if _thread_state.shared is None:
        return compute()
    key = compute_key()
    results = _thread_state.shared.results
    if key not in results:
        results[key] = compute()
    return results[key]


def get_stream(device: torch.device) -> torch.cuda.Stream:
    """Return the calling job's stream."""
    return _create_stream(device, _thread_state.stream_index)


@cache  # cuBLAS keeps a workspace for every stream that it has used.
def _create_stream(device: torch.device, stream_index: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def wait_for_event(event: torch.cuda.Event) -> None:
    """Wait until the GPU has reached `event`, and let the other jobs run in the meantime."""
    shared = _thread_state.shared
    if shared is None:
        event.synchronize()
        return
    with _preserve_torch_state(shared.device):
        shared.lock.release()
        try:
            event.synchronize()
        finally:
            shared.lock.acquire()
    _raise_if_cancelled(shared)


class WaitForStream(Callback):
    """Synchronizes the stream without the lock, before loggers and callbacks read from the GPU."""

    @override
    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._wait_for_stream(pl_module.device)

    @override
    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._wait_for_stream(pl_module.device)

    def _wait_for_stream(self, device: torch.device) -> None:
        wait_for_event(torch.cuda.current_stream(device).record_event())


def _raise_if_cancelled(shared: _SharedState) -> None:
    if shared.is_cancelled:
        raise KeyboardInterrupt


@contextmanager
def _use_private_device_state(device: torch.device) -> Iterator[None]:
    """Give the calling job its stream, and a generator state that only its graphs advance."""
    if device.type != "cuda":
        yield
        return
    stream = get_stream(device)
    generator = torch.cuda.default_generators[device.index]
    generator.graphsafe_set_state(generator.clone_state())
    with torch.cuda.device(device), torch.cuda.stream(stream):
        yield
    stream.synchronize()


@contextmanager
def _preserve_torch_state(device: torch.device) -> Iterator[None]:
    """Restore the process-wide state that other jobs change within the block."""
    is_cuda = device.type == "cuda"
    if is_cuda:
        torch.cuda.init()
        generator = torch.cuda.default_generators[device.index]
        generator_state = generator.graphsafe_get_state()
    cpu_rng_state = torch.get_rng_state()
    is_deterministic = torch.are_deterministic_algorithms_enabled()
    try:
        with set_tf32(False) if is_cuda else nullcontext():
            yield
    finally:
        torch.set_rng_state(cpu_rng_state)
        if is_cuda:
            generator.graphsafe_set_state(generator_state)
        if torch.are_deterministic_algorithms_enabled() != is_deterministic:
            torch.use_deterministic_algorithms(is_deterministic)
