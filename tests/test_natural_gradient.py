import numpy as np
import pytest
import reference
import rhoflow as rf
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_close, problem
from rhoflow.natural import kfac, solvers
from scipy import special

LOSSES = [("square", None), ("square", 2), ("logistic", None), ("softmax", 3)]


def dense_step(net, data, damping):
    J, f, c = reference.jacobian(net, data.X), reference.predict(net, data.X), net.outputs or 1
    D = np.broadcast_to(np.eye(c), (len(f), c, c))
    if data.loss != "square":
        p = special.softmax(f, axis=1) if data.loss == "softmax" else special.expit(f)
        D = p[:, :, None] * (np.eye(c) - p[:, None])
    roots = np.repeat(np.sqrt(net.mass), net.theta.shape[1])
    S = np.einsum("ncp,ncd,ndq->pq", J / roots, D, J / roots, optimize=True) / (
        len(f) * net.alpha**2
    )
    inverse = np.linalg.pinv(S + damping * np.eye(len(S)), 1e-13, hermitian=True)
    return (inverse @ (roots * reference.velocity(net, data).ravel()) / roots).reshape(
        net.theta.shape
    )


@pytest.fixture(params=["parameters", "samples", "conjugate gradients"])
def route(request, monkeypatch):
    build = solvers.System.__init__

    def forced(system, *arguments):
        build(system, *arguments)
        system.dense, system.dense_cost = request.param, np.inf if " " in request.param else 0

    monkeypatch.setattr(solvers.System, "__init__", forced)
    return request.param


@pytest.mark.parametrize(("loss", "outputs"), LOSSES)
@pytest.mark.parametrize("trainable", ["awb", "a", "w", "ab"])
def test_every_route_gives_the_dense_step(route, loss, outputs, trainable, rng):
    net, data = problem(7, 21, 3, loss=loss, outputs=outputs, alpha=2.0, trainable=trainable)
    net = net.replace(mass=rng.uniform(0.05, 0.3, 7))
    assert_close(
        rf.natural_step(net, data, damping=0.01),
        dense_step(net, data, 0.01),
        ulps=1e9 if " " in route else 1e4,
    )
    assert rf.natural_gradient(net, data, 0.1).stats["route"] == route


@pytest.mark.parametrize(
    "unit", [rf.Radial(reference.BUMP), rf.Unit(reference.bump, reference.bump_gradient)], ids=repr
)
def test_other_units_have_their_step(unit, route):
    net, data = problem(5, 21, 2, unit, bias=False)
    S = rf.fisher(net, data).toarray() * 5 + 0.01 * np.eye(15)
    assert_close(
        S @ rf.natural_step(net, data, damping=0.01).ravel(),
        rf.velocity(net, data).ravel(),
        ulps=1e9,
    )


def test_without_damping_a_singular_network_takes_the_least_step(route):
    net, data = problem(4, 60, 2, "relu")
    theta = net.theta.copy()
    theta[1], theta[2, 0] = theta[0], 0
    net = net.replace(theta=theta)
    assert_close(rf.natural_step(net, data, damping=0.0), dense_step(net, data, 0.0), ulps=1e10)


def test_confident_mistakes_keep_the_step_finite(route):
    net, data = problem(7, 21, 3, loss="softmax", outputs=3, alpha=3000.0)
    assert_close(rf.natural_step(net, data, damping=0.01), dense_step(net, data, 0.01), ulps=1e9)


@given(st.integers(0, 10**6), st.sampled_from(LOSSES[:3]))
def test_the_undamped_step_does_not_depend_on_coordinates(seed, loss):
    net, data = problem(2, 200, 3, loss=loss[0], outputs=loss[1], bias=False, w_std=1.0, seed=seed)
    A = np.eye(3) + 0.25 * np.random.default_rng(seed).uniform(-1, 1, (3, 3))
    step, c = rf.natural_step(net, data, damping=0.0), net.outputs or 1
    other = rf.natural_step(
        net.replace(w=net.w @ np.linalg.inv(A), a=net.a / 3, alpha=3.0),
        rf.Dataset(data.X @ A.T, data.y, loss=data.loss),
        damping=0.0,
    )
    assert_close(np.c_[3 * other[:, :c], other[:, c:] @ A], step, ulps=1e10)


@pytest.mark.parametrize("activation", ["relu", "erf"])
@pytest.mark.parametrize("width", [2, 12])
def test_a_population_uses_its_exact_fisher_matrix(activation, width):
    net = rf.Network.random(width, 3, activation, alpha=2.0, seed=0)
    data = rf.GaussianTeacher(rf.Network.random(2, 3, activation, seed=1))
    S = rf.fisher(net, data).toarray() * width / 4 + 1e-3 * np.eye(net.theta.size)
    assert_close(
        S @ rf.natural_step(net, data, damping=1e-3).ravel(),
        rf.velocity(net, data).ravel(),
        ulps=1e8,
    )


@pytest.mark.parametrize(("width", "rows"), [(3000, 200), (30, 9000), (1500, 9000)])
def test_large_shapes_are_solved_to_the_stated_residual(width, rows):
    net, data = problem(width, rows, 4)
    step, v = rf.natural_step(net, data, damping=1e-2).ravel(), rf.velocity(net, data).ravel()
    assert np.linalg.norm(
        width * (rf.fisher(net, data) @ step) + 1e-2 * step - v
    ) <= 1e-8 * np.linalg.norm(v)


@pytest.mark.parametrize(("activation", "trainable"), [("tanh", "a"), ("linear", "w")])
@pytest.mark.parametrize("width", [5, 60])
def test_kfac_is_exact_where_the_fisher_matrix_is_a_kronecker_product(activation, trainable, width):
    net, data = problem(width, 21, 3, activation, trainable=trainable)
    assert_close(
        rf.natural_step(net, data, damping=0.01, method="kfac"),
        dense_step(net, data, 0.01),
        ulps=1e6,
    )


@pytest.mark.parametrize("whole", [1024, 8])
def test_kfac_descends_far_faster_than_the_plain_flow(whole, monkeypatch, penguins):
    monkeypatch.setattr(kfac, "_FULL_RANK_WIDTH", whole)
    net, data = rf.Network.random(100, 2, "tanh", outputs=3, bias=True, seed=0), penguins[0]
    natural = rf.natural_gradient(net, data, 5, method="kfac")
    assert (np.diff(natural.loss) < 0).all()
    assert natural.loss[-1] < rf.gradient_flow(net, data, 5).loss[-1] / 2


def test_a_run_is_euler_steps_with_its_schedule(dtype):
    net, data = problem(dtype=dtype)
    exact = net.replace(theta=net.theta.astype(float))
    for t, size in ((0, 0.1), (0.1, 0.1), (0.2, 0.05)):
        exact = exact.replace(theta=exact.theta + size * (1 + t) * dense_step(exact, data, 0.1))
    run = rf.natural_gradient(net, data, 0.25, step=0.1, damping=0.1, schedule=lambda t: 1 + t)
    assert run.final.dtype == dtype
    assert_close(run.final.theta, exact.theta, dtype)


def test_natural_gradient_leaves_the_committee_plateau_at_once():
    teacher = rf.Network(np.ones(2), np.eye(2, 100), activation="erf", alpha=2.0)
    start = rf.Network.random(2, 100, "erf", seed=0)
    net = teacher.replace(w=1e-3 * start.w, trainable="w")

    def time_on_plateau(run):
        return np.diff(run.times)[abs(run.loss[1:] / 0.0116108 - 1) < 0.05].sum()

    data = rf.GaussianTeacher(teacher)
    assert time_on_plateau(rf.gradient_flow(net, data, 1500, record=301)) > 200
    natural = rf.natural_gradient(net, data, 12, step=0.05, damping=1e-4, record=241)
    assert time_on_plateau(natural) < 1
    assert natural.loss[-1] < 1e-6


@pytest.mark.parametrize("loss", ["square", "logistic"])
@pytest.mark.parametrize("width", [3, 70, 85])
def test_the_adaptive_method_keeps_the_exact_inverse(loss, width, rng):
    net, data = problem(width, 1, 3, loss=loss, alpha=2.0)
    net = net.replace(mass=rng.uniform(0.5, 1.5, width) / width)
    size, roots = net.theta.size, np.repeat(np.sqrt(net.mass), 5)
    G, now = (rf.ntk(net, data.X)[0, 0] + 0.1) * np.eye(size), net
    for k in range(40):
        f = now(data.X)[0]
        g = (
            roots
            * reference.unit_gradients(now, data.X).ravel()
            * (1 if loss == "square" else 0.5 / np.cosh(f / 2))
        )
        G = 0.95 * G + 0.05 * np.outer(g, g)
        G[k % size, k % size] += 0.05 * 0.1 * size
        move = np.linalg.solve(G, roots * reference.velocity(now, data).ravel()) / roots
        now = now.replace(theta=now.theta + 0.02 * move.reshape(-1, 5))
    run = rf.natural_gradient(
        net, data, 0.8, method="adaptive", step=0.02, damping=0.1, forgetting=0.05, seed=0
    )
    assert_close(run.final.theta, now.theta, ulps=1e4)


@pytest.mark.parametrize(("loss", "outputs"), LOSSES[1::2])
def test_the_adaptive_method_follows_the_exact_flow(loss, outputs):
    net, data = problem(3, 50, 2, loss=loss, outputs=outputs)
    exact = rf.natural_gradient(net, data, 1, step=0.01, damping=0.05)
    online = rf.natural_gradient(
        net, data, 1, method="adaptive", step=5e-6, forgetting=1e-3, damping=0.05, seed=0, record=2
    )
    np.testing.assert_allclose(online.final.theta, exact.final.theta, atol=0.04)


def test_a_huge_gradient_leaves_the_adaptive_method_sound():
    net, data = problem(5, 200, 3, "relu", trainable="a")
    X = data.X * np.where(np.arange(200) % 50, 1, 1e4)[:, None]
    rows = rf.Dataset(X, net.replace(a=-net.a)(X))
    run = rf.natural_gradient(net, rows, 2000, method="adaptive", damping=1e-3, seed=0)
    assert run.loss[-1] < 1e-6 * run.loss[0]


@pytest.mark.parametrize(
    "options", [{"method": "adaptive"}, {"batch": 16}, {"batch": 16, "method": "kfac"}]
)
def test_sampled_runs_learn_any_population_and_repeat(options):
    law = rf.GaussianTeacher(rf.Network.random(2, 3, "tanh", alpha=8.0, seed=1), loss="logistic")
    net = rf.Network.random(60, 3, "tanh", seed=0)
    with rf.threads(1):
        run = rf.natural_gradient(net, law, 3, seed=0, record=2, **options)
    assert run.loss[-1] < 0.6 * run.loss[0]
    assert (
        rf.natural_gradient(net, law, 3, seed=0, record=7, **options).final.theta == run.final.theta
    ).all()


def test_a_step_that_is_too_large_blows_up():
    for method in ("exact", "adaptive"):
        with pytest.raises(rf.DivergenceError, match="Try step=") as caught:
            rf.natural_gradient(*problem(trainable="a"), 3000, step=5.0, method=method, seed=0)
        assert np.isfinite(caught.value.run.final.theta).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": 0.1}, "need an end time"),
        ({"t": 1, "method": "adaptive", "batch": 2}, "batch must be at most 1"),
        ({"t": 1, "forgetting": 0.1}, "is for method='adaptive'"),
        ({"t": 1, "damping": -1}, "damping must be 0 or more"),
        ({"data": problem(loss="correlation")[1]}, "no Fisher matrix"),
        ({"data": rf.TwoGaussians(3, 0.5), "method": "kfac"}, r"\.sample\(n\)"),
    ],
)
def test_misuse_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        rf.natural_gradient(**dict(zip(("net", "data"), problem(), strict=True)) | options)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize(("std", "size"), [(1e-2, 1), (1e-4, 1), (1e-4, 100), (1, 100)])
def test_the_default_damping_holds_a_small_start(activation, std, size, rng):
    X = rng.normal(size=(200, 3))
    data = rf.Dataset(X, size * (np.tanh(X[:, 0]) + 0.5 * X[:, 1] * X[:, 2]))
    net = rf.Network.random(16, 3, activation, a_std=std, w_std=std, seed=0)
    run = rf.natural_gradient(net, data, 5)
    assert run.loss.max() < 1.1 * run.loss[0]
    assert run.loss[-1] < 0.7 * run.loss[0]
