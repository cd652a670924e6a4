"""Threads, and what this build of the core runs on."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import loky

from . import _checks as check
from . import _core
from ._native import MOST_THREADS

if "OMP_NUM_THREADS" not in os.environ:
    _core.set_available_cores(loky.cpu_count())


@contextmanager
def threads(n: int) -> Iterator[None]:
    """Use at most `n` threads for calls made inside the `with` block, by this Python thread.

    Results are the same, bit for bit, on any number.
    """
    before = _core.set_thread_limit(check.integer("n", n, most=MOST_THREADS))
    try:
        yield
    finally:
        _core.set_thread_limit(before)


def one_blas_thread() -> AbstractContextManager[Any]:
    """For small products between calls into the core, which idle BLAS threads would slow down."""
    limit: AbstractContextManager[Any] = _pools().limit(limits=1, user_api="blas")
    return limit


@cache
def _pools() -> Any:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def build_info() -> dict[str, Any]:
    """The version, the instruction set in use and those available, the threads and the compiler."""
    return {
        "version": _core.version,
        "simd": _core.simd,
        "simd_available": list(_core.simd_available),
        "threads": _core.thread_limit(),
        "openmp": _core.openmp,
        "compiler": _core.compiler,
    }
