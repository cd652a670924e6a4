"""Networks whose only moving part is a: kernel_flow from the features, and FeatureStepper."""

import pickle
import tracemalloc

import numpy as np
import pytest
import reference
import rhoflow as rf
from reference import problem
from rhoflow._base import checks as _checks
from rhoflow._base.schedules import schedule_of
from rhoflow.kernels import features, linear_flow, routes
from rhoflow.kernels.predictor import KernelPredictor
from rhoflow.kernels.steppers import SolvedStepper
from rhoflow.runs.flows.clock import Clock
from rhoflow.runs.stepper import BlowUp
from rhoflow.training.feature_flow import FeatureStepper, features_apply, features_pay
from rhoflow.training.motion import Motion
from scipy import linalg

BUMP = rf.Unit(reference.bump, reference.bump_gradient)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def values_of(net, X):
    """Φ, in NumPy."""
    X, w = np.asarray(X, float), net.w.astype(float)
    if isinstance(net.activation, rf.Radial):
        return np.exp(-np.square(X[:, None] - w).sum(axis=2) / (2 * net.activation.scale**2))
    if isinstance(net.activation, rf.Unit):
        return reference.bump(X, w)
    z = X @ w.T + (0 if net.b is None else net.b)
    return np.tanh(z) if net.activation == "tanh" else np.maximum(z, 0)


def predictions(net, X, a):
    return net.alpha * values_of(net, X) @ (net.mass[:, None] * a.reshape(net.width, -1))


def a_by_expm(net, data, t, rate=1.0, decay=0.0, toward=0.0):
    """Solves ∂a = rate (Φᵀu/(nα) − decay (a − toward)), as one matrix exponential."""
    values, a = values_of(net, data.X), net.a.reshape(net.width, -1).astype(float)
    n, (N, c) = len(data), a.shape
    generator = np.zeros((N + c, N + c))
    generator[:N, :N] = -values.T @ values * net.mass / n - decay * np.eye(N)
    generator[:N, N:] = values.T @ data.y.reshape(n, c) / (n * net.alpha) + decay * toward
    return (linalg.expm(rate * t * generator) @ np.vstack([a, np.eye(c)]))[:N]


def by_lstsq(net, data, Z):
    """The predictions at Z after the least change of a that fits the data best, and the rank."""
    roots = np.sqrt(net.mass)
    residual = data.y.reshape(len(data), -1) - predictions(net, data.X, net.a)
    weights, _, rank, _ = np.linalg.lstsq(values_of(net, data.X) * roots, residual)
    return predictions(net, Z, net.a) + values_of(net, Z) * roots @ weights, rank


def noisy(width, rows=200, dim=3, activation="tanh", **options):
    rng = np.random.default_rng(1)
    net = rf.Network.random(width, dim, activation, trainable=["a"], seed=0, **options)
    X = rng.normal(size=(2, rows, dim))
    y = np.sin(X[..., 0]) + 0.3 * rng.normal(size=(2, rows))
    return net, rf.Dataset(X[0], y[0]), rf.Dataset(X[1], y[1])


def uneven(width, rows, activation="tanh", **options):
    """With unequal masses, of which two are 0."""
    bias = isinstance(activation, str)
    net, data = problem(width, rows, 3, activation, bias=bias, alpha=3.0, **options)
    mass = np.random.default_rng(2).random(width) / width
    mass[[1, 4]] = 0
    return net.replace(mass=mass, trainable=["a"]), data


def reach(stepper, t):
    while not stepper.advance(t, 1.0):
        pass
    return stepper.at(t)


def feature_stepper(net, data, schedule=None, **options):
    return FeatureStepper(
        "flow", net, data, Motion.of(net, **options), Clock(schedule_of(schedule))
    )


def solved_stepper(model, data, t, ridge=0.0, *, end_only=False):
    like = model if isinstance(model, rf.Network) else model.template
    start = KernelPredictor(model, data, like.layout.rates(), ridge, 1e-6)
    return SolvedStepper(start, t, Clock(schedule_of(None)), end_only=end_only)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(features, "_TILE_ENTRIES", 0)
    monkeypatch.setattr(features, "_LEAST_TILE_ROWS", 8)


@pytest.fixture
def nothing_is_small(monkeypatch):
    monkeypatch.setattr(routes, "_SMALL_WORK", 0)


SHAPES = pytest.mark.parametrize(("width", "rows"), [(7, 45), (20, 21), (40, 13)])
ACTIVATIONS = pytest.mark.parametrize("activation", ["tanh", "relu", rf.Radial(1.5), BUMP], ids=str)


@SHAPES
@ACTIVATIONS
@pytest.mark.parametrize(("outputs", "ridge"), [(None, 0.0), (3, 0.05)])
@pytest.mark.usefixtures("small_tiles")
def test_the_kernel_limit_is_the_matrix_exponential(width, rows, activation, outputs, ridge, rng):
    net, data = uneven(width, rows, activation, outputs=outputs)
    rates, Z = {"a": 2.5, "w": 0, "b": 0}, rng.normal(size=(5, 3))
    moving = net.replace(trainable="awb")
    run = rf.kernel_flow(moving, data, 20, ridge=ridge, rates=rates, record=3, keep=True, test=data)
    assert run.stats["route"] == "features"
    np.testing.assert_allclose(run["test_loss"], run.loss, rtol=1e-12)
    H = 2.5 * values_of(net, data.X) * net.mass @ values_of(net, data.X).T
    residual = data.y.reshape(rows, -1) - predictions(net, data.X, net.a)
    generator = np.zeros((rows + residual.shape[1],) * 2)
    generator[:rows] = np.c_[-H / rows - ridge * np.eye(rows), residual / rows]
    for t, state in zip(run.times, run.states, strict=True):
        a = a_by_expm(net, data, t, 2.5, ridge / 2.5, net.a.reshape(width, -1))
        np.testing.assert_allclose(state(Z).reshape(5, -1), predictions(net, Z, a), atol=1e-12)
        beta = linalg.expm(t * generator)[:rows, rows:]
        np.testing.assert_allclose(state.coefficients, beta, atol=1e-12)


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("width", [20, 100, 190, 200, 210, 2000])
@pytest.mark.parametrize("t", [np.inf, 1e300])
def test_the_double_descent_peak_is_that_of_least_squares(width, bias, t):
    net, train, test = noisy(width, bias=bias)
    run = rf.kernel_flow(net, train, t, test=test, record=2)
    expected, rank = by_lstsq(net, train, np.vstack([train.X, test.X]))
    on_train, on_test = np.split(expected[:, 0], 2)
    assert (run.stats["route"], run.stats["rank"]) == ("features", rank)
    first = np.sqrt(2 * run.loss[0])
    assert rms(run.predict(train.X) - on_train) <= run.stats["error"] * first
    # Two stable solutions agree to eps times the condition number of the modes that are kept.
    singular = linalg.svdvals(values_of(net, train.X))
    agreement = 10 * 2.0**-52 * singular[0] / singular[rank - 1]
    assert rms(run.predict(test.X) - on_test) <= agreement * rms(on_test)
    assert abs(np.sqrt(2 * run.loss[-1]) - rms(train.y - on_train)) <= agreement * first
    assert run["test_loss"][-1] == pytest.approx(rms(test.y - on_test) ** 2 / 2, rel=2 * agreement)


@pytest.mark.parametrize("ridge", [1e-3, 1e-12, 1e-18])
def test_a_ridge_far_below_the_kernels_rounding_is_ridge_regression(ridge):
    net, train, test = noisy(200, bias=True, centered=True)
    stacked = np.vstack([values_of(net, train.X) / 200, np.sqrt(ridge) * np.eye(200)])
    weights = np.linalg.lstsq(stacked, np.r_[train.y, np.zeros(200)])[0]
    expected = values_of(net, test.X) / 200 @ weights
    found = rf.kernel_flow(net, train, np.inf, ridge=ridge).predict(test.X)
    assert rms(found - expected) < 1e-14 / np.sqrt(ridge) * rms(expected)


def test_at_rest_the_coefficients_are_the_pseudo_inverses():
    net, data = uneven(7, 45)
    run = rf.kernel_flow(net, data, np.inf)
    beta = np.linalg.pinv(rf.ntk(net, data.X), 1e-12) @ (data.y - net(data.X))
    np.testing.assert_allclose(run.final.coefficients[:, 0], beta, rtol=1e-8)
    assert run.stats["rank"] == 5
    assert run.stats["error"] < 1e-12


def test_the_error_owns_up_to_real_modes_below_the_cut():
    net, train, _ = noisy(200, dim=1, bias=True)
    run = rf.kernel_flow(net, train, np.inf)
    assert run.stats["rank"] < 100
    # In exact arithmetic these features interpolate, so all of the last residual is error.
    assert run.stats["error"] > 0.999 * np.sqrt(run.loss[-1] / run.loss[0])
    assert rf.kernel_flow(net, train, 1e6).stats["error"] < 1e-10


def test_dead_features_and_zero_residuals_stand_still(rng):
    net, X = rf.Network.random(6, 2, trainable=["a"], seed=0), rng.normal(size=(9, 2))
    for data in (rf.Dataset(0 * X, X[:, 0]), rf.Dataset(X, net(X))):
        for t in (0, 1, np.inf):
            run = rf.kernel_flow(net, data, t)
            assert (run.predict(X) == net(X)).all()
            assert run.stats["error"] == 0
            assert (reach(feature_stepper(net, data), t).theta == net.theta).all()


@pytest.mark.usefixtures("nothing_is_small")
@pytest.mark.parametrize(
    ("width", "dim", "t", "ridge", "route"),
    [
        (100, 3, 30, 0, "Krylov"),
        (100, 3, np.inf, 0.1, "dense"),
        (100, 3, np.inf, 0, "features"),
        (900, 40, np.inf, 0, "dense"),
        (900, 3, np.inf, 0, "features"),
    ],
)
def test_large_problems_use_the_kernel_unless_it_loses_modes(width, dim, t, ridge, route):
    net, train, _ = noisy(width, 300, dim, bias=True)
    run = rf.kernel_flow(net, train, t, ridge=ridge, record=2)
    assert run.stats["route"] == route
    if np.isinf(t) and not ridge:
        expected = by_lstsq(net, train, train.X)[0]
    elif ridge:
        values, first = values_of(net, train.X), predictions(net, train.X, net.a)
        normal = values.T @ values + 300 * width * ridge * np.eye(width)
        expected = first + values @ np.linalg.solve(normal, values.T @ (train.y[:, None] - first))
    else:
        expected = predictions(net, train.X, a_by_expm(net, train, t))
    error = rms(run.predict(train.X) - expected[:, 0]) / np.sqrt(2 * run.loss[0])
    assert error <= run.stats["error"] < 1e-3


@pytest.mark.usefixtures("nothing_is_small")
def test_lost_modes_are_an_error_when_the_features_do_not_fit(monkeypatch):
    net, train, _ = noisy(200, bias=True)
    monkeypatch.setattr(_checks, "_MEMORY", 1e6)
    with pytest.raises(rf.ToleranceError, match="not to tol"):
        rf.kernel_flow(net, train, np.inf)
    with pytest.raises(MemoryError, match="factorising"):
        feature_stepper(net, train)


def test_a_tall_feature_matrix_is_never_held():
    net, train, _ = noisy(100, 100_000, 10)
    tracemalloc.start()
    run = rf.kernel_flow(net, train, np.inf)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert run.stats["route"] == "features"
    assert peak < 8 * 100 * 100_000 / 3


def test_a_run_from_the_features_saves_pickles_and_resumes(path):
    net, train, test = noisy(200, bias=True)
    whole = rf.kernel_flow(net, train, 1e20, record=[0, 1e18, 1e20], test=test)
    half = rf.kernel_flow(net, train, 1e18, record=[0, 1e18], test=test)
    half.save(path)
    for copy in (rf.load(path), pickle.loads(pickle.dumps(half))):
        assert (copy.predict(test.X) == half.predict(test.X)).all()
        assert (copy.resume(1e20)["test_loss"] == whole["test_loss"]).all()


def test_a_run_saved_without_weights_predicts_and_resumes(path, monkeypatch):
    net, data = uneven(7, 45)
    with monkeypatch.context() as patch:
        patch.setattr(features, "only_a_moves", lambda rates: False)
        old = rf.kernel_flow(net, data, 2, test=data)
    assert vars(old.final).pop("weights") is None
    old.save(path)
    for copy in (rf.load(path), pickle.loads(pickle.dumps(old))):
        for t, run in ((2, copy), (5, copy.resume(5))):
            expected = predictions(net, data.X, a_by_expm(net, data, t))[:, 0]
            np.testing.assert_allclose(run.predict(data.X), expected, atol=1e-12)


def flow_in_long_double(A, r, t):
    """(1 − exp(−tA)) r, by scaling and squaring."""
    halvings = max(0, int(np.log2(t * np.abs(A).sum(axis=1).max())) + 8)
    step, identity = A * (-t / np.longdouble(2) ** halvings), np.eye(len(A), dtype=A.dtype)
    change = 0 * step
    for order in range(10, 0, -1):
        change = step @ (identity + change) / order
    for _ in range(halvings):
        change = 2 * change + change @ change
    return -change @ r


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="no extended precision")
@pytest.mark.parametrize("route", ["features", "dense", "Krylov"])
@pytest.mark.parametrize("end", [1e2, 1e6])
def test_each_record_has_an_error_that_covers_the_true_one(route, end, monkeypatch):
    if route != "features":
        monkeypatch.setattr(features, "only_a_moves", lambda rates: False)
    if route == "Krylov":
        monkeypatch.setattr(linear_flow, "_LARGEST_DENSE", 0)
        monkeypatch.setattr(linear_flow, "_ALWAYS_DENSE", 0)
    net, train, _ = noisy(50, 60, bias=True, centered=True)
    values = np.tanh(train.X.astype(np.longdouble) @ net.w.T + net.b)
    stepper = solved_stepper(net, train, end)
    assert stepper.errors() == {"prediction_error": 0}
    for t in (end / 100, end):
        found = reach(stepper, t)(train.X)
        exact = flow_in_long_double(values @ values.T / (50 * 60), train.y, t)
        assert rms(found - exact) / rms(train.y) <= stepper.errors()["prediction_error"] < 1e-6
    assert stepper.stats()["route"] == route
    stepper.at(0)
    assert stepper.errors() == {"prediction_error": 0}


def test_errors_at_rest_tell_equal_rows_from_lost_modes(rng):
    def error(model, X, ridge=0.0, loss="square"):
        data = rf.Dataset(X, rng.choice([-1.0, 1.0], len(X)), loss=loss)
        stepper = solved_stepper(model, data, np.inf, ridge, end_only=True)
        reach(stepper, np.inf)
        return stepper.errors()["prediction_error"]

    X = rng.normal(size=(30, 4))
    assert 0 < error(rf.InfiniteNetwork(4), X) < 1e-11
    assert 0 < error(rf.InfiniteNetwork(4), np.tile(X, (2, 1))) < 1e-11
    assert error(rf.InfiniteNetwork(4), X, 0.01, "logistic") < 1e-8
    assert error(rf.InfiniteNetwork(1, "erf", b_std=1.0), rng.uniform(-1, 1, (100, 1))) > 0.5


@SHAPES
@ACTIVATIONS
@pytest.mark.parametrize(("outputs", "decay"), [(None, 0.0), (3, 0.05)])
@pytest.mark.usefixtures("small_tiles")
def test_the_stepper_is_the_matrix_exponential(width, rows, activation, outputs, decay, dtype):
    net, data = uneven(width, rows, activation, outputs=outputs, dtype=dtype)
    stepper = feature_stepper(net, data, lambda t: 2 * t, rates=2.5, weight_decay=decay)
    assert stepper.errors() == {"prediction_error": 0}
    for t in (1e-3, 5, 2):
        state, a = reach(stepper, t), a_by_expm(net, data, t * t, 2.5, decay)
        assert state.dtype == dtype
        assert (state.w == net.w).all()
        reference.assert_close(
            state.a.reshape(a.shape), a, dtype, 1 if dtype == np.float32 else 1e3
        )
        if dtype == np.float32:
            error = rms(predictions(net, data.X, state.a - a.reshape(state.a.shape))) / rms(data.y)
            assert error <= stepper.errors()["prediction_error"] < 1e-4
    assert (stepper.at(0).theta == net.theta).all()
    assert stepper.errors() == {"prediction_error": 0}


def test_the_stepper_follows_the_integrated_flow():
    net, data = uneven(9, 21, outputs=2)
    options = {"rates": {"a": 2.0}, "weight_decay": {"a": 0.1, "w": 5.0}}
    integrated = rf.gradient_flow(net, data, 4, tol=1e-9, **options).final
    found = reach(feature_stepper(net, data, **options), 4)
    np.testing.assert_allclose(found.theta, integrated.theta, atol=1e-7)


@pytest.mark.parametrize("width", [20, 200, 2000])
def test_the_stepper_comes_to_rest_at_least_squares(width):
    net, train, _ = noisy(width, bias=True, alpha=7.0)
    stepper = feature_stepper(net, train)
    stepper.restore({"theta": "of another route"})
    end, (expected, rank) = reach(stepper, np.inf), by_lstsq(net, train, train.X)
    error = rms(end(train.X) - expected[:, 0]) / rms(train.y)
    assert error <= stepper.errors()["prediction_error"] < 1e-2
    assert stepper.stats() == {"steps": 0, "evaluations": 1, "route": "features", "rank": rank}
    assert (stepper.state(), stepper.progress()) == ({}, 1)


@SHAPES
def test_with_decay_the_point_of_rest_forgets_the_start(width, rows):
    net, data = uneven(width, rows)
    values = values_of(net, data.X)
    matrix = values.T @ values * net.mass / rows + 0.01 * np.eye(width)
    expected = np.linalg.solve(matrix, values.T @ data.y / (rows * net.alpha))
    found = reach(feature_stepper(net, data, weight_decay=0.01), np.inf)
    np.testing.assert_allclose(found.a, expected, atol=1e-11)


def test_a_particle_without_mass_rests_only_if_the_last_residual_leaves_it_alone():
    net, data = uneven(7, 45)
    with pytest.raises(BlowUp):
        reach(feature_stepper(net, data), np.inf)
    theta = net.theta.copy()
    theta[[1, 4]] = theta[[0, 2]]
    twins = reach(feature_stepper(net.replace(theta=theta), data), np.inf)
    np.testing.assert_allclose(twins.a[[1, 4]], twins.a[[0, 2]], rtol=1e-10)
    net, data = uneven(40, 6)
    found = reach(feature_stepper(net, data), np.inf)
    np.testing.assert_allclose(found.a, a_by_expm(net, data, 1e5)[:, 0], rtol=1e-7)


@SHAPES
@pytest.mark.parametrize("tiny", [1e-10, 1e-16, 1e-19, 1e-22, 1e-30, 1e-300])
def test_a_particle_with_a_tiny_mass_moves_as_it_should(width, rows, tiny):
    net, data = uneven(width, rows)
    net = net.replace(mass=np.maximum(net.mass, tiny))
    found = reach(feature_stepper(net, data), 10)
    np.testing.assert_allclose(found.a, a_by_expm(net, data, 10)[:, 0], atol=1e-7)


def test_where_the_closed_form_applies_and_pays():
    net, data = problem()
    frozen = net.replace(trainable=["a"])
    motion = Motion.of(frozen, sphere=True)
    assert features_apply(frozen, data, motion, 0.0)
    assert features_apply(net, data, Motion.of(net, {"w": 0, "b": 0}), 0.0)
    assert not features_apply(net, data, Motion.of(net, {"w": 0}), 0.0)
    assert not features_apply(frozen, data, Motion.of(frozen, 0), 0.0)
    assert not features_apply(frozen, data, motion, 0.1)
    assert not features_apply(frozen, problem(loss="logistic")[1], motion, 0.0)
    assert not features_apply(frozen, rf.TwoGaussians(3, 0.5), motion, 0.0)
    shapes = {(1000, 1000): True, (100, 10**5): True, (5000, 5000): False, (10**5, 200): False}
    assert {shape: features_pay(*problem(*shape)) for shape in shapes} == shapes
