"""Limits on the threads of the core and of BLAS, and a description of this build of the core."""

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
    # loky's count respects the affinity mask and a container's CPU quota. It misses the quota of a
    # job's own control group within a host, so that is read separately.
    _core.set_available_cores(math.ceil(min([loky.cpu_count(), *_job.cpu_quotas().values()])))


@contextmanager
def threads(n: int) -> Iterator[None]:
    """Use at most `n` threads for the calls that this Python thread makes in the `with` block.

    Results are the same, bit for bit, on any number of threads.
    """
    before = _core.set_thread_limit(check.integer("n", n, most=MOST_THREADS))
    try:
        yield
    finally:
        _core.set_thread_limit(before)


def one_blas_thread() -> AbstractContextManager[None]:
    """A context in which BLAS uses one thread.

    It is for small products between calls into the core. BLAS's idle threads spin, and would take
    the processor from the core's threads.
    """
    return _BLAS_THREADS.held_at([1] * len(_blas().lib_controllers))


@cache
def _blas() -> Any:
    """A controller of the BLAS libraries in this process, both NumPy's and SciPy's."""
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _blas_threads() -> list[int]:
    return [library.get_num_threads() for library in _blas().lib_controllers]


def _set_blas_threads(counts: list[int]) -> None:
    # threadpoolctl lets no other thread change OpenBLAS until this thread has left a `limit` block.
    # This block selects no library, so leaving it does not undo the change.
    with _blas().select(user_api=[]).limit():
        for library, count in zip(_blas().lib_controllers, counts, strict=True):
            library.set_num_threads(count)


_BLAS_THREADS = SharedSetting(_blas_threads, _set_blas_threads)


def build_info() -> dict[str, Any]:
    """Describe this build of the core and how it is running, as for a bug report.

    Returns:
        A dictionary with rhoflow's "version", the instruction set in use ("simd"), those that could
            be used ("simd_available"), the present limit on "threads", and the core's "openmp" and
            "compiler".
    """
    return {
        "version": _core.version,
        "simd": _core.simd,
        "simd_available": list(_core.simd_available),
        "threads": _core.thread_limit(),
        "openmp": _core.openmp,
        "compiler": _core.compiler,
    }
