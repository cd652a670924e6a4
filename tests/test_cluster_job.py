"""Cores and memory follow the job: its mask, its control groups and OpenMP's binding variables."""

import os
import subprocess
import sys
import textwrap
import threading

import pytest
import rhoflow as rf
from rhoflow._base import job as _job
from rhoflow._base.threads import one_blas_thread
from threadpoolctl import ThreadpoolController

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads masks and control groups")
on_many_cores = pytest.mark.skipif(
    len(_job.cores()) < 2 or not rf.build_info()["openmp"], reason="needs two cores and OpenMP"
)

WORK = """
def work():
    import numpy as np, rhoflow as rf
    X = np.random.default_rng(0).normal(size=(300, 40))
    return rf.velocity(rf.Network.random(2000, 40, seed=0), rf.Dataset(X, X[:, 0])).sum()
"""
# The core's OpenMP, loaded as torch loads it, and with its threads started.
OPENMP_FIRST = """
import ctypes
openmp = ctypes.CDLL("libgomp.so.1")
openmp.GOMP_parallel(ctypes.CDLL(None).getpid, None, 2, 0)
"""


def words_of(*parts, **variables):
    script = "import os\n" + WORK + "\n".join(map(textwrap.dedent, parts))
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    command = [sys.executable, "-c", script]
    result = subprocess.run(
        command, env=environment | variables, capture_output=True, text=True, timeout=100
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


@on_many_cores
@pytest.mark.parametrize(
    ("variables", "before"),
    [
        ({"OMP_PROC_BIND": "true"}, ""),
        ({"OMP_PLACES": "threads"}, OPENMP_FIRST),
    ],
)
def test_binding_variables_leave_the_job_all_its_cores(variables, before):
    script = """
        import rhoflow as rf, concurrent.futures
        def cores(point=None):
            work()
            return len(os.sched_getaffinity(0))
        def narrowest():
            return min(len(os.sched_getaffinity(int(k))) for k in os.listdir("/proc/self/task"))
        def shared(point):
            return {"cores": cores(), "narrowest": narrowest()}
        print(rf.build_info()["threads"], cores(), narrowest())
        print(concurrent.futures.ThreadPoolExecutor().submit(cores).result())
        print(*rf.sweep(shared, {"point": [0]}).loc[0, ["cores", "narrowest"]])
    """
    threads = words_of("import rhoflow as rf; print(rf.build_info()['threads'])")
    whole = str(len(_job.cores()))
    assert words_of(before, script, **variables) == [*threads, whole, "1", whole, whole, whole]


@on_many_cores
@pytest.mark.parametrize(("before", "threads"), [(OPENMP_FIRST, "1"), ("", "2")])
def test_a_forked_child_may_be_the_first_to_import_rhoflow(before, threads):
    script = """
        import signal
        if os.fork() == 0:
            signal.alarm(60)
            import rhoflow as rf
            print(work() != 0, rf.build_info()["threads"], flush=True)
            os._exit(0)
        os.wait()
    """
    assert words_of(before, script, OMP_NUM_THREADS="2") == ["True", threads]


def mock_groups(folder, membership, files):
    for name, text in {"membership": membership, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")


SLURM = {
    "slurm/job_7/memory.max": "50000000",
    "slurm/job_7/cpu.max": "50000 100000",
    "slurm/job_7/step_0/memory.max": "max",
    "slurm/job_7/step_0/cpu.max": "max 100000",
    "slurm/job_8/memory.max": "1000",
}


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/slurm/job_7/step_0", SLURM),
        ("0::/", {"memory.max": "50000000", "cpu.max": "50000 100000"}),
        (
            "4:memory:/job/step\n2:cpu,cpuacct:/docker/not_mounted\n1:cpuset:/other\n0::/",
            {
                "memory/memory.limit_in_bytes": "9223372036854771712",
                "memory/job/memory.limit_in_bytes": "50000000",
                "memory/job/step/memory.limit_in_bytes": "90000000",
                "cpu/cpu.cfs_quota_us": "50000",
                "cpu/cpu.cfs_period_us": "100000",
                "cpu/docker/cpu.cfs_quota_us": "-1",
                "cpu/docker/cpu.cfs_period_us": "100000",
                "cpu/other/cpu.cfs_quota_us": "1000",
                "cpu/other/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_limits_come_from_the_groups_above_the_process(membership, files, tmp_path, monkeypatch):
    mock_groups(tmp_path, membership, files)
    monkeypatch.setattr(_job, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(_job, "_HIERARCHY", tmp_path)
    assert (_job.memory(), list(_job.cpu_quotas().values())) == (50_000_000, [0.5])


def test_threads_and_the_memory_check_follow_the_control_group(tmp_path):
    mock_groups(tmp_path, "0::/slurm/job_7/step_0", SLURM)
    script = f"""
        import pathlib
        read = pathlib.Path.read_bytes
        def read_mock(file):
            name = str(file).replace("/proc/self/cgroup", "{tmp_path}/membership")
            return read(pathlib.Path(name.replace("/sys/fs/cgroup", "{tmp_path}")))
        pathlib.Path.read_bytes = read_mock
        import rhoflow as rf
        print(rf.build_info()["threads"])
        try:
            rf.Network.random(10**6, 20)
        except MemoryError as error:
            print(error)
    """
    threads, *message = words_of(script)
    assert threads == "1"
    assert "this job may use 0.05 GB" in " ".join(message)


def test_blas_stays_on_one_thread_until_the_last_thread_has_left():
    with one_blas_thread():  # it loads SciPy's BLAS
        blas = ThreadpoolController().select(user_api="blas")
    entered, first_has_left, seen = threading.Event(), threading.Event(), []

    def counts():
        return {library["num_threads"] for library in blas.info()}

    def second():
        with one_blas_thread():
            entered.set()
            first_has_left.wait()
            seen.append(counts())

    thread, before = threading.Thread(target=second), blas.limit(limits=2)
    with one_blas_thread():
        thread.start()
        entered.wait()
    first_has_left.set()
    thread.join()
    seen.append(counts())
    with before:
        assert seen == [{1}, {2}]
