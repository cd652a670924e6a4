"""Every loss, with and without weights, against torch's derivatives of its formula."""

import pickle

import numpy as np
import pytest
import rhoflow as rf
import torch
from loss_cases import CASES, predictions, problem, python_loss, total, velocity
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp
from torch.autograd.functional import hessian, jacobian

KINKED = ["hinge", "absolute"]
SMOOTH = [name for name in CASES if name not in KINKED]
QUARTIC = rf.Loss(of_error=lambda e: e**4)
every_loss = pytest.mark.parametrize("name", CASES)
both_weightings = pytest.mark.parametrize("weighted", [False, True])


def fisher_of(name, net, data):
    theta = torch.tensor(net.theta)
    J = jacobian(lambda t: predictions(net, data, t), theta, vectorize=True)
    C = hessian(lambda f: total(name, data, f), predictions(net, data, theta), vectorize=True)
    J = J.reshape(-1, net.theta.size)
    return (J.T @ C.reshape(len(J), -1) @ J).numpy()


@every_loss
@both_weightings
def test_the_loss_and_its_derivatives_are_torchs(name, weighted):
    net, data = problem(name, weighted=weighted)
    theta, axes = torch.tensor(net.theta), np.eye(net.theta.size)

    def loss(theta):
        return total(name, data, predictions(net, data, theta))

    assert rf.loss(net, data) == pytest.approx(loss(theta).item(), abs=1e-11)
    assert_allclose(rf.velocity(net, data), velocity(name, net, data, net.theta), atol=1e-10)
    exact = hessian(loss, theta, vectorize=True).reshape(axes.shape)
    assert_allclose(rf.hessian(net, data) @ axes, exact, atol=1e-8)
    assert_allclose(rf.fisher(net, data) @ axes, fisher_of(name, net, data), atol=1e-8)


@every_loss
@pytest.mark.parametrize(
    ("batch", "dim", "dtype"), [(1, 3, "float64"), (1, 20, "float32"), (4, 3, "float32")]
)
def test_sgd_takes_the_steps_of_a_plain_loop(name, batch, dim, dtype):
    if name == "soft_min" and batch == 1:
        batch = 2  # it refuses single rows
    net, data = problem(name, weighted=True, samples=12, dim=dim, dtype=dtype)
    theta = net.theta.astype(float)
    for step in range(20):
        rows = np.arange(step * batch, (step + 1) * batch) % 12
        theta = theta + 0.05 * velocity(name, net, data, theta, rows)
    run = rf.sgd(net, data, 1.0, step=0.05, batch=batch, order="cyclic", record=2)
    assert_allclose(run.final.theta, theta, atol=1e-10 if dtype == "float64" else 1e-5)


@every_loss
@pytest.mark.parametrize("batch", [1, None])
def test_the_default_step_trains(name, batch):
    batch = 4 if name == "soft_min" and batch else batch
    net, data = problem(name, weighted=True, activation="relu", width=40, samples=6)
    run = rf.sgd(net, data, 60, batch=batch, seed=0, record=2)
    floor = 2.0 if name == "python" else 0.0
    assert run.loss[-1] - floor < (-1 if name == "soft_min" else 0.35 * (run.loss[0] - floor))


@pytest.mark.parametrize("name", SMOOTH)
def test_a_flow_keeps_its_tolerance(name):
    net, data = problem(name, weighted=True)

    def field(_, theta):
        return rf.velocity(net.replace(theta=theta.reshape(net.theta.shape)), data).ravel()

    end = solve_ivp(field, (0, 5), net.theta.ravel(), rtol=1e-10, atol=1e-10).y[:, -1]
    exact = net.replace(theta=end.reshape(net.theta.shape))
    run = rf.gradient_flow(net, data, 5, tol=1e-6, record=2)
    assert np.sqrt(np.mean((run.final(data.X) - exact(data.X)) ** 2)) < 1e-6


@pytest.mark.parametrize("name", ["square", "logistic", "exponential"])
def test_implicit_steps_follow_the_flow_under_weights(name):
    net, data = problem(name)
    data = rf.Dataset(data.X, data.y, loss=data.loss, weights=np.geomspace(0.01, 1, len(data)))
    implicit, explicit = (
        rf.gradient_flow(net, data, 20, tol=tol, method=method, record=2).final(data.X)
        for method, tol in (("implicit", 1e-6), ("explicit", 1e-9))
    )
    assert np.sqrt(np.mean((implicit - explicit) ** 2)) < 1e-6


@pytest.mark.parametrize(
    ("name", "activation", "step", "tol"),
    [
        ("hinge", "tanh", 2e-5, 1e-4),
        ("absolute", "relu", 2e-5, 1e-3),
        ("soft_min", "relu", 1e-3, 3e-3),
    ],
)
def test_a_flow_across_kinks_keeps_its_tolerance(name, activation, step, tol):
    net, data = problem(name, activation=activation)
    run = rf.gradient_flow(net, data, 6, tol=tol, record=2)
    euler = rf.sgd(net, data, 6, step=step, batch=None, record=2).final
    assert np.sqrt(np.mean((run.final(data.X) - euler(data.X)) ** 2)) < tol


@every_loss
def test_the_kernel_limit_follows_its_equation(name):
    net, data = problem(name, weighted=True)
    f, tol = net(data.X).reshape(len(data), -1), 1e-2 if name in KINKED else 1e-6
    H = rf.ntk(net, data.X).reshape(f.size, f.size)

    def field(_, flat):
        at = torch.tensor(flat.reshape(f.shape), requires_grad=True)
        total(name, data, at).backward()
        return -H @ at.grad.numpy().ravel()

    exact = f.ravel()
    if name in KINKED:
        for _ in range(1000):
            exact = exact + 3e-3 * field(0, exact)
    else:
        exact = solve_ivp(field, (0, 3), exact, rtol=1e-9, atol=1e-9).y[:, -1]
    run = rf.kernel_flow(net, data, 3, tol=tol, record=2)
    assert np.sqrt(np.mean((run.final(data.X).ravel() - exact) ** 2)) < tol


@pytest.mark.parametrize("name", ["square", "exponential", "huber", "log_cosh", "soft_min"])
def test_the_kernel_limit_rests_where_the_ridge_balances_the_residual(name):
    net, data = problem(name, weighted=True)
    rest = rf.kernel_flow(net, data, np.inf, ridge=0.05, tol=1e-8, record=2).final
    f = torch.tensor(rest(data.X).reshape(len(data), -1), requires_grad=True)
    total(name, data, f).backward()
    assert_allclose(0.05 * rest.coefficients, -f.grad.numpy(), atol=1e-7)


@every_loss
@both_weightings
@pytest.mark.parametrize("width", [2, 12])
def test_a_natural_step_solves_its_system_or_is_refused(name, weighted, width):
    net, data = problem(name, weighted=weighted, width=width)
    if not CASES[name].has_fisher:
        with pytest.raises(ValueError, match="no natural gradient"):
            rf.natural_step(net, data, damping=0.1)
        return
    S = fisher_of(name, net, data) * net.width / net.alpha**2
    exact = np.linalg.solve(S + 0.1 * np.eye(len(S)), velocity(name, net, data, net.theta).ravel())
    assert_allclose(rf.natural_step(net, data, damping=0.1).ravel(), exact, atol=1e-7)


@pytest.mark.parametrize("name", ["logistic", "exponential", "huber", "log_cosh", "squared_hinge"])
def test_every_kind_of_natural_gradient_trains(name):
    net, data = problem(name, weighted=True, samples=5, width=8)
    assert rf.natural_gradient(net, data).loss[-1] < 1e-6
    for options in ({"method": "adaptive"}, {"method": "kfac", "batch": 8}):
        run = rf.natural_gradient(net, data, 5, damping=0.1, seed=0, record=2, **options)
        assert run.loss[-1] < 0.4 * run.loss[0]


@pytest.mark.parametrize("name", ["hinge", "huber", "squared_hinge", "python"])
def test_a_population_is_sampled(name):
    teacher = rf.Network.random(2, 3, "tanh", alpha=3.0, seed=5)
    data = rf.GaussianTeacher(teacher, loss=CASES[name].loss)
    assert (np.abs(data.sample(9, seed=0).y) == 1).all() == CASES[name].signs
    net = rf.Network.random(20, 3, "tanh", seed=0)
    run = rf.sgd(net, data, 40, batch=8, seed=0, record=2)
    floor = 1.0 if name == "python" else 0.0
    assert run.loss[-1] - floor < 0.3 * (run.loss[0] - floor)


@pytest.mark.parametrize("name", ["hinge", "huber", "log_cosh", "soft_min", "python"])
def test_a_saved_run_resumes_bit_for_bit(name, tmp_path):
    net, data = problem(name, weighted=True)
    options = {"step": 0.05, "batch": 3, "seed": 0, "test": data}
    rf.sgd(net, data, 1, **options).save(tmp_path / "run.npz")
    again = {"data": data, "test": data} if name == "python" else {}
    resumed = rf.load(tmp_path / "run.npz").resume(2, **again)
    assert_array_equal(resumed.final.theta, rf.sgd(net, data, 2, **options).final.theta)


@pytest.mark.parametrize("name", ["hinge", "huber", "log_cosh"])
def test_a_pickle_keeps_the_loss(name):
    net, data = problem(name, weighted=True)
    copy = pickle.loads(pickle.dumps(data))
    assert copy.loss == data.loss == CASES[name].loss
    assert rf.loss(net, copy) == rf.loss(net, data)


def test_threads_do_not_change_the_bits():
    net, data = problem("log_cosh", weighted=True, samples=700, width=300)
    thetas = []
    for count in (1, 3):
        with rf.threads(count):
            thetas.append(rf.sgd(net, data, 0.1, step=0.02, batch=500, seed=0).final.theta)
    assert_array_equal(*thetas)


def constant(value):
    return rf.Network([value], [[1.0]], activation="linear")


@pytest.mark.parametrize("margin", [-1e6, 800.0, 1e12])
def test_the_soft_minimum_does_not_overflow(margin):
    data = rf.Dataset([[1.0], [2.0]], [1, 1], loss="soft_min")
    least = 1 if margin > 0 else 2
    assert rf.loss(constant(margin), data) == pytest.approx(-least * margin - np.log(2), rel=1e-15)
    assert_allclose(rf.velocity(constant(margin), data), [[least, least * margin]])


@pytest.mark.parametrize("error", [1e-9, 1e-3, 7.0, 1e5, 1e20])
def test_a_fitted_loss_holds_in_any_units(error):
    data = rf.Dataset([[1.0]], [error], loss=QUARTIC)
    assert rf.loss(constant(0.0), data) == pytest.approx(error**4, rel=1e-9, abs=0)
    assert rf.velocity(constant(0.0), data)[0, 0] == pytest.approx(4 * error**3, rel=1e-8, abs=0)


@pytest.mark.parametrize("flow", [rf.gradient_flow, rf.kernel_flow])
def test_a_flow_stops_on_a_fitted_kink(flow):
    pinball = rf.Loss(of_error=lambda e: np.maximum(0.9 * (e - 0.3), 0.1 * (0.3 - e)))
    net, data = constant(0.0).replace(trainable="a"), rf.Dataset([[1.0]], [1.2], loss=pinball)
    run = flow(net, data, 3, tol=1e-6, record=[0.5, 3], keep=True)
    assert_allclose([state(data.X)[0] for state in run.states], [0.45, 0.9], rtol=0, atol=1.2e-6)


def test_a_fit_that_ends_early_gives_no_number_beyond_its_end():
    loss = rf.Loss(of_margin=lambda m: np.exp(-m))
    data = rf.Dataset([[1.0]], [1], loss=loss)
    assert rf.loss(constant(1e6), data) == pytest.approx(0, abs=1e-12)
    assert np.isnan(rf.loss(constant(-600.0), data))
    with pytest.raises(rf.DivergenceError, match="fitted only for arguments from -512"):
        rf.sgd(constant(0.0), rf.Dataset([[1.0], [1.0]], [1, -1], loss=loss), 1e3, step=50, seed=0)


def test_no_error_exerts_no_force_under_the_absolute_loss():
    assert not rf.velocity(constant(2.0), rf.Dataset([[1.0]], [2.0], loss="absolute")).any()


def test_accuracy_is_scored_for_one_hot_rows_and_for_several_labels():
    net, data = problem("logistic", weighted=True)
    f, one_hot = net(data.X), np.eye(2)[(data.y[:, 0] > 0).astype(int)]

    def first_record(y, loss):
        return rf.sgd(net, rf.Dataset(data.X, y, loss=loss, weights=data.weights), 0, step=1)

    signs = np.average((np.sign(f) == data.y).mean(axis=1), weights=data.weights)
    assert first_record(data.y > 0, "logistic")["accuracy"][0] == pytest.approx(signs)
    classes = np.average(f.argmax(axis=1) == one_hot.argmax(axis=1), weights=data.weights)
    assert first_record(one_hot, "square")["accuracy"][0] == pytest.approx(classes)
    assert "accuracy" not in first_record(one_hot / 2, "square")


def under(loss, **options):
    return rf.Dataset([[1.0], [2.0]], [1, -1], loss=loss, **options)


NET = constant(1.0)
RELU = NET.replace(activation="relu")
WAVE = NET.replace(activation=rf.Unit(lambda X, W: X @ W.T, lambda X, W: X[:, None] + 0 * W, dim=1))
WHOLE = rf.Loss(value=lambda f, y: np.mean((y - f) ** 2) / 2, residual=lambda f, y: y - f)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: under("huber"), "loss must be one of .* a Huber or a Loss"),
        (lambda: rf.Huber(0), "delta"),
        (lambda: rf.Loss(value=abs), "but was given value"),
        (lambda: rf.Loss(of_error=3), "of_error must be a function"),
        (lambda: rf.Loss(of_margin=np.log), "of_margin log cannot be fitted"),
        (lambda: rf.Loss(of_error=np.sum), "of_error must give a real number for each entry"),
        (lambda: rf.Dataset([[1.0]], [[1, 2]], loss="hinge"), "±1, or 0 and 1, for the hinge"),
        (lambda: rf.TwoGaussians(2, 0.5, loss="soft_min"), "not over a population"),
        (lambda: rf.loss(NET, under(WHOLE, weights=[1, 2])), "a loss for each row"),
        (lambda: rf.loss(NET, under(rf.Loss(value=np.add, residual=np.dot))), "shape of f"),
        (lambda: rf.sgd(NET, under("soft_min"), 1, batch=1), "batch must be above 1"),
        (lambda: rf.optimality_gap(NET, under(CASES["cauchy"].loss)), "not known to be convex"),
        (lambda: rf.natural_step(NET, under(WHOLE), damping=1), "no loss for each row"),
        (lambda: rf.natural_gradient(NET, under(python_loss())), "needs an end time"),
        (
            lambda: rf.natural_gradient(NET, under(python_loss()), 1, method="adaptive"),
            "runs in the core",
        ),
        (lambda: rf.gradient_flow(RELU, under("soft_min"), 1, method="events"), "runs in Python"),
        (lambda: rf.gradient_flow(WAVE, under("hinge"), 1), "Unit cannot follow the hinge"),
        (lambda: rf.gradient_flow(NET, under(rf.Huber()), np.inf), "curvature of the Huber"),
        (lambda: rf.kernel_flow(NET, under(WHOLE), np.inf, ridge=1), "not known to be convex"),
        (lambda: rf.sgd(NET, under(rf.Huber(1)), 1, test=under(rf.Huber(2))), r"Huber\(2.0\) loss"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
