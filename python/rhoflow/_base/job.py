"""The cores and the memory that this job may use, which on a cluster are fewer than the host's.

The limits are read from the affinity mask, Linux's control groups and `ulimit`.
"""

import ctypes
import os
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

_MEMBERSHIP, _HIERARCHY = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")


def cores() -> set[int]:
    """The numbers of the cores on which the calling thread may run."""
    if sys.platform == "linux":
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def cpu_quotas() -> dict[str, float]:
    """The CPU quota, in cores, of each control group that limits this process, by its folder."""
    quotas = {}
    for group in _control_groups("cpu"):
        version_1 = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        match _numbers(group / "cpu.max") or version_1:
            case [quota, period]:
                quotas[str(group)] = quota / period
    return quotas


def memory() -> int:
    """The bytes that this process may use: the machine's memory, or any lower limit on it."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for group in _control_groups("memory"):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(limit for limit in limits if limit > 0)


def unbind_thread() -> None:
    """Let the calling thread, and whatever it starts, run on all the cores in OpenMP's places.

    When a variable such as OMP_PROC_BIND is set, each OpenMP library binds the thread that loads it
    to its first place, which is often one core. Libraries loaded later, BLAS and child processes
    would then take that one place for all that the job has.
    """
    if sys.platform != "linux" or not any(name in os.environ for name in _BINDING_VARIABLES):
        return
    from threadpoolctl import ThreadpoolController

    allowed = cores()
    for library in ThreadpoolController().select(user_api="openmp").lib_controllers:
        openmp = library.dynlib
        if not hasattr(openmp, "omp_get_num_places"):  # it is older than OpenMP 4.5
            continue
        for place in range(openmp.omp_get_num_places()):
            numbers = (ctypes.c_int * openmp.omp_get_place_num_procs(place))()
            openmp.omp_get_place_proc_ids(place, numbers)
            allowed.update(numbers)
    os.sched_setaffinity(0, allowed)


@contextmanager
def thread_unbound() -> Iterator[None]:
    """A context in which to import a library that loads OpenMP.

    The library sees all the job's cores, and the thread is not left bound to one of them.
    """
    unbind_thread()
    yield
    unbind_thread()


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and its ancestors, whose limits all apply."""
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        # Version 2 has one hierarchy, with no name. Version 1 has one for each controller.
        if controllers and controller not in controllers.split(","):
            continue
        root = _HIERARCHY / controller if controllers else _HIERARCHY
        group = PurePosixPath(name.lstrip("/"))
        yield from (root / folder for folder in (group, *group.parents))


def _numbers(file: Path) -> list[int]:
    """The positive integers in a file. "max" and -1, which mean no limit, are left out."""
    return [int(word) for word in _text(file).split() if word.isdigit()]


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""
