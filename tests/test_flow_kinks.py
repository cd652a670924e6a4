"""Piecewise linear units on a data set, against closed forms and against small steps of descent."""

import numpy as np
import pytest
import rhoflow as rf
from reference import problem
from test_flow import rms

RAMPS = rf.PiecewiseLinear([-1, 0, 0.5, 2], [-0.5, 0, 1, 0.2])


def balanced(net):
    """With |a| = ‖w‖, a never passes through 0, where a sliding unit could leave on either side."""
    size = np.linalg.norm(net.theta[:, net.outputs or 1 :], axis=1)
    return net.replace(a=(net.a.T * size / np.linalg.norm(net.a_matrix, axis=1)).T)


def assert_descent_tends_to_it(net, data, t, step=1e-5, bound=10.0, **options):
    """Euler's method is within a few steps' motion, at every record."""
    run = rf.gradient_flow(net, data, t, tol=1e-8, record=11, keep=True, **options)
    euler = rf.sgd(net, data, t, step=step, batch=None, record=11, keep=True, **options)
    gaps = [np.abs(a.theta - b.theta).max() for a, b in zip(run.states, euler.states, strict=True)]
    assert run.stats["route"] == "events"
    assert max(gaps) < bound * step
    return run


def test_a_unit_slides_along_a_kink_as_the_closed_form_says():
    """The second sample pushes w₂ down to 0 and holds it there. Then w₁ fits the first alone."""
    net = rf.Network([1.0], [[0.5, 0.25]], trainable="w")
    data = rf.Dataset([[1.0, 1.0], [0.0, 1.0]], [2.0, -10.0])
    run = rf.gradient_flow(net, data, 3, tol=1e-10, record=[1, 3], keep=True)
    first, second = (state.w[0] for state in run.states)
    assert (first[1], second[1]) == pytest.approx((0, 0), abs=1e-15)
    assert 2 - second[0] == pytest.approx((2 - first[0]) * np.exp(-1), rel=1e-9)
    assert run.stats["evaluations"] < 2000


@pytest.mark.parametrize("activation", ["relu", "leaky_relu", RAMPS])
@pytest.mark.parametrize(
    ("model", "options"),
    [
        ({}, {}),
        ({"bias": False}, {"weight_decay": 0.1}),
        ({"loss": "logistic", "alpha": 0.5}, {"rates": {"w": 2.0, "b": 0.3}}),
        ({"loss": "softmax", "outputs": 3}, {}),
        ({"loss": "correlation", "trainable": "w"}, {"weight_decay": 0.2}),
        ({"outputs": 2, "trainable": "ab"}, {}),
        ({"trainable": "wb"}, {"sphere": True}),
    ],
)
def test_descent_tends_to_the_flow(activation, model, options):
    net, data = problem(9, 12, 3, activation, seed=1, **model)
    assert_descent_tends_to_it(balanced(net), data, 3, **options)


@pytest.mark.parametrize("method", ["explicit", "stabilised", "implicit"])
def test_every_method_follows_the_same_events(method):
    net, data = problem(20, 15, 3, "relu")
    exact = rf.gradient_flow(net, data, 10, tol=1e-9, birth_death=1.0).predict(data.X)
    run = rf.gradient_flow(net, data, 10, tol=1e-5, birth_death=1.0, method=method)
    assert run.stats["route"] == method
    assert rms(run.predict(data.X) - exact) < 1e-5


RNG = np.random.default_rng(3)
ROWS = RNG.normal(size=(5, 3))
DEGENERATE = {
    "equal rows": np.vstack([ROWS, ROWS, ROWS[:2]]),
    "collinear rows": np.vstack([ROWS, 2 * ROWS, -0.5 * ROWS[:2]]),
    "rows on a line": np.outer(np.linspace(-1, 1, 7), ROWS[0]) + ROWS[1],
    "orthogonal rows": np.eye(3) * 1.5,
    "a zero row": np.vstack([ROWS, np.zeros(3)]),
    "corners of a cube": 1.0 - 2 * (np.arange(8)[:, None] >> np.arange(3) & 1),
}


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("name", DEGENERATE)
def test_rows_that_depend_on_each_other(name, bias):
    X = DEGENERATE[name]
    data = rf.Dataset(X, np.random.default_rng(0).normal(size=len(X)))
    net = balanced(rf.Network.random(8, 3, bias=bias, seed=2))
    assert_descent_tends_to_it(net, data, 5)


def test_on_a_line_a_unit_passes_through_zero_or_is_held_there():
    """On the left the unit is wanted in the first problem, and in the second on neither side."""
    net = rf.Network([3.0], [[0.2]])
    through = assert_descent_tends_to_it(net, rf.Dataset([[1.0], [-1.0]], [-1.0, 1.0]), 2)
    assert through.final(np.array([[-1.0]]))[0] == pytest.approx(1, abs=1e-3)
    held = assert_descent_tends_to_it(net, rf.Dataset([[1.0], [-1.0]], [-1.0, -1.0]), 2)
    assert held.final.w[0, 0] == 0
    assert held.final.a[0] == pytest.approx(np.sqrt(9 - 0.04), rel=1e-8)


@pytest.mark.parametrize("dim", [2, 3, 5])
@pytest.mark.parametrize("bias", [False, True])
def test_a_unit_that_no_sample_wants_dies_where_all_kinks_meet(dim, bias):
    X = np.random.default_rng(dim).normal(size=(40, dim))
    net = rf.Network.random(3, dim, bias=bias, seed=0)
    net = net.replace(a=np.full(3, 5.0))
    run = rf.gradient_flow(net, rf.Dataset(X, -np.ones(40)), np.inf, tol=1e-8)
    assert np.abs(run.predict(X)).max() < 1e-12
    kept = [state.a**2 - np.square(state.theta[:, 1:]).sum(axis=1) for state in (net, run.final)]
    np.testing.assert_allclose(*kept, rtol=1e-7)
    assert run.stats["evaluations"] < 20_000


def test_a_unit_held_at_zero_leaves_when_a_direction_is_wanted():
    """The second unit overshoots on two samples, which turns the first one's pull there round."""
    angles = np.linspace(0, 2 * np.pi, 7)[:-1] + 0.1
    X = np.column_stack([np.cos(angles), np.sin(angles)])
    net = rf.Network([1.0, -0.5], [[0.01, 0.005], [0.3, 0.0]], trainable="w")
    data = rf.Dataset(X, [-3, -0.3, -0.3, -0.3, -0.3, -0.3])
    run = assert_descent_tends_to_it(net, data, 30, bound=100)
    sizes = [np.linalg.norm(state.w[0]) for state in run.states]
    descended = rf.sgd(net, data, 30, step=1e-4, batch=None, record=2).final
    assert min(sizes) == 0
    assert sizes[-1] == pytest.approx(np.linalg.norm(descended.w[0]), rel=1e-2)
    assert sizes[-1] > sizes[0]


def test_events_that_pile_up_at_a_small_w_cost_little():
    """With w of 1e-9 and a of 1, every unit meets all its first kinks within t = 1e-8."""
    net, data = problem(30, 40, 3, "relu", w_std=1e-9, b_std=1e-9, trainable="wb")
    run = rf.gradient_flow(net, data, 1, tol=1e-7, record=2)
    larger = net.replace(w=1e5 * net.w, b=1e5 * net.b)
    euler = rf.sgd(larger, data, 1, step=1e-7 * 3, batch=None, record=2)
    assert rms(run.predict(data.X) - euler.predict(data.X)) < 1e-4
    assert run.stats["evaluations"] < 10_000


def test_a_plateau_from_a_small_start_ends_when_descent_says():
    X = np.random.default_rng(0).normal(size=(50, 2))
    data = rf.Dataset(X, np.sin(2 * X[:, 0]) * X[:, 1])
    net = balanced(rf.Network.random(50, 2, bias=True, w_std=1e-8, b_std=1e-8, seed=0))
    run = rf.gradient_flow(net, data, 250, keep=True)
    assert run.loss[30] == pytest.approx(run.loss[0], rel=1e-6)
    assert run.loss[-1] < 0.8 * run.loss[0]
    gaps = []
    for step in (4e-3, 4e-4):
        euler = rf.sgd(net, data, 250, step=step, batch=None, keep=True)
        gaps.append(max(rms(a(X) - b(X)) for a, b in zip(run.states, euler.states, strict=True)))
    assert gaps[1] < min(gaps[0] / 5, 1e-3)


def test_sliding_costs_no_more_as_the_time_grows():
    net, data = problem(20, 15, 3, "relu")
    work = [
        rf.gradient_flow(net, data, t, weight_decay=1e-2, record=2).stats["evaluations"]
        for t in (1e6, np.inf)
    ]
    assert work[1] < 2 * work[0]


@pytest.mark.parametrize(("width", "rows"), [(2000, 20), (200, 200), (20, 2000)])
def test_many_kinks_are_stepped_over_within_tol(width, rows, dtype):
    net, data = problem(width, rows, 4, "relu", dtype=dtype)
    run = rf.gradient_flow(net, data, 3, tol=2e-3, record=7, keep=True)
    exact = rf.sgd(net.in_float64(), data, 3, step=5e-4, batch=None, record=7, keep=True)
    errors = [rms(a(data.X) - b(data.X)) for a, b in zip(run.states, exact.states, strict=True)]
    assert run.stats["route"] == "step_over"
    assert max(errors) < 2e-3 * rms(data.y)


def test_stepping_over_gives_way_to_events_when_it_costs_more():
    net, data = problem(2000, 20, 2, "relu")
    assert rf.gradient_flow(net, data, 300, tol=1e-3, record=2).stats["route"] == "events"


def test_a_python_function_with_a_kink_is_stepped_over():
    net, data = problem(activation="relu")
    run = rf.gradient_flow(net.replace(activation=lambda z: np.maximum(z, 0)), data, 3, tol=1e-3)
    assert run.stats["route"] == "step_over"
    assert rms(run.predict(data.X) - rf.gradient_flow(net, data, 3).predict(data.X)) < 1e-3


def test_events_give_the_same_bits_on_any_number_of_threads():
    net, data = problem(700, 100, 3, "relu")
    ends = []
    for count in (1, 3):
        with rf.threads(count):
            ends.append(rf.gradient_flow(net, data, 1, tol=1e-3, method="events").final.theta)
    np.testing.assert_array_equal(*ends)
