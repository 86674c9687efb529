"""Compilation where Numba cannot cache."""

import os
import subprocess
import sys


def test_compiled_function_runs_without_cache_directory():
    # Numba has no cache locator for a function without a file, as for a read-only one.
    script = "from cascnet.utils.jit import compile_jit; print(compile_jit(lambda x: x + 1)(2))"
    assert subprocess.check_output([sys.executable, "-c", script], env=os.environ) == b"3\n"
