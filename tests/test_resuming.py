"""A resumed run equals an unbroken one."""

import itertools
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
import rhoflow as rf
from click.testing import CliRunner
from every_dynamic import (
    CASES,
    CLASSES,
    DATA,
    NET,
    assert_same,
    numbers,
    python_arguments,
    run,
    slowing,
)
from numpy.testing import assert_array_equal
from rhoflow import families
from rhoflow.cli import main
from rhoflow.runs import driver


@pytest.mark.parametrize("name", CASES)
def test_a_run_resumed_from_a_file_or_a_pickle_equals_an_unbroken_one(name, path):
    _, _, middle, end = CASES[name]
    first, whole = run(name, middle, keep=True), run(name)
    first.save(path)
    loaded = rf.load(path)
    assert_same(loaded, first)
    np.testing.assert_equal(loaded.stats, first.stats)
    again = python_arguments(name)
    copies = [loaded] if name == "fitted" else [loaded, pickle.loads(pickle.dumps(first))]
    for resumed in [first.resume(end), *(each.resume(end, **again) for each in copies)]:
        assert_array_equal(numbers(resumed.final), numbers(whole.final), strict=True)
        assert_array_equal(resumed.times, [*first.times, *whole.times[whole.times > middle]])
        assert_array_equal(resumed.loss[: len(first.times)], first.loss)
        assert (resumed.loss[-1], resumed.stats["steps"]) == (whole.loss[-1], whole.stats["steps"])
        assert len(resumed.states) == len(resumed.times)


class Interrupter:
    """Ctrl-C at a given line of those that a run's loop executes."""

    def __init__(self, line):
        self.left, self.depth = line, 0

    def __call__(self, frame, event, _):
        if frame.f_code.co_name == "_follow":
            self.depth += {"call": 1, "return": -1}.get(event, 0)
        if event == "line" and self.depth:
            self.left -= 1
            if self.left == 0:
                raise KeyboardInterrupt
        own = Path(frame.f_code.co_filename)
        return (
            self
            if own.parent.name in ("runs", "flows", "training") or own.stem in STEPPERS
            else None
        )


STEPPERS = ("steppers", "levenberg_marquardt", "walkers", "propagators", "proximal")


@pytest.mark.parametrize(
    "name", [name for name in CASES if name not in ("population", "sinkhorn", "overlaps")]
)
def test_ctrl_c_between_two_lines_loses_nothing(name, monkeypatch):
    options = {"keep": True} | ({} if name in ("optimiser", "policy") else {"record": 4})
    whole = run(name, **options)
    monkeypatch.setattr(driver, "SECONDS_A_TURN", 1e-4)
    for count in itertools.count():
        sys.settrace(Interrupter(1 + count + round(1.25**count)))
        try:
            run(name, **options)
            break
        except KeyboardInterrupt as stop:
            stopped = stop.run
        finally:
            sys.settrace(None)
        assert_same(stopped.resume(), whole)
    assert count > 10


def test_37_steps_and_63_are_100_with_a_drawn_seed(path):
    options = {
        "step": 0.01,
        "temperature": 0.1,
        "schedule": slowing,
        "observe": {"a": lambda n: n.a},
    }
    rf.sgd(NET, DATA, 0.37, record=38, **options).save(path)
    resumed = rf.load(path).resume(1.0, record=101, schedule=slowing, observe=options["observe"])
    assert_same(resumed, rf.sgd(NET, DATA, 1.0, seed=resumed.seed, **options))


def test_the_default_step_is_kept():
    first = rf.sgd(NET, DATA, 1, schedule=lambda t: 1 + t, seed=0)
    assert rf.sgd(NET, DATA, 30, schedule=lambda t: 1 + t).stats["step"] < first.stats["step"]
    assert first.resume(3).stats["step"] == first.stats["step"]


def test_listed_records_gain_the_new_end_and_until_still_holds():
    first = rf.gradient_flow(NET, DATA, 2, record=[0, 1, 2], until=lambda net: net is not None)
    assert first.resume(5).times.tolist() == [0]
    assert first.resume(5, until=None).times.tolist() == [0, 1, 2, 5]


def test_python_functions_must_be_passed_again_and_be_the_same(path):
    run("noisy", 0.5, observe={"a": lambda net: net.a}).save(path)
    loaded, observe = rf.load(path), {"a": lambda net: net.a}
    with pytest.raises(
        TypeError, match=r"pass these again.*schedule \(slowing\), observe \(<lambda>\)"
    ):
        loaded.resume(1)
    for name, wrong in {
        "schedule": lambda t: 1 / (1 + t) + (t > 0.4),
        "observe": None,
        "step": 0.02,
    }.items():
        with pytest.raises(ValueError, match=f"another {name}"):
            loaded.resume(1, **{"schedule": slowing, "observe": observe, name: wrong})
    with pytest.raises(ValueError, match=r"can go on to t = 0\.5 or later"):
        loaded.resume(0.2, schedule=slowing, observe=observe)


def test_an_online_estimate_goes_on_with_its_memory(path):
    poisson = families.Family(lambda rate, x: x / rate[0] - 1, fisher=lambda rate: 1 / rate)
    x = np.random.default_rng(0).poisson(3, 500)
    families.estimate(poisson, x, [1], until=lambda rate: abs(rate[0] - 1) > 0, record=3).save(path)
    resumed = rf.load(path).resume(family=poisson, until=None)
    assert_same(resumed, families.estimate(poisson, x, [1], record=3))
    with pytest.raises(ValueError, match="ends with its samples"):
        resumed.resume(900)


def test_a_run_does_not_see_later_changes_to_its_arguments():
    rates = {"a": 2.0}
    first = rf.gradient_flow(NET, DATA, 1, rates=rates)
    rates["a"] = 9.0
    assert_array_equal(
        first.resume(2).final.theta, rf.gradient_flow(NET, DATA, 2, rates={"a": 2}).final.theta
    )


def test_the_commands_resume_and_plot(tmp_path, path):
    def command(*words):
        return CliRunner().invoke(main, list(map(str, words)))

    run("adam", 0.5).save(path)
    assert "to t=1," in command("resume", path, "--time", 1).output
    assert_array_equal(rf.load(path).final.theta, run("adam").final.theta)
    assert rf.load(path).origin.arguments["data"].class_names == CLASSES.class_names
    assert command("plot", path, "--series", "loss", "--series", "accuracy").exit_code == 0
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")
    assert "no series 'lost', only loss" in command("plot", path, "--series", "lost").output
    assert "would be overwritten" in command("plot", path, "--out", path).output
    run("noisy").save(path)
    assert "schedule (slowing)" in command("resume", path).output
    run("optimiser", 2).save(path)
    assert "to t=4," in command("resume", path, "--time", 4).output


def test_a_schedule_is_known_as_it_was_at_the_call():
    scale = 0.1
    first = rf.sgd(NET, DATA, 1, schedule=lambda t: scale / (1 + t))
    scale = 1.0
    with pytest.raises(ValueError, match="another schedule"):
        first.resume(2)
    assert first.resume(2, schedule=lambda t: 0.1 / (1 + t)).times[-1] == 2
