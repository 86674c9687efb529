"""Float32 arithmetic that the compiled CPU recurrences share."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController
from torch import Tensor

from cascnet.data.arrays import Array
from cascnet.utils.jit import compile_inline

ONE = np.float32(1)
_TWO = np.float32(2)
_HALF = np.float32(0.5)
_TANH_LIMIT = np.float32(9)  # Beyond this, tanh is 1 in float32.


def to_array(tensor: Tensor) -> Array:
    """Return `tensor` as a contiguous NumPy array, which shares its memory if possible."""
    return tensor.detach().contiguous().numpy()


def limit_blas_threads() -> AbstractContextManager[Any]:
    """Keep `np.dot` on the calling thread, since its matrices are small."""
    return _get_blas_controller().limit(limits=1)


@cache
def _get_blas_controller() -> ThreadpoolController:
    import scipy.linalg.cython_blas  # noqa: F401  # Numba's `np.dot` calls this library.

    return ThreadpoolController().select(user_api="blas")


@compile_inline
def compute_tanh(x: np.float32) -> np.float32:
    """Return tanh(x) within 3e-7, by arithmetic alone, since Numba cannot vectorize `np.tanh`.

    It evaluates the Taylor series of expm1(2x / 64), and doubles the argument six times.
    """
    x = _TANH_LIMIT if x > _TANH_LIMIT else x
    x = -_TANH_LIMIT if x < -_TANH_LIMIT else x
    x *= np.float32(2 / 64)
    series = ONE
    for degree in range(6, 1, -1):
        series = ONE + series * x * np.float32(1 / degree)
    expm1 = series * x
    for _ in range(6):
        expm1 *= expm1 + _TWO
    return expm1 / (expm1 + _TWO)


@compile_inline
def compute_sigmoid(x: np.float32) -> np.float32:
    """Return the logistic function of `x`, computed from `compute_tanh`."""
    return _HALF + _HALF * compute_tanh(_HALF * x)
