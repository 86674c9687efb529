"""Decorators that apply the package's Numba compilation options."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba


def compile_jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` with Numba, caching it on disk and releasing the GIL while it runs."""
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy")(function)
    # If no cache directory is writable, each process compiles the function again.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper of a `compile_jit` function so that LLVM can inline and vectorize it.

    The compiler may fuse multiplications with additions. The helper must not allocate or return an
    array, because reference counting is disabled for it.
    """
    options: Any = {"fastmath": {"contract"}, "forceinline": True, "_nrt": False}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


@compile_inline
def add_scaled(output: Any, values: Any, scale: Any) -> None:
    """Add `scale * values` to the vector `output` in place, without a temporary array."""
    for index in range(len(output)):
        output[index] += scale * values[index]
