"""A stored result is given for the same function again, and for no other."""

import ast
import dataclasses
import enum
import functools
import os
import subprocess
import sys
import textwrap
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pandas as pd
import pytest
import rhoflow as rf
import scipy.stats
import torch
from click.testing import CliRunner
from every_dynamic import DATA, NET, X, assert_same, run
from rhoflow.cli import main


@pytest.fixture
def sweep(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        yield functools.partial(rf.sweep, folder=tmp_path / "points", executor=pool)


def reused(table):
    return table.attrs["reused"]


def defined(source, cells=False, name="script.py"):
    """The source's `trial`. A notebook compiles each statement alone, in a file of a new name."""
    names, tree = {"__name__": "__main__"}, ast.parse(textwrap.dedent(source))
    for part in ([each] for each in tree.body) if cells else [tree.body]:
        exec(compile(ast.Module(part, []), name, "exec"), names)
    return names["trial"]


@dataclasses.dataclass
class Settings:
    step: float


class Colour(enum.Enum):
    RED, GREEN, BLUE = 1, 2, 3


def layer(c):
    with torch.random.fork_rng():
        torch.manual_seed(c)
        return torch.nn.Linear(2, 2)


def cycle(c):
    ring = [c]
    ring.append(ring)
    return ring


def played(env):
    env.reset()
    env.step(env.action_space.sample())
    return env


# Each makes equal things from equal numbers, and other things from other numbers.
THINGS = {
    "dict": lambda c: {"step": c},
    "order of a dict": lambda c: dict.fromkeys([c, 3 - c]),
    "list": lambda c: [1, [c, "a"]],
    "set": lambda c: {Colour.BLUE, Colour(c), "a"},
    "type of number": lambda c: 1 if c == 1 else 1.0,
    "cycle": cycle,
    "long array": lambda c: np.arange(10**4) == 5000 + c,
    "masked array": lambda c: np.ma.array([1, 2], mask=[c == 1, False]),
    "index of a Series": lambda c: pd.Series([1.0], index=[c]),
    "DataFrame": lambda c: pd.DataFrame({"name": ["a" * c], "x": [1.0]}),
    "dataclass": Settings,
    "method": lambda c: Settings(c).__repr__,
    "class": lambda c: type("Scale", (), {"factor": c}),
    "spawned generator": lambda c: np.random.default_rng(0).spawn(3)[c],
    "distribution": scipy.stats.norm,
    "torch module": layer,
    "data set": lambda c: rf.Dataset(X, c * X[:, 0]),
    "population": lambda c: rf.MultiIndex(3, lambda z: c * z[:, 0], 1),
    "run": lambda c: rf.sgd(NET, DATA, 0.1, step=0.1, seed=c),
    "cached function": lambda c: functools.cache(lambda: c),
    "vectorised function": lambda c: np.vectorize(lambda z: c * z),
    "wrapping partial": lambda c: functools.update_wrapper(functools.partial(cycle, c), cycle),
    "library function": lambda c: np.linalg.norm if c == 1 else np.linalg.det,
    "environment": lambda c: played(gymnasium.make("Pendulum-v1", g=c)),
    "wrapper": lambda c: gymnasium.wrappers.ClipReward(gymnasium.make("CartPole-v1"), -c, c),
}


@pytest.mark.parametrize("make", THINGS.values(), ids=THINGS)
def test_a_value_counts_in_a_closure_and_as_a_point(make, sweep):
    def holding(thing):
        return lambda: thing is None

    assert [reused(sweep(holding(make(1)), [{}])) for _ in range(2)] == [0, 1]
    with pytest.raises(ValueError, match=r"not known to be that function.*trust=True"):
        sweep(holding(make(2)), [{}])
    tables = [sweep(lambda thing: 0, [{"thing": make(c)}]) for c in (1, 2, 1, 2)]
    assert list(map(reused, tables)) == [0, 0, 1, 1]


def test_closures_generators_and_repeats_give_the_same_table_again(sweep):
    def giving(settings):
        return lambda: settings["c"]

    draws = [rng.normal() for rng in np.random.default_rng(0).spawn(3)]
    tables = []
    for count in (0, 3):
        closures = sweep(lambda f: f(), {"f": [giving({"c": c}) for c in (2, 4, 8)]})
        drawn = sweep(lambda rng: rng.normal(), {"rng": np.random.default_rng(0).spawn(3)})
        tables.append(sweep(lambda k: time.perf_counter_ns(), [{"k": 1}] * 3))
        assert (closures["value"].tolist(), drawn["value"].tolist()) == ([2, 4, 8], draws)
        assert reused(closures) == reused(drawn) == reused(tables[-1]) == count
    assert tables[0]["value"].nunique() == 3
    assert tables[0].equals(tables[1])


STUDY = """
import numpy as np
SCALE, UNUSED = 2, 0
class Shift:
    def by(self): return 1
def part(k, power=1):
    return sum(SCALE * j**power for j in range(k))
def trial(k):
    try:
        return np.abs(part(k) + Shift().by()) + len(dict(first=0).get("first", 0) * "a")
    except KeyError:
        return 0
"""


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ("2, 0", "3, 0", "it reads SCALE, which changed"),
        ("j**power", "j*power", "its code differs"),
        ("power=1", "power=2", "its code differs"),
        ("return 1", "return 2", "its code differs"),
        ("np.abs", "np.sign", "its code differs"),
        ("dict(first", "dict(second", "its code differs"),
        ("KeyError", "OSError", "its code differs"),
    ],
)
def test_an_edit_is_refused_until_it_is_trusted(before, after, cause, sweep, capsys):
    edited = defined(STUDY.replace(before, after))
    assert sweep(defined(STUDY), {"k": [3]})["value"].tolist() == [7]
    with pytest.raises(ValueError, match=cause):
        sweep(edited, {"k": [3, 4]})
    assert sweep(edited, {"k": [3, 4]}, trust=True)["value"].tolist() == [7, edited(4)]
    assert "Reusing 1 of 2 points" in capsys.readouterr().err
    assert reused(sweep(edited, {"k": [3, 4]})) == 2


def test_layout_and_a_notebooks_cells_make_no_difference(sweep):
    sweep(defined(STUDY), {"k": [3]})
    for same in (
        defined(STUDY, cells=True, name="/tmp/ipykernel_17/2841.py"),
        defined(STUDY.replace("\n", "\n\n# a comment\n")),
        defined(STUDY.replace("(k):\n", '(k: int) -> float:\n    "What it does."\n')),
        defined(STUDY.replace("Shift:\n", 'Shift:\n    "What it is."\n')),
        defined(STUDY.replace("part(k) + ", "\n  part(k)\n + ")),
        defined(STUDY.replace("2, 0", "2, 1")),
    ):
        assert reused(sweep(same, {"k": [3]})) == 1


JOB = """
import dataclasses, os, sys, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np, rhoflow as rf
import helper
HERE, START, LOG = os.path.dirname(__file__), time.time(), []
NAMES = {"relu", "tanh", "erf", "sin", "gelu"}
@dataclasses.dataclass(frozen=True)
class Settings:
    tags: frozenset = frozenset(NAMES)
def trial(name, settings):
    known = (name in NAMES) + (name in {"a", "b", "c"}) + (name == HERE)
    return helper.scaled(len(settings.tags) + known)
grid = {"name": ["relu", "x"], "settings": Settings()}
table = rf.sweep(trial, grid, folder=HERE + "/points", executor=ThreadPoolExecutor(1))
net, data = rf.Network.random(3, 2, seed=0), rf.Dataset([[1, 2]], [1])
for seed in range(2):
    observe = {"seconds": lambda net: LOG.append(seed) or time.time() - START}
    rf.sgd(net, data, 1, step=0.1, record=2, observe=observe, checkpoint=f"{HERE}/{seed}.npz")
print(table.attrs["reused"], *table["value"], len(LOG))
"""


def test_a_script_is_known_again_in_a_new_process_from_another_folder(tmp_path):
    def output(script, folder, seed):
        environment = os.environ | {"PYTHONHASHSEED": seed, "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(
            [sys.executable, script], cwd=folder, env=environment, capture_output=True, text=True
        )
        return done.stdout.strip() or done.stderr

    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "helper.py").write_text("FACTOR = 10\ndef scaled(x): return FACTOR * x")
    (tmp_path / "job.py").write_text(JOB)
    assert output("job.py", tmp_path, "1") == "0 60 50 4"
    (tmp_path / "job.py").write_text(JOB.replace("\n", "\n# a comment\n\n"))
    assert output("../job.py", tmp_path / "elsewhere", "2") == "2 60 50 0"
    (tmp_path / "helper.py").write_text("FACTOR = 20\ndef scaled(x): return FACTOR * x")
    assert "it reads FACTOR, which changed" in output("job.py", tmp_path, "1")


@pytest.mark.parametrize(
    "source",
    ["import {0}\ndef trial(): return {0}.f()", "def trial():\n from {0} import f\n return f()"],
)
def test_a_package_that_the_user_installed_from_source_is_read(
    source, sweep, tmp_path, monkeypatch
):
    name, site = f"lab_{len(source)}", tmp_path / "site-packages"
    (site / "lab-1.dist-info").mkdir(parents=True)
    (site / "lab-1.dist-info/direct_url.json").write_text('{"url": "file:///lab", "dir_info": {}}')
    (site / "lab-1.dist-info/RECORD").write_text(f"{name}.py,,")
    (site / f"{name}.py").write_text("C = 1\ndef f(): return C")
    monkeypatch.syspath_prepend(site)
    trial = defined(source.format(name))
    assert [reused(sweep(trial, [{}])) for _ in range(2)] == [0, 1]
    sys.modules[name].C = 2
    with pytest.raises(ValueError, match="it reads C, which changed"):
        sweep(trial, [{}])
    del sys.modules[name]


def test_only_the_attributes_that_are_read_count(sweep):
    args = Namespace(step=0.1, workers=1)
    sweep(lambda: args.step, [{}])
    args.workers = 8
    assert reused(sweep(lambda: args.step, [{}])) == 1
    args.step = 0.2
    with pytest.raises(ValueError, match=r"it reads args\.step, which changed"):
        sweep(lambda: args.step, [{}])


def test_the_command_tells_two_scripts_apart(tmp_path):
    def command(script, *more):
        words = ["sweep", f"{tmp_path / script}:trial", "k=1", "--out", str(tmp_path), *more]
        return CliRunner().invoke(main, words).output

    (tmp_path / "one.py").write_text("def trial(k): return k + 1")
    (tmp_path / "two.py").write_text("def trial(k): return k + 2")
    assert "Reusing" not in command("one.py")
    assert "Reusing 1 of 1 points" in command("one.py")
    assert "--trust" in command("two.py")
    assert "Reusing 1 of 1 points" in command("two.py", "--trust")


def test_what_cannot_be_read_is_never_taken_for_the_same(sweep, path):
    numbers = (k for k in range(10**6))
    for function, cause in [(lambda k: next(numbers), "generator"), (lambda k: eval("1"), "eval")]:
        sweep(function, {"k": cause})
        with pytest.raises(ValueError, match=f"{cause}.*, which rhoflow cannot compare"):
            sweep(function, {"k": cause})
        assert reused(sweep(function, {"k": cause}, trust=True)) == 1
    for expected in (1, 2):
        with pytest.warns(RuntimeWarning, match="1 points will not be kept"):
            assert sweep(lambda source: next(source), [{"source": numbers}])["value"][0] == expected

    observe = {"next": lambda _: next(numbers)}
    first = run("online", observe=observe, record=2, checkpoint=path)
    assert first.resume(2)["next"].tolist() == [3, 4, 5]  # in memory it is the very same object
    with pytest.raises(ValueError, match="generator in numbers"):
        run("online", observe=observe, record=2, checkpoint=path)
    trusting = rf.Checkpoint(path, trust="observe")
    assert_same(run("online", observe=observe, record=2, checkpoint=trusting), first)


STATEFUL = {
    "counter": "n = 0\ndef trial(_):\n global n\n n += 1\n return n * C",
    "log": "log = []\ndef trial(_): log.append(C); return C",
    "list that is read": "log = []\ndef trial(_): log.append(0); return len(log) * C",
    "default": "def trial(_, log=[]): log.append(0); return len(log) * C",
    "generator": "rng = np.random.default_rng(0)\ndef trial(_): return rng.normal() * C",
    "cache": "cache = {}\ndef trial(_): return cache.setdefault('c', C)",
    "object": "class T:\n n = 0\n def __call__(s, _): s.n += 1; return s.n * C\ntrial = T()",
}


@pytest.mark.parametrize("source", STATEFUL.values(), ids=STATEFUL)
def test_a_functions_own_changes_to_its_state_do_not_count(source, sweep, path):
    def made(c):
        return defined(f"import numpy as np\nC = {c}\n{source}")

    def observed(observer, t):
        return run("online", t, observe={"x": observer}, record=2, checkpoint=path)

    used = made(1)
    assert [reused(sweep(f, {"_": 0})) for f in (used, used, made(1))] == [0, 1, 1]
    used = made(1)
    assert len(observed(used, 1).resume(2).times) == 3
    assert [len(observed(f, t).times) for f, t in [(used, 3), (made(1), 4)]] == [3, 4]
    with pytest.raises(ValueError, match="it reads C, which changed"):
        observed(made(2), 5)


def test_logs_that_a_function_only_writes_to_do_not_count(sweep):
    history, latest, table = {"loss": []}, {}, {1: 10}

    def trial(k):
        history["loss"].append(k)
        latest[k] = table[k]
        return 0

    sweep(trial, {"k": 1})
    history["loss"], latest[7] = [3, 4], 0
    assert reused(sweep(trial, {"k": 1})) == 1
    table[1] = 20
    with pytest.raises(ValueError, match="it reads table, which changed"):
        sweep(trial, {"k": 1})


def test_a_change_by_the_user_counts_even_where_the_function_makes_its_own(sweep):
    def doubling(state):
        def trial():
            state["step"] *= 2
            return state["step"]

        return trial

    state = {"step": 1}
    trial = doubling(state)
    assert [sweep(trial, [{}])["value"][0] for _ in range(2)] == [2, 2]
    with pytest.raises(ValueError, match="it reads state"):
        sweep(doubling({"step": 2}), [{}])  # it only equals what the first has become
    state["step"] = 5
    with pytest.raises(ValueError, match="it reads state"):
        sweep(trial, [{}])
