"""`tol` bounds the true error where a flow amplifies its errors, or the call says it cannot."""

import numpy as np
import pytest
import reference
import rhoflow as rf
from hypothesis import given
from hypothesis import strategies as st
from reference import problem
from scipy.integrate import solve_ivp
from test_flow import exact_flow, prediction_error, rms

SQUARE = rf.Polynomial([0, 0, 1])
X = np.random.default_rng(0).normal(size=(30, 3))


def solved(field, start, times, atol=1e-40):
    path = solve_ivp(field, (0, times[-1]), start.ravel(), "DOP853", times, rtol=1e-13, atol=atol)
    return path.y.T.reshape(-1, *start.shape)


def assert_within_tol(run, X, exact, tol, scale):
    errors = (
        np.array([rms(state(X) - f) for state, f in zip(run.states, exact, strict=True)]) / scale
    )
    assert errors.max() <= tol
    assert run["prediction_error"].max() <= tol
    assert errors.max() <= max(2 * run["prediction_error"].max(), tol / 10)


@pytest.mark.parametrize("tol", [1e-3, 1e-5, 1e-8])
def test_a_small_w_is_not_hidden_by_a_large_a(tol):
    net, y = rf.Network.random(10, 3, SQUARE, w_std=1e-6, seed=0), X[:, 0] ** 2

    def field(_, flat):
        a, w = np.hsplit(flat.reshape(10, 4), [1])
        z = w @ X.T
        u = (y - (a * z**2).mean(axis=0)) / len(y)
        return np.column_stack([z**2 @ u, 2 * a * (z * u) @ X]).ravel()

    run = rf.gradient_flow(net, rf.Dataset(X, y), 30, tol=tol, keep=True)
    exact = [net.replace(theta=theta)(X) for theta in solved(field, net.theta, run.times)]
    assert_within_tol(run, X, exact, tol, rms(y))


@pytest.mark.parametrize("gamma", [1e-9, 1.0])
def test_small_particles_are_not_hidden_by_their_masses(gamma):
    net, y = rf.Network.random(30, 3, "tanh", a_std=1e-4, w_std=1e-4, seed=0), X[:, 0]

    def field(_, flat):
        a, w, mass = np.hsplit(flat.reshape(30, 5), [1, 4])
        h = np.tanh(w @ X.T)
        u = (y - (mass * a * h).sum(axis=0)) / len(y)
        fitness = a * (h @ u)[:, None]
        births = gamma * mass * (fitness - (mass * fitness).sum())
        return np.column_stack([h @ u, a * ((1 - h * h) * u) @ X, births]).ravel()

    run = rf.gradient_flow(net, rf.Dataset(X, y), 50, birth_death=gamma, keep=True)
    path = solved(field, np.column_stack([net.theta, net.mass]), run.times)
    exact = [net.replace(theta=state[:, :4], mass=state[:, 4])(X) for state in path]
    assert_within_tol(run, X, exact, 1e-4, rms(y))


@given(st.integers(-9, -2), st.integers(-8, -3), st.integers(-6, 6))
def test_diagonal_linear_units_learn_one_mode_after_another(start, digits, time_unit):
    """With a = w, the product p of a unit follows the logistic equation ṗ = 2p(s − p)."""
    values, first, rate = np.array([1, 0.3, 0.1]), 10.0 ** (2 * start), 10.0**time_unit
    net = rf.Network(np.eye(3) * 10.0**start, np.eye(3) * 10.0**start, activation="linear")
    data = rf.Dataset(np.sqrt(3) * np.eye(3), np.sqrt(3) * np.diag(values))
    net, tol = net.replace(mass=np.ones(3)), 10.0**digits
    run = rf.gradient_flow(net, data, 300 / rate, tol=tol, rates=rate, keep=True)
    products = values / (1 + (values / first - 1) * np.exp(-2 * values * rate * run.times[:, None]))
    assert_within_tol(run, data.X, [data.X * p for p in products], tol, rms(data.y))


@pytest.mark.parametrize("activation", ["gelu", "silu"])
def test_a_population_at_a_small_start_is_its_linear_part(activation):
    """Near 0 these units are z/2, so a and w grow as cosh and sinh."""
    teacher = rf.Network([1.0], [[0.6, 0.8]], activation="linear")
    net = rf.Network([2e-9], [[3e-9, -1e-9]], activation=activation)
    end = rf.gradient_flow(net, rf.GaussianTeacher(teacher), 4, tol=1e-7).final
    assert end.a[0] == pytest.approx(2e-9 * np.cosh(2) + 1e-9 * np.sinh(2), rel=1e-6)


def test_a_square_wave_is_the_plain_flow_on_its_own_clock():
    net, data = problem()
    run = rf.gradient_flow(
        net, data, 100, tol=1e-8, schedule=lambda t: 0.1 * (t % 1 < 0.5), record=2
    )
    assert prediction_error(run.final, data, exact_flow(net, data, [5])[0]) < 1e-8


def near_a_saddle(gap):
    """Two equal units learn two directions only by parting, which multiplies their gap."""
    w = np.array([[0.3, 0.3], [0.3 + gap, 0.3 - gap]])
    inputs = np.vstack([X[:, :2], X[:, 1::-1]])
    return rf.Network([1.0, 1.0], w, activation=SQUARE), rf.Dataset(inputs, (inputs**2).sum(axis=1))


def test_an_unstable_flow_is_refined_without_being_asked():
    net, data = near_a_saddle(1e-7)

    def field(_, flat):
        a, w = np.hsplit(flat.reshape(2, 3), [1])
        z = w @ data.X.T
        u = (data.y - (a * z**2).mean(axis=0)) / len(data)
        return np.column_stack([z**2 @ u, 2 * a * (z * u) @ data.X]).ravel()

    run = rf.gradient_flow(net, data, 12, tol=1e-4, keep=True)
    exact = [
        net.replace(theta=theta)(data.X) for theta in solved(field, net.theta, run.times, 1e-15)
    ]
    assert run.loss[-1] < 1e-3 * run.loss[10]
    assert_within_tol(run, data.X, exact, 1e-4, rms(data.y))


def test_an_instability_that_grows_from_rounding_raises_with_the_run_so_far():
    net, data = near_a_saddle(1e-15)
    with pytest.raises(rf.ToleranceError, match=r"tol=1e-08.*instability") as caught:
        rf.gradient_flow(net, data, 12, tol=1e-8)
    run = caught.value.run
    assert 1 < run.times[-1] < 12
    assert run["prediction_error"].max() <= 1e-8


def test_a_record_does_not_depend_on_the_others_even_where_those_need_refining():
    net, data = near_a_saddle(1e-7)
    many = rf.gradient_flow(net, data, 12, keep=True)
    alone = [rf.gradient_flow(net, data, t, record=2) for t in many.times[10::10]]
    assert len({run.stats["refinements"] for run in alone}) > 1
    for run, state in zip(alone, many.states[10::10], strict=True):
        np.testing.assert_array_equal(run.final.theta, state.theta)


def test_the_mean_field_bar_covers_the_flows_error_from_a_small_start():
    """Every particle starts at one point, so the limit is the flow of a single unit."""
    model = rf.InfiniteNetwork(3, "tanh", law={"a": 1e-6, "w": 1e-6})
    data = rf.Dataset(X, X[:, 0])
    run = rf.mean_field(model, data, 30)
    unit = rf.Network([1e-6], [[1e-6] * 3], activation="tanh")
    path = solved(
        lambda _, flat: reference.velocity(unit, data, flat[None]).ravel(), unit.theta, run.times
    )
    errors = np.abs(run.loss - [reference.loss(unit, data, theta) for theta in path])
    assert (errors <= run["loss_error"] + 1e-14).all()
    assert 0 < run["loss_error"].max() <= 1e-3


def test_the_estimate_is_near_the_true_error():
    ratios = []
    for seed in range(10):
        net, data = problem(seed=seed)
        run = rf.gradient_flow(net, data, 10, record=2)
        error = prediction_error(run.final, data, exact_flow(net, data, [10])[0]) / rms(data.y)
        ratios.append(run["prediction_error"][-1] / error)
    assert 1 < min(ratios) < np.median(ratios) < 30


def test_a_flow_that_really_leaves_its_activations_domain_says_so():
    """The logarithm can be fitted for |z| up to 8, and the target needs z = 44."""
    net = rf.Network([1.0], [[1.0]], activation=lambda z: np.log(z + 10), trainable="w")
    with pytest.raises(ValueError, match=r"cannot be fitted .* it is nan at z = -1"):
        rf.gradient_flow(net, rf.Dataset([[1.0]], [4.0]), 1e4)
