"""Save, load and resume."""

import itertools
import json
import pickle
import sys
import zipfile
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
    TEACHER,
    WELL,
    X,
    numbers,
    python_arguments,
    run,
    slowing,
    wave,
)
from numpy.testing import assert_allclose, assert_array_equal
from rhoflow import families
from rhoflow.cli import main
from rhoflow.dynamics import checkpoint, driver

FORMAT_1 = Path(__file__).parent / "format_1"


def assert_same(found, expected):
    assert (found.method, list(found), len(found.states)) == (
        expected.method,
        list(expected),
        len(expected.states),
    )
    assert_array_equal(found.times, expected.times)
    for name in expected:
        assert_array_equal(found[name], expected[name], strict=True)
    for one, other in zip(
        [found.final, *found.states], [expected.final, *expected.states], strict=True
    ):
        assert_array_equal(numbers(one), numbers(other), strict=True)
    assert found.stats["steps"] == expected.stats["steps"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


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
        return self if own.parent.name == "dynamics" or own.stem in STEPPERS else None


STEPPERS = ("steppers", "optimiser", "walkers", "propagators", "proximal")


@pytest.mark.parametrize(
    "name", [name for name in CASES if name not in ("population", "sinkhorn", "overlaps")]
)
def test_ctrl_c_between_two_lines_loses_nothing(name, monkeypatch):
    options = {"keep": True} | ({} if name in ("optimiser", "policy") else {"record": 4})
    whole = run(name, **options)
    monkeypatch.setattr(driver, "BUDGET", 1e-4)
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


def test_the_file_opens_without_rhoflow(path):
    saved = run("adam", observe={"a/b": lambda net: net.b is None, "a?b": lambda net: net.a})
    saved.save(path)
    with np.load(path, allow_pickle=False) as file:
        metadata = json.loads(str(file["metadata"]), parse_constant=pytest.fail)
        assert_array_equal(file["series/loss"], saved.loss)
        assert_array_equal(file["final/theta"], saved.final.theta)
        assert_array_equal(file[metadata["series"]["a?b"]["$array"]], saved["a?b"])
    assert (metadata["format"], metadata["stats"]["seed"]) == (1, 2**64 - 1)
    assert metadata["written_by"]["simd"] == rf.build_info()["simd"]
    assert metadata["written_by"]["version"] == rf.__version__
    assert metadata["arguments"]["optimizer"]["beta2"] == 0.999


@pytest.mark.parametrize("name", CASES)
def test_files_of_format_1_open_and_go_on(name):
    """They are never to be written again. Instruction sets round differently."""
    old, (_, _, middle, end) = rf.load(FORMAT_1 / f"{name.replace(' ', '_')}.npz"), CASES[name]
    assert_allclose(numbers(old.final), numbers(run(name, middle).final), atol=2e-3)
    resumed = old.resume(end, **python_arguments(name))
    assert_allclose(numbers(resumed.final), numbers(run(name).final), atol=2e-3)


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


def test_a_python_activation_is_saved_as_its_pieces(path):
    saved = run("fitted")
    saved.save(path)
    loaded = rf.load(path)
    assert_array_equal(loaded.predict(X), saved.predict(X))
    assert rf.loss(loaded.final, TEACHER) == pytest.approx(rf.loss(saved.final, TEACHER))
    with pytest.raises(TypeError, match="pass the function again"):
        loaded.predict(1e6 * X)
    assert_array_equal(loaded.final.replace(activation=wave)(1e2 * X), saved.predict(1e2 * X))
    assert_array_equal(pickle.loads(pickle.dumps(loaded)).predict(X), saved.predict(X))


def rewritten(path, change):
    with np.load(path) as file:
        arrays = dict(file)
    metadata = json.loads(str(arrays["metadata"]))
    change(metadata, arrays)
    np.savez(path, **arrays | {"metadata": json.dumps(metadata)})


class Trap:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m, a: m.update(format=2), "has format 2.*upgrade"),
        (lambda m, a: m.pop("stats"), "has no 'stats'"),
        (lambda m, a: a.pop("times"), "not a whole saved run"),
        (lambda m, a: a.update(times=np.array([Trap()])), "allow_pickle"),
        (lambda m, a: m["final"].update({"$type": "os.system"}), "not a whole saved run"),
        (lambda m, a: m["final"].update(_cloud=0), "has no _cloud"),
        (lambda m, a: m.update(dynamic="plot.animate"), "no dynamic"),
        (lambda m, a: a.update({"stepper/theta": np.zeros(3)}), "does not fit"),
    ],
)
def test_a_file_that_was_tampered_with_is_refused(change, message, path):
    run("online").save(path)
    rewritten(path, change)
    with pytest.raises(ValueError, match=message):
        rf.load(path).resume(2)


def test_a_cut_off_or_damaged_file_is_named_and_left_alone(path):
    run("online").save(path)
    whole = path.read_bytes()
    at = zipfile.ZipFile(path).getinfo("final/theta.npy").header_offset + 250
    for broken in (
        b"",
        whole[:40],
        whole[:-30],
        b"x,y\n",
        whole[:at] + b"\1\2\3" + whole[at + 3 :],
    ):
        path.write_bytes(broken)
        for call in (lambda: rf.load(path), lambda: run("online", checkpoint=path)):
            with pytest.raises(ValueError, match=r"run\.npz is not a whole saved run"):
                call()
        assert path.read_bytes() == broken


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


NUDGED = X + 1e-15 * (np.arange(60).reshape(20, 3) == 7)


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


def test_an_online_estimate_goes_on_with_its_memory(path):
    poisson = families.Family(lambda rate, x: x / rate[0] - 1, fisher=lambda rate: 1 / rate)
    x = np.random.default_rng(0).poisson(3, 500)
    families.estimate(poisson, x, [1], until=lambda rate: abs(rate[0] - 1) > 0, record=3).save(path)
    resumed = rf.load(path).resume(family=poisson, until=None)
    assert_same(resumed, families.estimate(poisson, x, [1], record=3))
    with pytest.raises(ValueError, match="ends with its samples"):
        resumed.resume(900)


def test_the_mean_field_limit_keeps_its_finished_clouds(path, monkeypatch):
    module, calls = sys.modules["rhoflow.dynamics.mean_field"], []
    model, whole = (
        rf.InfiniteNetwork(3, "tanh"),
        rf.mean_field(rf.InfiniteNetwork(3, "tanh"), DATA, 1),
    )

    def counted(*given, **options):
        calls.append(1)
        if len(calls) == 20:
            raise KeyboardInterrupt
        return rf.gradient_flow(*given, **options)

    monkeypatch.setattr(module, "gradient_flow", counted)
    with pytest.raises(KeyboardInterrupt):
        rf.mean_field(model, DATA, 1, checkpoint=path)
    assert np.isinf(rf.load(path)["loss_error"]).all()
    assert_same(rf.mean_field(model, DATA, 1, checkpoint=path), whole)
    assert len(calls) == 27  # 24 clouds, the start, the one cut short, and the best again
    assert_same(rf.load(path).resume(2), rf.mean_field(model, DATA, 2))


def mapped(folder, values=X):
    np.save(folder / "X.npy", values)
    return np.load(folder / "X.npy", mmap_mode="r")


def test_mapped_data_is_read_in_place_and_saved_by_reference(tmp_path, path, dtype):
    rows = mapped(tmp_path, np.tile(X, (500, 1)).astype(dtype))[7:]
    data, copy = rf.Dataset(rows, rows[:, 0]), rf.Dataset(np.array(rows), rows[:, 0])
    assert np.shares_memory(data.X, rows)
    assert len(pickle.dumps(data)) < rows.nbytes / 2
    assert_array_equal(pickle.loads(pickle.dumps(data)).X, rows)
    rf.sgd(NET, data, 0.5, step=0.01, seed=0).save(path)
    assert not any("X" in name for name in np.load(path))
    expected = rf.sgd(NET, copy, 1, step=0.01, seed=0).final.theta
    assert_array_equal(rf.load(path).resume(1).final.theta, expected)

    (tmp_path / "X.npy").rename(tmp_path / "moved.npy")
    with pytest.raises(TypeError, match=r"data \(the file .*X.npy\)"):
        rf.load(path).resume(1)
    assert_array_equal(rf.load(path).resume(1, data=copy).final.theta, expected)
    mapped(tmp_path, np.tile(NUDGED * 2, (500, 1)).astype(dtype))
    with pytest.raises(ValueError, match="another data"):
        rf.load(path).resume(1)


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


def test_a_schedule_is_known_as_it_was_at_the_call():
    scale = 0.1
    first = rf.sgd(NET, DATA, 1, schedule=lambda t: scale / (1 + t))
    scale = 1.0
    with pytest.raises(ValueError, match="another schedule"):
        first.resume(2)
    assert first.resume(2, schedule=lambda t: 0.1 / (1 + t)).times[-1] == 2


def test_a_checkpoint_never_stands_in_for_another_run_or_a_shorter_one(tmp_path, path):
    rf.sgd(NET, DATA, 1).resume(2, checkpoint=path)
    with pytest.raises(ValueError, match="is of another run"):
        rf.sgd(NET, DATA, 1).resume(2, checkpoint=path)
    rf.mean_field(rf.InfiniteNetwork(3, "tanh"), DATA, 1, checkpoint=tmp_path / "limit.npz")
    with pytest.raises(ValueError, match="t = 1 or later"):
        rf.mean_field(rf.InfiniteNetwork(3, "tanh"), DATA, 0.1, checkpoint=tmp_path / "limit.npz")
