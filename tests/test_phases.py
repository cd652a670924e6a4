"""Several test sets, and runs that are joined from phases."""

import matplotlib as mpl
import numpy as np
import pytest
import rhoflow as rf
from every_dynamic import DATA, NET, TEACHER, X, assert_same
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

OTHER = rf.Dataset(2 * X, X[:, 1])
TESTS = {"shifted": OTHER, "teacher": TEACHER}
DYNAMICS = {
    "sgd": lambda t, **more: rf.sgd(NET, DATA, t, step=0.05, seed=0, **more),
    "flow": lambda t, **more: rf.gradient_flow(NET, DATA, t, **more),
    "langevin": lambda t, **more: rf.langevin(NET, DATA, t, temperature=0.1, seed=0, **more),
    "natural": lambda t, **more: rf.natural_gradient(NET, DATA, t, seed=0, **more),
    "kernel": lambda t, **more: rf.kernel_flow(NET, DATA, t, **more),
    "mean field": lambda t, **more: rf.mean_field(
        rf.InfiniteNetwork(3, "tanh"), DATA, t, tol=0.05, **more
    ),
}


def square_loss(model, data):
    return np.square(data.y - model(data.X)).mean() / 2


@pytest.mark.parametrize("name", DYNAMICS)
def test_each_test_set_has_its_own_series_and_survives_a_save(name, path):
    dynamic = DYNAMICS[name]
    run = dynamic(1, test=TESTS, record=[0, 0.5, 1], keep=True)
    assert_allclose(run["shifted_loss"], [square_loss(state, OTHER) for state in run.states])
    alone = dynamic(1, test=TEACHER, record=[0, 0.5, 1])
    assert_array_equal(run["teacher_loss"], alone["test_loss"])
    assert "test_loss" not in run.series
    dynamic(0.5, test=TESTS, record=[0, 0.5], keep=True).save(path)
    assert_allclose(rf.load(path).resume(1)["shifted_loss"], run["shifted_loss"], rtol=1e-12)
    with pytest.raises(ValueError, match="another test"):
        rf.load(path).resume(1, test={"shifted": DATA, "teacher": TEACHER})


@pytest.mark.parametrize("name", ["sgd", "kernel"])
@pytest.mark.parametrize(
    ("test", "error", "message"),
    [
        ({1: OTHER}, TypeError, "each key of test must be a name"),
        ({"a": X}, TypeError, r"test\['a'\] must be a Dataset"),
        ({"a": rf.Dataset(X[:, :2], X[:, 0])}, ValueError, r"test\['a'\] has 2 features"),
        ({"a": rf.Dataset(X, X[:, 0] > 0, loss="logistic")}, ValueError, r"\['a'\] has the logi"),
    ],
)
def test_a_bad_test_set_is_named(name, test, error, message):
    with pytest.raises(error, match=message):
        DYNAMICS[name](1, test=test)


def descent(net, data, t, **more):
    return rf.sgd(net, data, t, step=0.125, batch=None, seed=0, record=round(4 * t) + 1, **more)


def test_phases_of_one_descent_join_into_the_unbroken_run():
    options = {"keep": True, "observe": {"a": lambda net: net.a}, "test": TESTS}
    first = descent(NET, DATA, 1, **options)
    second = descent(first.final, DATA, 2, **options)
    third = descent(second.final, DATA, 0.5, **options)
    joined, whole = rf.join([first, second, third]), descent(NET, DATA, 3.5, **options)
    assert_array_equal(joined.times, whole.times)
    for name in whole:
        assert_array_equal(joined[name], whole[name])
    assert_array_equal([net.theta for net in joined.states], [net.theta for net in whole.states])
    assert (joined.stats["steps"], joined.stats["time"]) == (28, 3.5)
    assert joined.stats["phase_starts"].tolist() == [0, 1, 3]
    assert_same(rf.join([rf.join([first, second]), third]), joined)


def test_a_change_of_task_keeps_both_records_and_a_missing_series_is_nan(path):
    first = descent(NET, DATA, 1, keep=True, observe={"a": lambda net: net.a})
    second = rf.gradient_flow(first.final, OTHER, 2, record=3, test=TESTS)
    joined = rf.join([first, second])
    assert joined.times.tolist() == [0, 0.25, 0.5, 0.75, 1, 1, 2, 3]
    assert_allclose(joined.loss[4:6], [square_loss(first.final, data) for data in (DATA, OTHER)])
    assert np.isnan(joined["a"]).all(axis=1).tolist() == [False] * 5 + [True] * 3
    assert (joined.method, joined.states) == ("SGD then gradient flow", [])
    assert joined.final is second.final

    joined.save(path)
    assert rf.load(path).to_frame().equals(joined.to_frame())
    with pytest.raises(ValueError, match="resume its last phase"):
        rf.load(path).resume(5)
    mpl.use("agg")
    assert [line.get_linestyle() for line in rf.load(path).plot().lines] == ["-", "--", ":"]
    pyplot.close("all")


def test_a_merged_record_keeps_what_either_phase_measured():
    first = rf.gradient_flow(NET, DATA, 1, record=2)
    second = rf.gradient_flow(first.final, DATA, 1, record=2, test=OTHER)
    joined = rf.join([first, second])
    assert joined.times.tolist() == [0, 1, 2]
    assert joined["prediction_error"][1] == first["prediction_error"][1] > 0
    assert joined["test_loss"][1] == second["test_loss"][0]


def test_a_phase_that_stopped_early_ends_where_it_stopped():
    first = descent(NET, DATA, 5, until=lambda net: net is not NET)
    assert rf.join([first, descent(first.final, DATA, 1)]).times[-1] == 1.25


def test_misuse():
    run = descent(NET, DATA, 1, observe={"a": lambda net: net.a})
    other = descent(NET, DATA, 1, observe={"a": lambda net: net.w})
    for runs, error, message in (
        (run, TypeError, "list of runs"),
        ([], ValueError, "at least one"),
        ([run, NET], TypeError, "each of runs must be a Run"),
        ([run, other], ValueError, "record 'a' in the shapes"),
        ([rf.kernel_flow(NET, DATA, np.inf), run], ValueError, "only the last"),
    ):
        with pytest.raises(error, match=message):
            rf.join(runs)
