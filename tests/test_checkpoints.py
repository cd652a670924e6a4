"""A checkpoint follows its own run, and no other."""

import sys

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
from rhoflow.dynamics import checkpoint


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
    found = run("online", checkpoint=path, record=3, observe={"there": lambda _: path.exists()})
    assert found["there"].tolist() == [False, True, True]
    longer = run("online", 2.0, checkpoint=path, record=3, observe={"there": lambda _: True})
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
    module, calls = sys.modules["rhoflow.dynamics.mean_field"], []
    network_flow = module.network_flow
    model, whole = (
        rf.InfiniteNetwork(3, "tanh"),
        rf.mean_field(rf.InfiniteNetwork(3, "tanh"), DATA, 1),
    )

    def counted(*given, **options):
        calls.append(1)
        if len(calls) == 20:
            raise KeyboardInterrupt
        return network_flow(*given, **options)

    monkeypatch.setattr(module, "network_flow", counted)
    with pytest.raises(KeyboardInterrupt):
        rf.mean_field(model, DATA, 1, checkpoint=path)
    assert np.isinf(rf.load(path)["loss_error"]).all()
    assert_same(rf.mean_field(model, DATA, 1, checkpoint=path), whole)
    assert len(calls) == 27  # 24 clouds, the start, the one cut short, and the best again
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
