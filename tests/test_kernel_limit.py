"""kernel_flow and its predictor."""

import pickle

import numpy as np
import pytest
import reference
import rhoflow as rf
from reference import assert_close, problem
from rhoflow.kernels import linear_flow
from scipy import integrate, linalg


def square(H):
    return H.reshape(H.shape[0] * H.shape[1], -1) if H.ndim == 4 else H


def solved_by_scipy(net, data, Z, t, ridge):
    both = np.vstack([data.X, Z])
    H, first = square(reference.ntk(net, both, data.X)), reference.predict(net, both)

    def slope(_, f):
        u = reference.losses_and_residuals(data.loss, f.reshape(first.shape)[: len(data)], data.y)[
            1
        ]
        return H @ u.ravel() / len(data) - ridge * (f - first.ravel())

    end = integrate.solve_ivp(slope, (0, t), first.ravel(), "DOP853", rtol=1e-11, atol=1e-12).y[
        :, -1
    ]
    return end.reshape(first.shape)


@pytest.mark.parametrize(
    ("loss", "outputs"),
    [("square", None), ("square", 3), ("logistic", None), ("softmax", 3), ("correlation", None)],
)
@pytest.mark.parametrize("ridge", [0.0, 0.05])
def test_the_flow_solves_its_equation(loss, outputs, ridge, rng):
    net, data = problem(30, 21, 3, loss=loss, outputs=outputs, alpha=3.0)
    test = problem(30, 9, 3, loss=loss, outputs=outputs, seed=1)[1]
    run = rf.kernel_flow(net, data, 20, ridge=ridge, test=test, record=5, keep=True)
    expected = solved_by_scipy(net, data, test.X, 20, ridge)
    tol = 1e-9 if loss == "square" else 2e-6 * max(1, np.abs(expected).max())
    found = run.predict(np.vstack([data.X, test.X]))
    assert found.shape[1:] == (() if outputs is None else (outputs,))
    assert np.sqrt(np.square(found.reshape(30, -1) - expected).mean()) < tol
    assert_close(run.loss, [rf.loss(state, data) for state in run.states], ulps=1e4)
    assert_close(run["test_loss"], [rf.loss(state, test) for state in run.states], ulps=1e4)
    assert run.loss[0] == pytest.approx(rf.loss(net, data))


@pytest.mark.parametrize("rows", [40, 400])
@pytest.mark.parametrize(("t", "ridge"), [(30, 0), (1e5, 1e-3), (np.inf, 1e-3), (np.inf, 0)])
def test_the_infinite_limit_has_the_closed_form_mean_and_variance(rows, t, ridge, rng):
    model = rf.InfiniteNetwork(6, b_std=0.5, outputs=2)
    X = rng.normal(size=(rows, 6))
    Z = rng.normal(size=(5, 6))
    y = rng.normal(size=(rows, 2))
    A = rf.ntk(model, X) / rows + ridge * np.eye(rows)
    gain = linalg.solve(A, np.eye(rows) - (0 if np.isinf(t) else linalg.expm(-t * A))) / rows
    weights = rf.ntk(model, Z, X) @ gain
    run = rf.kernel_flow(model, rf.Dataset(X, y), t, ridge=ridge)
    np.testing.assert_allclose(run.predict(Z), weights @ y, atol=1e-9)
    both = np.c_[np.eye(5), -weights]
    variance = np.diag(both @ rf.nngp(model, np.vstack([Z, X])) @ both.T)
    np.testing.assert_allclose(run.final.variance(Z), variance, atol=1e-9)
    assert run.times[-1] == t
    assert run.stats["route"] == ("Krylov" if (rows, t) == (400, 30) else "dense")


def test_mean_and_variance_are_those_of_wide_networks(rng):
    model = rf.InfiniteNetwork(2, "erf", alpha=50.0)
    X = rng.normal(size=(5, 2))
    Z = rng.normal(size=(3, 2))
    data = rf.Dataset(X, rng.normal(size=5))
    ends = np.array(
        [
            rf.kernel_flow(model.sample(2500, seed=s), data, 3, record=2).predict(Z)
            for s in range(400)
        ]
    )
    limit = rf.kernel_flow(model, data, 3).final
    assert (abs(ends.mean(axis=0) - limit(Z)) < 4 * np.sqrt(limit.variance(Z) / 400)).all()
    np.testing.assert_allclose(ends.var(axis=0), limit.variance(Z), rtol=4 * np.sqrt(2 / 400))


@pytest.fixture(params=["dense", "Krylov"])
def route(request, monkeypatch):
    if request.param == "Krylov":
        monkeypatch.setattr(linear_flow, "_LARGEST_DENSE", 0)
        monkeypatch.setattr(linear_flow, "_ALWAYS_DENSE", 0)
    return request.param


@pytest.mark.parametrize("t", [np.inf, 1e9, 1e30])
@pytest.mark.parametrize(
    "model",
    [rf.InfiniteNetwork(4), rf.Network.random(4, 4, "tanh", centered=True, seed=1)],
    ids=repr,
)
def test_a_singular_kernel_gives_the_pseudo_inverse(model, t, route, rng):
    X = np.tile(rng.normal(size=(30, 4)), (2, 1))
    Z = rng.normal(size=(5, 4))
    y = rng.normal(size=60)
    run = rf.kernel_flow(model, rf.Dataset(X, y), t, tol=1e-10)
    beta = np.linalg.pinv(rf.ntk(model, X), 1e-12, hermitian=True) @ y
    assert run.stats["route"] == route
    np.testing.assert_allclose(run.predict(Z), rf.ntk(model, Z, X) @ beta, atol=1e-7)
    assert run.loss[-1] == pytest.approx(np.square(y - rf.ntk(model, X) @ beta).mean() / 2)


def test_zero_residuals_and_zero_kernels_stand_still(route, rng):
    X = rng.normal(size=(20, 2))
    assert (
        not rf.kernel_flow(rf.InfiniteNetwork(2), rf.Dataset(X, np.zeros(20)), np.inf)
        .predict(X)
        .any()
    )
    for t in (0, 1, np.inf):
        assert (
            not rf.kernel_flow(rf.InfiniteNetwork(2), rf.Dataset(0 * X, X[:, 0]), t)
            .predict(X)
            .any()
        )


def test_a_large_kernel_goes_over_to_krylov_and_meets_its_tolerance(rng):
    X, model = rng.normal(size=(7100, 8)), rf.InfiniteNetwork(8)
    y = np.sin(X[:, 0])
    run = rf.kernel_flow(model, rf.Dataset(X, y), np.inf, ridge=1e-2)
    assert run.stats["route"] == "Krylov"
    off = y - run.predict(X) - 1e-2 * 7100 * run.final.coefficients[:, 0]
    assert np.linalg.norm(off) <= 1e-6 * np.linalg.norm(y)


def test_a_krylov_method_that_stops_short_says_so(monkeypatch, rng):
    for name, value in (("_LARGEST_DENSE", 0), ("_BASIS_BYTES", 0), ("_LEAST_STEPS", 20)):
        monkeypatch.setattr(linear_flow, name, value)
    data = rf.Dataset(rng.normal(size=(200, 3)), rng.normal(size=200))
    with pytest.raises(rf.ToleranceError, match="after 20 Krylov steps") as caught:
        rf.kernel_flow(rf.InfiniteNetwork(3), data, np.inf)
    assert caught.value.run.loss[-1] < caught.value.run.loss[0]


def test_with_a_ridge_the_logistic_flow_ends_at_the_minimiser():
    net, data = problem(loss="logistic")
    end = rf.kernel_flow(net, data, np.inf, ridge=1e-2).final
    u = reference.losses_and_residuals("logistic", end(data.X), data.y)[1]
    np.testing.assert_allclose(1e-2 * 21 * end.coefficients[:, 0], u, atol=1e-6)
    integrated = rf.kernel_flow(net, data, np.inf, ridge=1e-2, record=[1, np.inf])
    np.testing.assert_allclose(integrated.predict(data.X), end(data.X), atol=1e-5)


def test_newton_reaches_the_rest_of_a_stiff_softmax_flow():
    data = rf.datasets.penguins()
    run = rf.kernel_flow(rf.InfiniteNetwork(2, b_std=1.0, outputs=3), data, np.inf, ridge=1e-6)
    u = reference.losses_and_residuals("softmax", run.predict(data.X), data.y)[1]
    np.testing.assert_allclose(1e-6 * len(data) * run.final.coefficients, u, atol=1e-5)


def test_a_tiny_ridge_is_still_ridge_regression(rng):
    x = rng.uniform(-1, 1, (1000, 1))
    Z = [[1.5], [2.0]]
    model = rf.InfiniteNetwork(1, "erf", b_std=1.0)
    y = np.sin(3 * x[:, 0]) + 0.1 * rng.normal(size=1000)
    expected = rf.ntk(model, Z, x) @ np.linalg.solve(rf.ntk(model, x) + 1e-7 * np.eye(1000), y)
    for record in (2, [1, np.inf]):
        found = rf.kernel_flow(model, rf.Dataset(x, y), np.inf, ridge=1e-10, record=record)
        np.testing.assert_allclose(found.predict(Z), expected, atol=1e-4)


@pytest.mark.parametrize("scale", [1e3, 1e6, 3e6, 1e9])
@pytest.mark.parametrize(("t", "ridge"), [(30, 0), (np.inf, 1e-6)])
def test_a_small_feature_is_learned_or_the_scale_is_refused(scale, t, ridge, rng):
    X = rng.normal(size=(300, 3))
    arguments = rf.InfiniteNetwork(3, "linear"), rf.Dataset(X * [scale, 1, 1], X[:, 1]), t
    if scale < 1e5:
        assert rf.loss(rf.kernel_flow(*arguments, ridge=ridge).final, arguments[1]) < 1e-9
    else:
        with pytest.raises(ValueError, match="scale the data"):
            rf.kernel_flow(*arguments, ridge=ridge)


def test_a_predictor_pickles_plots_and_is_scored_on_a_population(dtype):
    from matplotlib.figure import Figure

    law = rf.TwoGaussians(2, 0.5)
    data = law.sample(50, seed=0)
    run = rf.kernel_flow(rf.Network.random(20, 2, seed=0, dtype=dtype), data, 5, test=law, record=3)
    assert run.predict(data.X).dtype == dtype
    assert_close(pickle.loads(pickle.dumps(run)).predict(data.X), run.predict(data.X))
    assert (
        abs(run["test_loss"][-1] - rf.loss(run.final, law.sample(10**5, seed=1)))
        < 4 * run["test_loss_error"][-1]
    )
    assert rf.plot.decision_regions(run.final, data, ax=Figure().subplots()).images


ROWS = rf.Dataset([[1.0, 2.0]], [1.0], loss="logistic")
LIMIT = rf.InfiniteNetwork(2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rf.kernel_flow(LIMIT, rf.TwoGaussians(2, 0.5), 1), TypeError, r"\.sample\(n\)"),
        (lambda: rf.kernel_flow(LIMIT, ROWS, np.inf), ValueError, "give a ridge"),
        (lambda: rf.kernel_flow(LIMIT, ROWS, -1), ValueError, "t must be 0 or more"),
        (
            lambda: rf.kernel_flow(LIMIT, ROWS, 1, record=[np.inf]),
            ValueError,
            "record must be finite",
        ),
        (
            lambda: rf.kernel_flow(rf.InfiniteNetwork(2, law={"a": 1.0}), ROWS, 1),
            ValueError,
            "mean 0",
        ),
        (lambda: rf.kernel_flow(LIMIT, ROWS, 1).final.variance(ROWS.X), ValueError, "square loss"),
    ],
)
def test_misuse_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
