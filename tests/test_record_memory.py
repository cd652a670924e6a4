"""Records that would not fit in memory are refused before the work."""

import numpy as np
import pytest
import rhoflow as rf
from every_dynamic import CASES, DATA, numbers, run
from rhoflow._base import checks as _checks


def test_kept_states_of_terabytes_are_refused_at_once():
    net = rf.Network.random(10**6, 3, seed=0)  # 32 MB
    with pytest.raises(MemoryError, match=r"keep=True, for 100,001 records, needs 3,200\.0"):
        rf.sgd(net, DATA, 1000, step=0.01, record=100_001, keep=True)


@pytest.mark.parametrize("name", ["online", "flow", "kernel", "mala", "grid", "table", "policy"])
def test_each_kind_of_state_is_counted(name, monkeypatch):
    end = 200 if name == "policy" else CASES[name][3]
    size = numbers(run(name).final).nbytes
    monkeypatch.setattr(_checks, "_MEMORY", 10 * size)
    with pytest.raises(MemoryError, match="keep=True"):
        run(name, end, keep=True)


def test_large_observations_are_refused_after_the_first():
    with pytest.raises(MemoryError, match="observe, for 100,001 records"):
        run("online", 1000, record=100_001, observe={"large": lambda _: np.zeros(10**6)})


def test_a_run_that_may_stop_early_goes_on_while_there_is_room(monkeypatch):
    monkeypatch.setattr(_checks, "_MEMORY", 40 * run("online").final.theta.nbytes)
    assert len(run("online", keep=True, until=lambda _: True).states) == 1
    with pytest.raises(MemoryError, match="keep=True") as refusal:
        run("online", keep=True, until=lambda _: False)
    assert len(refusal.value.run.states) == 21
