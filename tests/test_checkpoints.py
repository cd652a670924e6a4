"""A checkpoint follows its own run, and no other."""

import ctypes
import signal
import subprocess
import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
import rhoflow as rf
from every_dynamic import (
    DATA,
    NET,
    NUDGED,
    WELL,
    X,
    assert_same,
    mapped,
    run,
    slowing,
)
from rhoflow.runs import checkpoint
from scipy import LowLevelCallable


@pytest.mark.parametrize("name", ["noisy", "flow", "exits", "quantiles", "kernel", "family"])
def test_the_same_call_again_goes_on_from_its_checkpoint(name, path):
    seen = []

    def observer(state):
        seen.append(state)
        if len(seen) == 4:
            raise ZeroDivisionError
        return 0

    options = {"record": 11, "observe": {"zero": observer}, "keep": True}
    with pytest.raises(ZeroDivisionError):
        run(name, checkpoint=path, **options)
    assert len(rf.load(path).times) == 3
    resumed, finished = run(name, checkpoint=path, **options), run(name, checkpoint=path, **options)
    assert len(seen) == 12
    for found in (resumed, finished, rf.load(path)):
        assert_same(found, run(name, **options))


def test_a_checkpoint_is_written_as_the_run_goes(path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS", 0.0)
    options = {"checkpoint": path, "record": 3, "observe": {"there": lambda _: path.exists()}}
    found = run("online", **options)
    assert found["there"].tolist() == [False, True, True]
    longer = run("online", 2.0, **options)
    assert longer.times.tolist() == [0, 0.5, 1, 2]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("online", {"seed": 1}),
        ("online", {"record": 5}),
        ("online", {"weight_decay": {"a": 0.1}}),
        ("online", {"schedule": slowing}),
        ("online", {"data": rf.Dataset(NUDGED, DATA.y)}),
        ("online", {"net": NET}),
        ("momentum", {"net": NET}),
        ("adam", {"optimizer": rf.Adam(eps=1e-7)}),
        ("noisy", {"schedule": lambda t: 1 / (1 + 1.001 * t)}),
        ("fitted", {"net": NET.replace(activation=np.sin)}),
        ("staircase", {"data": rf.MultiIndex(3, lambda z: -z[:, 0], 2, inputs="hypercube")}),
        ("radii", {"weight_decay": 0.1}),
        ("hosted", {"energy": rf.diffusion.Energy(lambda x: x[:, 0] ** 2, temperature=slowing)}),
        ("mala", {"x0": X[::-1]}),
        ("grid", {"energy": WELL}),
        ("family", {"loss": lambda theta: theta @ theta}),
    ],
)
def test_a_checkpoint_from_other_settings_is_refused_and_kept(name, change, path):
    run(name, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"run.npz was made with another {next(iter(change))}"):
        run(name, checkpoint=path, **change)
    with pytest.raises(ValueError, match="another dynamic"):
        run("table", checkpoint=path)
    assert path.read_bytes() == before


def test_a_blow_up_leaves_no_checkpoint_in_the_way(path):
    with pytest.raises(rf.DivergenceError):
        rf.sgd(NET.replace(activation="relu"), DATA, 1e4, step=100, checkpoint=path)
    assert not path.exists()


def test_the_mean_field_limit_keeps_its_finished_clouds(path, monkeypatch):
    module, calls = sys.modules["rhoflow.training.mean_field"], []
    flow_stepper = module.flow_stepper
    model, whole = (
        rf.InfiniteNetwork(3, "tanh"),
        rf.mean_field(rf.InfiniteNetwork(3, "tanh"), DATA, 1),
    )

    def counted(*given, **options):
        calls.append(1)
        if len(calls) == 20:
            raise KeyboardInterrupt
        return flow_stepper(*given, **options)

    monkeypatch.setattr(module, "flow_stepper", counted)
    with pytest.raises(KeyboardInterrupt):
        rf.mean_field(model, DATA, 1, checkpoint=path)
    assert len(rf.load(path).origin.stepper["flows"]) == 18
    assert rf.load(path).to_frame().shape == (0, 2)
    assert_same(rf.mean_field(model, DATA, 1, checkpoint=path), whole)
    assert (
        len(calls) == 28
    )  # 24 clouds, the one cut short, the best again, and a check in each call
    assert_same(rf.load(path).resume(2), rf.mean_field(model, DATA, 2))


def test_changes_that_are_easy_to_miss_are_refused(tmp_path, path):
    def refused(name, first, second):
        path.unlink(missing_ok=True)
        rf.sgd(**{"net": NET, "data": DATA, "t": 1, "checkpoint": path, name: first})
        with pytest.raises(ValueError, match=f"another {name}"):
            rf.sgd(**{"net": NET, "data": DATA, "t": 1, "checkpoint": path, name: second})

    refused("data", rf.Dataset(mapped(tmp_path), DATA.y), rf.Dataset(5 * X, DATA.y))
    refused("temperature", lambda t: 0.1 * (t < 2), lambda t: 0.1 * (t < 0.99))
    refused(
        "net", *(NET.replace(w=9 * NET.w, activation=lambda z, c=c: z.clip(0, c)) for c in (12, 30))
    )


def test_a_checkpoint_never_stands_in_for_another_run_or_a_shorter_one(tmp_path, path):
    rf.sgd(NET, DATA, 1).resume(2, checkpoint=path)
    with pytest.raises(ValueError, match="is of another run"):
        rf.sgd(NET, DATA, 1).resume(2, checkpoint=path)
    rf.mean_field(rf.InfiniteNetwork(3, "tanh"), DATA, 1, checkpoint=tmp_path / "limit.npz")
    with pytest.raises(ValueError, match="t = 1 or later"):
        rf.mean_field(rf.InfiniteNetwork(3, "tanh"), DATA, 0.1, checkpoint=tmp_path / "limit.npz")


def first_a(net):
    return net.a[0]


def last_a(net):
    return net.a[-1]


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("observe", {"a": first_a}, {"a": last_a}),
        ("observe", {"a": first_a, "b": last_a}, {"b": first_a, "a": last_a}),
        ("schedule", lambda t: 1.0, lambda t: 1.0 + 9 * (0.5001 < t < 0.5002)),
        ("test", *(rf.MultiIndex(3, lambda z, c=c: z[:, 0].clip(-c, c), 1) for c in (3, 4))),
    ],
)
def test_an_edited_function_is_refused_until_it_is_trusted(name, first, second, path):
    online = partial(run, "online", record=2)
    saved = online(checkpoint=path, **{name: first})
    with pytest.raises(ValueError, match=rf'another {name}.*Checkpoint\(path, trust="{name}"\)'):
        online(checkpoint=path, **{name: second})
    with pytest.raises(ValueError, match=f'another {name}.*pass trust="{name}"'):
        rf.load(path).resume(**{name: second})
    assert_same(rf.load(path).resume(trust=name, **{name: second}), saved)
    for file in (rf.Checkpoint(path, trust=[name]), path):
        assert_same(online(checkpoint=file, **{name: second}), saved)


def test_trust_covers_only_the_code_that_it_names(path):
    run("noisy", checkpoint=path, observe={"a": first_a})
    trusting = rf.Checkpoint(path, trust="observe")
    for name, change in {"schedule": lambda t: 1.0, "observe": {"b": first_a}}.items():
        with pytest.raises(ValueError, match=f"another {name}"):
            run("noisy", checkpoint=trusting, **{"observe": {"a": last_a}, name: change})
    with pytest.raises(ValueError, match=r"trust must be one of .*'observe'.*not 'observer'"):
        run("noisy", checkpoint=rf.Checkpoint(path, trust="observer"))
    with pytest.raises(TypeError, match="trust must name arguments"):
        rf.load(path).resume(trust=True)


def test_an_environment_is_known_by_its_settings_and_not_by_its_last_episode(path):
    env, heavy = gymnasium.make("CartPole-v1"), gymnasium.make("CartPole-v1")
    heavy.unwrapped.gravity *= 2
    first = run("policy", 1, env=env, checkpoint=path)
    env.reset()
    env.step(0)
    assert_same(first.resume(2), run("policy", 2))
    assert_same(
        run("policy", 2, env=gymnasium.make("CartPole-v1"), checkpoint=path), first.resume(2)
    )
    for other in (heavy, gymnasium.make("CartPole-v1", max_episode_steps=9)):
        with pytest.raises(ValueError, match="another env"):
            run("policy", 2, env=other, checkpoint=path)


def test_a_second_run_on_a_live_checkpoint_is_refused(path):
    def second_run(_):
        with pytest.raises(ValueError, match=r"run\.npz is in use by another run"):
            run("online", checkpoint=path, seed=1)
        return False

    assert_same(run("online", checkpoint=path, record=3, until=second_run), rf.load(path))
    assert list(path.parent.iterdir()) == [path]


def test_a_run_that_got_in_between_reading_and_starting_is_not_overwritten(path):
    def at_the_start(_):
        if not path.exists():
            run("online", checkpoint=path, seed=1)
        return 0

    with pytest.raises(ValueError, match="in use by another run"):
        run("online", checkpoint=path, observe={"0": at_the_start})
    assert rf.load(path).seed == 1


STOPPED = """
import os, signal, sys, rhoflow as rf
signal.signal(signal.SIGHUP, signal.{hangup})
net, data = rf.Network.random(9, 2, seed=0), rf.Dataset([[1, 2]], [1])
stop = lambda _: os.kill(os.getpid(), signal.{name})
rf.sgd(net, data, 1, step=0.01, record=3, until=stop, checkpoint=sys.argv[1])
"""


@pytest.mark.parametrize(
    ("name", "hangup", "code", "records"),
    [
        ("SIGUSR1", "SIG_DFL", -signal.SIGUSR1, 1),
        ("SIGHUP", "SIG_DFL", -signal.SIGHUP, 1),
        ("SIGHUP", "SIG_IGN", 0, 3),  # as under nohup
    ],
)
def test_a_schedulers_signal_saves_and_then_ends_the_process(name, hangup, code, records, path):
    script = STOPPED.format(name=name, hangup=hangup)
    assert subprocess.run([sys.executable, "-c", script, path], timeout=60).returncode == code
    assert len(rf.load(path).times) == records
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["run", "run.npz", "step0.5"])
def test_ranks_resume_from_a_file_of_any_name_and_keep_its_mode(name, tmp_path):
    class OneRank:
        Get_rank, Get_size = (lambda _: 0), (lambda _: 1)

        def Allreduce(self, sent, received):
            received[:] = sent

        def allgather(self, value):
            return [value]

    options = {"checkpoint": tmp_path / name, "schedule": slowing}
    run("online", 0.5, comm=OneRank(), **options)
    (file,) = tmp_path.iterdir()
    file.chmod(0o600)
    resumed = run("online", comm=OneRank(), **options)
    assert len(resumed.times) == 101
    np.testing.assert_allclose(resumed.final.theta, run("online", schedule=slowing).final.theta)
    assert file.stat().st_mode & 0o777 == 0o600
    file.rename(file.with_name(file.name.replace("of1", "of2")))
    with pytest.raises(ValueError, match="is of 2 ranks, not 1"):
        run("online", comm=OneRank(), **options)


def test_a_compiled_potential_is_known_by_its_library(tmp_path, path):
    def simulate(stiffness, copy):
        library = tmp_path / f"well{stiffness}{copy}.so"
        source = f"double well(double x) {{ return {stiffness} * x * x; }}"
        compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
        subprocess.run(compiler, input=source, text=True, check=True)
        well = ctypes.CDLL(str(library)).well
        well.restype, well.argtypes = ctypes.c_double, [ctypes.c_double]
        energy = rf.diffusion.Energy(rf.diffusion.Function(LowLevelCallable(well)))
        return rf.diffusion.simulate(energy, X[:, :1], 0.1, step=0.01, checkpoint=path)

    assert_same(simulate(1, "a"), simulate(1, "b"))
    with pytest.raises(ValueError, match="another energy"):
        simulate(2, "a")
