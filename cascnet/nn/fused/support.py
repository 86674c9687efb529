"""Checks for the devices, data types and layer sizes that the compiled recurrences support."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor

# The weights stay in shared memory or registers. These limits fit the 99 KB of consumer GPUs.
MAX_TREE_HIDDEN_SIZE = 64
MAX_SEQUENCE_HIDDEN_SIZE = 128
MAX_GRAPH_HIDDEN_SIZE = 32
MAX_GRAPH_ORDER = 4

# Above this, torch's multi-threaded matrix products are faster than the CPU's compiled loop.
MAX_CPU_HIDDEN_SIZE = 128

MIN_COMPUTE_CAPABILITY = (8, 0)


_is_requested = ContextVar("kernels_requested", default=False)


@contextmanager
def request_kernels(is_requested: bool) -> Iterator[None]:
    """Set whether this thread uses the kernels, unless `CASCNET_KERNELS` is `on` or `off`."""
    token = _is_requested.set(is_requested)
    try:
        yield
    finally:
        _is_requested.reset(token)


def are_kernels_enabled() -> bool:
    """Return whether `CASCNET_KERNELS`, or else `request_kernels`, enables the Triton kernels."""
    setting = os.environ.get("CASCNET_KERNELS")
    if setting in ("on", "off"):
        return setting == "on"
    return _is_requested.get()


def can_run_kernels(weight: Tensor) -> bool:
    """Return whether a layer with this `weight` can use Triton. The kernels compute in float32."""
    return (
        weight.is_cuda
        and weight.dtype == torch.float32
        and are_kernels_enabled()
        and _can_compile_kernels(weight.device)
    )


def can_run_compiled_gru(weight_hh: Tensor) -> bool:
    """Return whether a GRU with this weight uses the CPU's compiled loop."""
    is_supported_size = weight_hh.shape[1] <= MAX_CPU_HIDDEN_SIZE
    return is_supported_size and weight_hh.is_cpu and weight_hh.dtype == torch.float32


@cache
def _can_compile_kernels(device: torch.device) -> bool:
    # Triton builds the launcher of each kernel with the system's C compiler.
    has_compiler = "CC" in os.environ or any(map(shutil.which, ("gcc", "clang")))
    return (
        has_compiler
        and find_spec("triton") is not None
        and torch.cuda.get_device_capability(device) >= MIN_COMPUTE_CAPABILITY
    )


def get_dot_precision() -> str:
    """Return the `input_precision` of `tl.dot` that matches torch's TF32 setting."""
    return "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "ieee"


def compute_block_size(size: int) -> int:
    """Round `size` up to a power of two that `tl.dot` accepts."""
    return max(16, 1 << (size - 1).bit_length())
