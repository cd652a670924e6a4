"""Living in a Python process. Each script runs in a fresh one, under a time limit."""

import subprocess
import sys
import textwrap

import pytest
import rhoflow as rf

PRELUDE = """
import numpy as np, rhoflow as rf
def problem(width, rows, dim):
    X = np.random.default_rng(0).normal(size=(rows, dim))
    return rf.Network.random(width, dim, "tanh", seed=0), rf.Dataset(X, X[:, 0])
"""


def output_of(script):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.parametrize(
    ("call", "has_run"),
    [
        ("rf.sgd(*problem(100, 100, 3), 1e8, step=0.01)", True),
        ("rf.gradient_flow(*problem(5000, 5000, 3), 1e12, tol=1e-12)", True),
        ("rf.velocity(*problem(2_000_000, 2_000_000, 1))", False),  # an hour's work in one call
    ],
)
def test_ctrl_c_ends_work_that_would_take_hours(call, has_run):
    script = f"""
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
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
