"""Living in a Python process. Each script runs in a fresh one, under a time limit."""

import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import rhoflow as rf

PRELUDE = """
import numpy as np, rhoflow as rf
def problem(width, rows, dim):
    X = np.random.default_rng(0).normal(size=(rows, dim))
    return rf.Network.random(width, dim, "tanh", seed=0), rf.Dataset(X, X[:, 0])
"""


def output_of(script, before="", code=0):
    command = [sys.executable, "-c", before + PRELUDE + textwrap.dedent(script)]
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert result.returncode == code, result.stderr
    return result.stdout.strip()


@pytest.mark.parametrize(
    ("call", "has_run"),
    [
        ("rf.sgd(*problem(100, 100, 3), 1e8, step=0.01)", True),
        ("rf.gradient_flow(*problem(5000, 5000, 3), 1e12, tol=1e-12)", True),
        ("rf.natural_gradient(*problem(20, 100, 3), 1e8, method='adaptive')", True),
        ("rf.diffusion.simulate(WELL, np.zeros((1, 1)), 1e9, step=0.01)", True),
        ("rf.diffusion.fokker_planck(WELL, GRID, lambda x: 1 + 0 * x[:, 0], 1e7)", True),
        ("rf.ntk_operator(rf.InfiniteNetwork(1), np.ones((10**7, 1))) @ np.ones(10**7)", False),
        ("rf.velocity(*problem(2_000_000, 2_000_000, 1))", False),  # an hour's work in one call
    ],
)
def test_ctrl_c_ends_work_that_would_take_hours(call, has_run):
    script = f"""
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        WELL = rf.diffusion.Energy(rf.diffusion.DoubleWell())
        GRID = rf.diffusion.Grid([(-3, 3)] * 2, 200)
        signal.alarm(2)
        try:
            {call}
        except KeyboardInterrupt as stop:
            print(hasattr(stop, "run") and len(stop.run.loss) > 0)
    """
    assert output_of(script) == str(has_run)


def test_a_forked_child_and_python_threads_get_the_same_bits():
    script = """
        import multiprocessing, concurrent.futures
        def work(_):
            return rf.sgd(*problem(2000, 300, 40), 1, step=0.001, seed=0).final.theta.tobytes()
        results = [work(0)]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            results += pool.map(work, range(2))
        results += concurrent.futures.ThreadPoolExecutor(3).map(work, range(3))
        print(len(results), len(set(results)))
    """
    assert output_of(script) == "6 1"


SAME_WORK = """
    import hashlib
    run = rf.sgd(*problem(2000, 300, 40), 1, step=0.001, seed=0)
    print(hashlib.sha256(run.final.theta).hexdigest(), rf.build_info()["threads"])
"""
OTHERS = """
import torch, sklearn.cluster
torch.ones(500, 500) @ torch.ones(500, 500), sklearn.cluster.KMeans(2).fit([[0], [1], [5]])
"""


def test_other_thread_pools_before_or_after_change_nothing():
    alone = output_of(SAME_WORK).split()[0]
    assert output_of(SAME_WORK, before=OTHERS).split()[0] == alone
    work = textwrap.dedent(SAME_WORK)
    assert output_of(work + OTHERS + work).split()[::2] == [alone, alone]


@pytest.mark.skipif(sys.platform != "linux", reason="sets the affinity")
@pytest.mark.parametrize(
    "limit",
    [
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])",
        # What loky reports under a container's quota of one CPU.
        "import loky; loky.cpu_count = lambda: 1",
    ],
)
def test_with_one_cpu_it_takes_one_thread_and_gets_the_same_bits(limit):
    before = f"import os; os.environ.pop('OMP_NUM_THREADS', 0); {limit}"
    assert output_of(SAME_WORK, before).split() == [output_of(SAME_WORK).split()[0], "1"]


CHECKPOINTED = """
    import os, signal
    def stop(_, calls=[]):
        calls.append(0)
        if len(calls) == 4:
            {}
        return 0
    options = dict(step=0.01, temperature=0.1, seed=0, record=11, until=stop)
    rf.sgd(*problem(50, 30, 3), 1, checkpoint="{}", **options)
"""


@pytest.mark.parametrize(
    ("stop", "code"),
    [
        ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM),
        ("signal.default_int_handler(2, None)", -signal.SIGINT),
    ],
)
def test_a_stopped_job_goes_on_from_its_checkpoint(stop, code, tmp_path):
    path, other = tmp_path / "run.npz", tmp_path / "whole.npz"
    output_of(CHECKPOINTED.format(stop, path), code=code)
    before = path.read_bytes()
    assert len(rf.load(path).times) == 4

    killed_in_a_save = "os.fsync = lambda file: (os.ftruncate(file, 99), os.kill(os.getpid(), 9))"
    output_of(CHECKPOINTED.format(killed_in_a_save, path), code=-signal.SIGKILL)
    assert path.read_bytes() == before

    for each in (path, other):
        output_of(CHECKPOINTED.format("pass", each))
    assert np.array_equal(rf.load(path).final.theta, rf.load(other).final.theta)
    assert np.array_equal(rf.load(path).loss, rf.load(other).loss)


@pytest.mark.skipif(sys.platform != "linux", reason="limits the data segment")
def test_mapped_data_may_be_larger_than_the_memory_allowed(tmp_path):
    script = f"""
        import resource
        X = np.memmap("{tmp_path}/X", np.float32, "w+", shape=(500_000, 1000))  # 2 GB, in holes
        X[::1000, 0] = 1
        X = np.memmap("{tmp_path}/X", np.float32, "r", shape=X.shape)
        resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
        net, data = rf.Network.random(8, 1000, "tanh", seed=0), rf.Dataset(X, X[:, 0])
        run = rf.sgd(net, data, 100, batch=100, record=2, checkpoint="{tmp_path}/run.npz")
        print(run.loss[1] < run.loss[0])
    """
    assert output_of(script, "import os; os.environ['OPENBLAS_NUM_THREADS'] = '1'") == "True"


def test_import_is_light_and_leaves_subnormals_alone():
    script = """
        import sys
        rf.velocity(*problem(9, 9, 2))
        heavy = {"pandas", "matplotlib", "scipy", "tqdm"} & set(sys.modules)
        print(np.float64(5e-324) * 2 > 0, heavy)
    """
    assert output_of(script) == "True set()"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_grow_with_width_times_rows():
    script = """
        net, data = problem(100_000, 10_000, 16)
        rf.sgd(net, data, 0.01, step=0.01, batch=None, record=2)
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    assert int(output_of(script)) < 300_000  # kB; the activations alone would be 8 GB


@pytest.mark.skipif(not rf.build_info()["openmp"], reason="built without OpenMP")
def test_threads_is_undone_on_the_way_out():
    before = rf.build_info()["threads"]
    with rf.threads(3):
        with pytest.raises(ZeroDivisionError), rf.threads(1):
            _ = rf.build_info()["threads"] / 0
        assert rf.build_info()["threads"] == 3
    assert rf.build_info()["threads"] == before
