import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import rhoflow as rf
from click.testing import CliRunner
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal
from rhoflow.cli import main

GRID = {"width": np.array([4, 9]), "activation": ["relu", "tanh"], "t": 0.5}


def make_trial():
    def trial(width, activation, t):  # a local function, as a notebook's is
        X = np.random.default_rng(0).normal(size=(20, 3))
        net = rf.Network.random(width, 3, activation, seed=0)
        return rf.sgd(net, rf.Dataset(X, X[:, 0]), t, seed=0, record=3)

    return trial


def by_hand():
    rows = [
        make_trial()(width, name, 0.5).to_frame().assign(width=width, activation=name, t=0.5)
        for width in (4, 9)
        for name in ("relu", "tanh")
    ]
    return pd.concat(rows, ignore_index=True)[["width", "activation", "t", "time", "loss"]]


@pytest.fixture
def pool():
    with ThreadPoolExecutor(2) as executor:
        yield executor


def test_local_processes_and_threads_give_the_tidy_table(pool):
    for executor in (None, pool):
        assert_frame_equal(
            rf.sweep(make_trial(), GRID, executor=executor), by_hand(), check_exact=True
        )


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_on_a_dask_cluster(tmp_path):
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": tmp_path,
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
    ):
        for executor in (client, client.get_executor()):
            assert_frame_equal(
                rf.sweep(make_trial(), GRID, executor=executor), by_hand(), check_exact=True
            )
        with pytest.warns(RuntimeWarning, match="1 of 2 points failed"):
            table = rf.sweep(lambda k: os.getpid() // k, {"k": [0, 1]}, executor=client)
        assert table["value"][1] != os.getpid()
        (tmp_path / "study.py").write_text("def twice(k): return 2 * k")
        words = ["sweep", f"{tmp_path}/study.py:twice", "k=0:3", "--out", str(tmp_path)]
        assert (
            CliRunner().invoke(main, [*words, "--scheduler", cluster.scheduler_address]).exit_code
            == 0
        )
    assert pd.read_csv(tmp_path / "sweep.csv")["value"].tolist() == [0, 2, 4]


def test_the_cores_are_shared_out_and_not_oversubscribed():
    def threads(k):
        from threadpoolctl import threadpool_info

        pools = max(pool["num_threads"] for pool in threadpool_info())
        return {"pid": os.getpid(), "ours": rf.build_info()["threads"], "pools": pools}

    for count in (1, 4):
        with rf.threads(2):
            cores, table = rf.build_info()["threads"], rf.sweep(threads, {"k": range(count)})
        assert table.pid.nunique() * table[["ours", "pools"]].max(axis=None) <= cores
        assert table.ours[0] == max(cores // count, 1)


def test_a_point_that_fails_or_dies_costs_no_other_and_is_tried_again(tmp_path):
    def trial(k):
        with (tmp_path / "calls").open("a") as calls:
            calls.write(str(k))
        if k == 1 and not (tmp_path / "mended").exists():
            os._exit(1)
        return {"inverse": 1 / (k - 2 + (tmp_path / "mended").exists() * 9), "name": "=x"}

    with pytest.warns(RuntimeWarning, match="2 of 5 points failed"):
        first = rf.sweep(trial, {"k": range(5)}, folder=tmp_path / "points")
    assert first.inverse.dropna().to_dict() == {0: -0.5, 3: 1, 4: 0.5}
    assert "terminated" in first.error[1]
    assert first.error[2].startswith("ZeroDivisionError: division by zero (in trial, line")
    (tmp_path / "mended").touch()
    second = rf.sweep(trial, [{"k": np.int64(k)} for k in range(5)], folder=tmp_path / "points")
    assert sorted((tmp_path / "calls").read_text()) == list("0112234")
    assert second.to_dict("list") == {
        "k": [0, 1, 2, 3, 4],
        "inverse": [-0.5, 1 / 8, 1 / 9, 1, 0.5],
        "name": ["=x"] * 5,
    }


def test_ctrl_c_keeps_the_finished_points_and_does_not_wait(tmp_path, monkeypatch):
    def stop(self, fraction):
        raise KeyboardInterrupt

    monkeypatch.setattr(rf.sweeps.Progress, "update", stop)
    with pytest.raises(KeyboardInterrupt):
        rf.sweep(lambda k: time.sleep(k) or 0, {"k": [0, 10**6, 10**7]}, folder=tmp_path)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_folder_belongs_to_one_function(tmp_path, pool):
    def power(x, k):
        return x**k

    sweep = partial(rf.sweep, grid={"x": [3]}, folder=tmp_path, executor=pool)
    assert sweep(partial(power, k=2))["value"][0] == 9
    for other in (partial(power, k=3), lambda x: x):
        with pytest.raises(ValueError, match="holds results of power"):
            sweep(other)


@pytest.mark.parametrize(
    "pair",
    [
        (Path("a.npy"), Path("b.npy")),
        (SimpleNamespace(lr=1), SimpleNamespace(lr=10)),
        (np.float32, np.float64),
        (lambda z: z + 1, lambda z: z + 2),
        (np.sin, np.cos),
        tuple(rf.Network.random(2, 2, name, seed=0) for name in ("relu", "tanh")),
    ],
)
def test_a_folder_tells_python_objects_apart(pair, tmp_path, pool):
    def name_of(thing):
        return repr(thing)

    for _ in range(2):
        table = rf.sweep(
            name_of, [{"thing": each} for each in pair], folder=tmp_path, executor=pool
        )
        assert table["value"].tolist() == list(map(repr, pair))
    rf.sweep(partial(name_of, pair[0]), [{}], folder=tmp_path, executor=pool)
    with pytest.raises(ValueError, match="other values bound"):
        rf.sweep(partial(name_of, pair[1]), [{}], folder=tmp_path, executor=pool)


def test_a_failure_leaves_whole_numbers_whole(pool):
    with pytest.warns(RuntimeWarning):
        table = rf.sweep(lambda k: (2**62 + 1) // k, {"k": [0, 1]}, executor=pool)
    assert table["value"][1] == 2**62 + 1


STOPPED = """
import os, signal, sys, time, rhoflow as rf
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts by ignoring it
signal.signal(signal.SIGHUP, signal.SIG_DFL)
PARENT, NUMBER, PATH, GROWING = os.getpid(), int(sys.argv[1]), sys.argv[2], int(sys.argv[3])
def trial(k):
    print(os.getpid(), flush=True)
    if k < GROWING:  # loky looks at a worker's size after its first task, and then once a second
        sys.grown = b"x" * 400_000_000 * k
        return time.sleep(1.1 * k)
    stop = lambda net: os.kill(PARENT, NUMBER) or 0
    net, data = rf.Network.random(9, 2, seed=0), rf.Dataset([[1, 2]], [1])
    rf.sgd(net, data, 1e9, step=0.01, record=[1, 1e9], observe=dict(stop=stop), checkpoint=PATH)
with rf.threads(1):
    rf.sweep(trial, dict(k=range(GROWING + 1)))
"""


@pytest.mark.parametrize(
    ("number", "growing"),
    [(signal.SIGINT, 0), (signal.SIGKILL, 0), (signal.SIGUSR1, 0), (signal.SIGTERM, 2)],
)
def test_points_save_their_own_checkpoints_when_the_sweep_is_stopped(number, growing, path):
    command = [sys.executable, "-c", STOPPED, str(int(number)), path, str(growing)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        assert job.wait(60) == -number
        assert number == signal.SIGKILL or path.exists()  # the sweep outlasts its workers
        # The pipe closes only when the worker has ended too.
        workers = set(job.communicate(timeout=60)[0].split())
    assert len(workers) == (2 if growing else 1)
    assert rf.load(path).method == "SGD"


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"a": [1, 2], "b": 3, "k": 0}, {"a": [1, 2], "b": [3, 3]}),
        (pd.DataFrame({"a": [1]}, pd.Index(["x"], name="row")), {"row": ["x"], "a": [1]}),
        (pd.Series({"a": 1.0, "b": 2.0}), {"a": [1.0], "b": [2.0]}),
        (None, {"value": [None]}),
        ({"a": [1, 2], "b": [1]}, "lists of one length"),
        ({"k": 1}, "name of another column"),
        (print, "numbers or text"),
    ],
)
@pytest.mark.filterwarnings("ignore:1 of 1 points failed")
def test_each_kind_of_result_is_the_same_fresh_and_kept(result, expected, tmp_path, pool):
    for _ in range(2):
        table = rf.sweep(lambda k: result, {"k": [0]}, executor=pool, folder=tmp_path)
        if isinstance(expected, str):
            assert expected in table.error[0]
        else:
            assert table.drop(columns="k").to_dict("list") == expected


def test_the_command(tmp_path):
    (tmp_path / "helper.py").write_text("SCALE = 10")
    (tmp_path / "study.py").write_text(
        "import helper\ndef trial(k, name): return {'r': helper.SCALE / k, 'n': len(name)}"
    )

    def command(*words, target="study.py:trial"):
        return CliRunner().invoke(
            main, ["sweep", str(tmp_path / target), *words, "--out", str(tmp_path)]
        )

    assert command("k=1:3,1e1", "name=relu,erf").exit_code == 0
    assert pd.read_csv(tmp_path / "sweep.csv")[["r", "n"]].to_dict("list") == {
        "r": [10, 10, 5, 5, 1, 1],
        "n": [4, 3] * 3,
    }
    assert (
        "1 of the points failed, the first with ZeroDivisionError"
        in command("k=0,1", "name=a").output
    )
    (tmp_path / "echo.py").write_text("def trial(v): return repr(v)")
    assert command("v=false,None,-1:4:3,-inf,tanh", target="echo.py:trial").exit_code == 0
    shown = pd.read_csv(tmp_path / "sweep.csv", dtype=str, keep_default_na=False)["value"]
    assert shown.tolist() == ["False", "None", "-1", "2", "-inf", "'tanh'"]
    assert "an axis is written" in command("k").output
    assert "has no function 'trail'" in command("k=1", target="study.py:trail").output
