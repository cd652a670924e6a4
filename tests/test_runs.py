import numpy as np
import pytest
import rhoflow as rf
from reference import problem

NET, DATA = problem()
DYNAMICS = [
    lambda t, **more: rf.sgd(NET, DATA, t, step=0.01, seed=0, **more),
    lambda t, **more: rf.gradient_flow(NET, DATA, t, **more),
]
each_dynamic = pytest.mark.parametrize("dynamic", DYNAMICS, ids=["sgd", "flow"])


@pytest.mark.parametrize(
    ("t", "step", "steps"),
    [
        (1, 0.1, 10),
        (0.3, 0.1, 3),
        (0, 0.1, 0),
        (0.25, 0.1, 3),
        (1e-9, 1, 1),
        (1, np.float32(0.1), 10),
        (0.7, 0.1, 7),
        (3, 3e-6, 10**6),
    ],
)
def test_step_counts(t, step, steps):
    run = rf.sgd(NET, DATA, t, step=step, seed=0)
    assert run.stats["steps"] == run.stats["evaluations"] == steps
    assert (run.times[0], run.times[-1]) == (0, t)
    assert (np.diff(run.times) > 0).all()


@each_dynamic
def test_records_are_of_the_states(dynamic):
    test = problem(seed=1)[1]
    observe = {"mean": lambda net: net.a.mean(), "w": lambda net: net.w[0]}
    run = dynamic(1, record=5, keep=True, test=test, observe=observe)
    assert run.times.tolist() == [0, 0.25, 0.5, 0.75, 1]
    assert run.states[0] is NET
    assert run.states[-1] is run.final
    assert run.loss.tolist() == [rf.loss(state, DATA) for state in run.states]
    assert run["test_loss"].tolist() == [rf.loss(state, test) for state in run.states]
    assert np.array_equal(run["w"], [state.w[0] for state in run.states])
    assert np.array_equal(run.predict(test.X), run.final(test.X))
    own = ["time", "loss", "test_loss", *(["prediction_error"] if "flow" in run.method else [])]
    assert list(run.to_frame()) == [*own, "mean", "w[0]", "w[1]", "w[2]"]
    assert run.to_frame()["w[1]"].tolist() == run["w"][:, 1].tolist()
    with pytest.raises(KeyError, match="this run has loss, test_loss"):
        run["accuracy"]


@each_dynamic
def test_the_run_ends_at_t_whatever_the_records(dynamic):
    run = dynamic(1, record=[0.5, 0.2])
    assert run.times == pytest.approx([0.2, 0.5])
    assert run.states == []
    assert np.array_equal(run.final.theta, dynamic(1).final.theta)
    assert dynamic(0).times.tolist() == [0]


def test_records_snap_to_steps():
    run = rf.sgd(NET, DATA, 1, step=0.1, record=[0.01, 0.02, 0.26, 0.99], seed=0)
    assert run.times == pytest.approx([0, 0.3, 1])


def test_log_times():
    assert rf.log_times(100, 5, first=0.1) == pytest.approx([0, 0.1, 1, 10, 100])
    assert rf.log_times(7, 2).tolist() == [0, 7]


@each_dynamic
def test_until_ends_the_run_at_a_record(dynamic):
    whole = dynamic(5)
    run = dynamic(5, until=lambda net: rf.loss(net, DATA) <= whole.loss[30])
    assert (
        run.times[-1] == run.stats["time"] == whole.times[np.argmax(whole.loss <= whole.loss[30])]
    )
    assert rf.loss(run.final, DATA) == run.loss[-1]


def test_accuracy(penguins):
    train, test = penguins
    net = rf.Network.random(50, 2, "tanh", outputs=3, bias=True, seed=0)
    run = rf.gradient_flow(net, train, 50, test=test, keep=True, record=4)
    for name, data in (("accuracy", train), ("test_accuracy", test)):
        assert run[name].tolist() == [np.mean(s(data.X).argmax(1) == data.y) for s in run.states]
    assert run["test_accuracy"][-1] > 0.9

    net, data = problem(rows=101, loss="logistic")
    assert rf.sgd(net, data, 0)["accuracy"] == np.mean(np.sign(net(data.X)) == data.y)


@each_dynamic
def test_an_observer_that_raises_leaves_the_work_so_far(dynamic):
    seen = []

    def observer(net):
        seen.append(net)
        return 1 / (3 - len(seen))

    with pytest.raises(ZeroDivisionError) as caught:
        dynamic(1, record=11, observe={"x": observer})
    assert caught.value.run["x"].tolist() == [0.5, 1]
    assert caught.value.run.final is seen[1]


@each_dynamic
def test_progress_is_shown_on_request_and_never_in_a_log(dynamic, capsys, monkeypatch):
    monkeypatch.setattr("rhoflow._base.progress._DELAY", 0)
    dynamic(1)
    assert capsys.readouterr().err == ""
    dynamic(1, progress=True)
    assert "%|" in capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    dynamic(1, progress=False)
    assert capsys.readouterr().err == ""
    dynamic(1)
    assert "%|" in capsys.readouterr().err


def test_a_run_holds_its_steppers_committed_arrays():
    run = rf.sgd(NET, DATA, 0.1, step=0.1, batch=None, optimizer=rf.Adam(0.5, 0.75))
    state, v = run.origin.stepper, rf.velocity(NET, DATA)
    assert state["step"] == 1
    assert np.array_equal(state["theta"], run.final.theta)
    np.testing.assert_allclose(np.hsplit(state["moments"], 2), [v / 2, v * v / 4])

    state = rf.gradient_flow(NET, DATA, 1).origin.stepper["paths"][1]
    assert np.array_equal(
        state["y"], rf.gradient_flow(NET, DATA, state["time"]).final.theta.ravel()
    )


def test_sgd_has_no_infinite_end():
    with pytest.raises(ValueError, match="t must be finite"):
        rf.sgd(NET, DATA, np.inf)


@each_dynamic
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"t": -1}, ValueError, "t must be 0 or more"),
        ({"t": np.nan}, ValueError, "t must be finite"),
        ({"t": "1"}, TypeError, "t must be a real number"),
        ({"record": 1}, ValueError, "both ends"),
        ({"record": 0.5}, TypeError, "record"),
        ({"record": [0, 2]}, ValueError, "between 0 and t"),
        ({"rates": {"c": 1}}, ValueError, "each key of rates"),
        ({"weight_decay": -1}, ValueError, "weight_decay must be 0 or more"),
        ({"schedule": lambda t: 0.5 - t}, ValueError, "schedule must be finite and 0 or more"),
        ({"schedule": lambda t: t**-0.25}, ValueError, "is inf at t = 0"),
        ({"observe": [len]}, TypeError, "observe must map"),
        ({"observe": {"loss": repr}}, ValueError, "cannot use the name 'loss'"),
        ({"observe": {"x": repr}}, TypeError, "number or an array"),
        ({"until": 0.1}, TypeError, "until must be a function"),
        ({"test": problem(dim=4)[1]}, ValueError, "test has 4 features"),
        ({"test": problem(loss="logistic")[1]}, ValueError, "test has the logistic loss"),
    ],
)
def test_misuse(dynamic, options, error, message):
    with pytest.raises(error, match=message):
        dynamic(**{"t": 1, **options})


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rf.sgd(NET, DATA, 1, step=0), ValueError, "step must be positive"),
        (lambda: rf.sgd(NET, DATA, 1, step=1e-300), ValueError, "the limit is"),
        (lambda: rf.sgd(NET, DATA, 1, batch=0), ValueError, "batch must be at least 1"),
        (lambda: rf.sgd(NET, DATA, 1, order="sorted"), ValueError, "'shuffle'"),
        (lambda: rf.sgd(NET, DATA, 1, seed=-1), ValueError, "seed must be at least 0"),
        (lambda: rf.sgd(NET, DATA, 1, optimizer="adam"), TypeError, r"Adam\(...\)"),
        (lambda: rf.sgd(DATA, NET, 1), TypeError, "must be a"),
        (lambda: rf.Momentum(1), ValueError, "beta must be below 1"),
        (lambda: rf.gradient_flow(*problem(dtype="f4"), 1, tol=1e-9), ValueError, "float64"),
    ],
)
def test_misuse_of_one_dynamic(call, error, message):
    with pytest.raises(error, match=message):
        call()
