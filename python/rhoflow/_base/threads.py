"""Threads, and what this build of the core runs on."""

import math
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import loky

from .. import _core
from . import checks as check
from . import job as _job
from .native import MOST_THREADS
from .shared_setting import SharedSetting

if "OMP_NUM_THREADS" not in os.environ:
    # loky sees the affinity mask and a container's quota, but not that of a job inside a host.
    _core.set_available_cores(math.ceil(min([loky.cpu_count(), *_job.cpu_quotas().values()])))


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


def one_blas_thread() -> AbstractContextManager[None]:
    """For small products between calls into the core, which idle BLAS threads would slow down."""
    return _BLAS_THREADS.held_at([1] * len(_blas().lib_controllers))


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _blas_threads() -> list[int]:
    return [library.get_num_threads() for library in _blas().lib_controllers]


def _set_blas_threads(counts: list[int]) -> None:
    # threadpoolctl lets no other thread change OpenBLAS until this one has left a `limit` block.
    # This block is over no library, so that leaving it puts nothing back.
    with _blas().select(user_api=[]).limit():
        for library, count in zip(_blas().lib_controllers, counts, strict=True):
            library.set_num_threads(count)


_BLAS_THREADS = SharedSetting(_blas_threads, _set_blas_threads)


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
