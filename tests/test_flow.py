from functools import partial

import numpy as np
import pytest
import reference
import rhoflow as rf
from hypothesis import given
from hypothesis import strategies as st
from reference import problem
from scipy.integrate import solve_ivp
from scipy.linalg import expm


def exact_flow(net, data, times, schedule=lambda t: 1, rates=1.0, **forces):
    def field(t, flat):
        v = reference.drift(net, data, flat.reshape(net.theta.shape), **forces)
        return (schedule(t) * reference.per_column(net, rates, 1) * v).ravel()

    start = net.theta.ravel().astype(float)
    path = solve_ivp(field, (0, times[-1]), start, "DOP853", times, rtol=1e-11, atol=1e-12).y
    return path.T.reshape(-1, *net.theta.shape)


def rms(values):
    return np.sqrt(np.mean(np.square(values, dtype=float)))


def prediction_error(net, data, theta):
    return rms(reference.predict(net, data.X) - reference.predict(net, data.X, theta))


OPTIONS = [
    {},
    {"weight_decay": 0.3, "rates": {"a": 5.0}},
    {"sphere": True, "weight_decay": {"a": 0.1}},
    {"schedule": lambda t: (t + 0.01) ** -0.25},
    {"schedule": lambda t: 2.0 if t < 1.234 else 0.0 if t < 3 else 0.5},
]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize(("loss", "outputs"), [("square", None), ("softmax", 3)])
def test_predictions_are_within_tol_at_every_record(loss, outputs, options, dtype):
    net, data = problem(20, loss=loss, outputs=outputs, dtype=dtype)
    exact = exact_flow(net, data, np.linspace(0, 10, 21), **options)
    for tol in (1e-2, 1e-4, 1e-7) if dtype == np.float64 else (1e-2, 1e-4):
        run = rf.gradient_flow(net, data, 10, tol=tol, record=21, keep=True, **options)
        assert max(map(prediction_error, run.states, [data] * 21, exact)) < tol


@pytest.mark.parametrize("alpha", [1e-2, 1e2, 1e4])
def test_tol_applies_to_predictions_at_any_alpha(alpha):
    net, data = problem(20, alpha=alpha, centered=True)
    end = rf.gradient_flow(net, data, 2, tol=1e-4).final
    assert prediction_error(end, data, exact_flow(net, data, [2])[0]) < 1e-4


def test_explicit_steps_are_of_fifth_order():
    net, data = problem()
    exact = exact_flow(net, data, [5])[0]
    runs = [rf.gradient_flow(net, data, 5, tol=tol) for tol in (1e-6, 1e-7, 1e-8, 1e-9)]
    steps = [run.stats["explicit_steps"] for run in runs]
    errors = [rms(run.final.theta - exact) for run in runs]
    assert 4.8 < -np.polyfit(np.log(steps), np.log(errors), 1)[0] < 6


def test_stabilised_steps_cost_the_root_of_the_stiffness():
    """Two modes, with the rates 10⁶ and 1: Euler's method would take 10⁶ steps."""
    net = rf.Network([1.0, 1.0], np.eye(2), activation="linear", trainable="a")
    data = rf.Dataset(np.diag([2e3, 2.0]), [0.0, 0.0])
    flow = partial(rf.gradient_flow, net, data, 2, method="stabilised", record=2)
    runs = [flow(tol=tol) for tol in (1e-2, 1e-3, 1e-4)]
    errors = [abs(run.final.a[1] - np.exp(-2)) for run in runs]
    work = [run.stats["evaluations"] for run in runs]
    # A step of length h has √h stages, so the work goes as 1/√h and the error as its fourth power.
    assert np.polyfit(np.log(work), np.log(errors), 1)[0] == pytest.approx(-4, abs=0.3)
    assert work[0] < 1e6 / 25


@given(st.integers(1, 30), st.integers(1, 30), st.integers(0, 2**32))
def test_descent_tends_to_the_flow_at_first_order(width, rows, seed):
    net, data = problem(width, rows, seed=seed)
    limit = rf.gradient_flow(net, data, 1, tol=1e-8, record=2).final.theta
    coarse, fine = (
        rms(rf.sgd(net, data, 1, step=step, batch=None, record=2).final.theta - limit)
        for step in (2e-3, 1e-3)
    )
    assert coarse / fine == pytest.approx(2, abs=0.05)


def test_sgd_tends_to_the_flow_as_the_root_of_the_step():
    net, data = problem(20)
    limit, steps = rf.gradient_flow(net, data, 1, tol=1e-7).final.theta, [1e-2, 1e-3, 1e-4, 1e-5]
    errors = [
        rms([rf.sgd(net, data, 1, step=h, seed=s, record=2).final.theta - limit for s in range(20)])
        for h in steps
    ]
    assert np.polyfit(np.log(steps), np.log(errors), 1)[0] == pytest.approx(0.5, abs=0.05)


@given(
    st.sampled_from(["tanh", "gelu", "sin", "relu"]),
    st.sampled_from(["square", "logistic"]),
    st.integers(1, 40),
    st.integers(1, 40),
    st.integers(0, 2**32),
)
def test_the_loss_never_rises_beyond_tol(activation, loss, width, rows, seed):
    net, data = problem(width, rows, 2, activation, loss=loss, seed=seed)
    losses = rf.gradient_flow(net, data, 20, tol=1e-4).loss
    assert np.diff(losses).max() <= 1e-4 * max(1, losses[0])


def test_duplicates_have_the_same_flow():
    net, data = problem()
    twins, twice = net.replace(theta=net.theta.repeat(2, 0)), np.tile(np.arange(len(data)), 2)
    once = rf.gradient_flow(net, data, 5, tol=1e-7).final
    again = rf.gradient_flow(twins, rf.Dataset(data.X[twice], data.y[twice]), 5, tol=1e-7).final
    np.testing.assert_allclose(again.theta, once.theta.repeat(2, 0), atol=1e-6)


def test_a_stiff_linear_flow_is_its_matrix_exponential():
    net, data = problem(30, 12, activation="relu", trainable=["a"], bias=False)
    data = rf.Dataset(data.X * [1000, 1, 1], data.y)
    features = np.maximum(data.X @ net.w.T, 0)
    kernel = features @ features.T / (30 * 12)
    exact = data.y + expm(-50 * kernel) @ (net(data.X) - data.y)
    run = rf.gradient_flow(net, data, 50, method="implicit")
    assert rms(run.predict(data.X) - exact) < 1e-4 * rms(data.y)
    assert run.stats["evaluations"] < 50 * np.linalg.eigvalsh(kernel)[-1] / 2 / 100  # 1% of Euler's
    np.testing.assert_array_equal(run.final.w, net.w)


def test_long_times_take_few_evaluations(penguins):
    net = rf.Network.random(64, 2, "tanh", outputs=3, bias=True, centered=True, seed=0)
    run = rf.gradient_flow(net, penguins[0], 3000, tol=1e-3, record=2)
    assert prediction_error(run.final, penguins[0], exact_flow(net, penguins[0], [3000])[0]) < 1e-3
    assert run.stats["evaluations"] < 3000  # of both paths


@pytest.mark.parametrize(("case", "t"), [("penguins", 5), ("penguins", 100), ("few rows", 30)])
def test_relu_is_far_more_accurate_than_euler_at_the_same_cost(case, t, penguins):
    net, data = problem(32, 30, activation="relu")
    if case == "penguins":
        net, data = rf.Network.random(64, 2, outputs=3, bias=True, seed=0), penguins[0]

    def euler(steps):
        return rf.sgd(net, data, t, step=t / steps, batch=None, record=2).predict(data.X)

    exact = euler(400_000)
    run = rf.gradient_flow(net, data, t, tol=1e-3)
    error = rms(run.predict(data.X) - exact)
    assert error <= 1e-3
    assert error < rms(euler(run.stats["evaluations"]) - exact) / 3


def test_w_stays_on_its_sphere(dtype):
    net, data = problem(dtype=dtype)
    net = net.replace(w=net.w * np.arange(7, dtype=dtype)[:, None])
    for run in (
        rf.gradient_flow(net, data, 9, sphere=True, keep=True),
        rf.sgd(net, data, 9, step=0.05, sphere=True, temperature=0.1, seed=0, keep=True),
    ):
        radii = np.linalg.norm([state.w for state in run.states], axis=2)
        np.testing.assert_allclose(radii - radii[0], 0, atol=40 * np.finfo(dtype).eps)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_flows_that_stand_still_or_die_away(activation, dtype):
    net, data = problem(activation=activation, dtype=dtype)
    for still in (net.replace(trainable=[]), net.replace(theta=0 * net.theta)):
        np.testing.assert_array_equal(rf.gradient_flow(still, data, 1e9).final.theta, still.theta)
    run = rf.gradient_flow(net, rf.Dataset(data.X, 0 * data.y), 1e5, weight_decay=1)
    assert np.abs(run.final.theta).max() < 1e-5


def test_a_flow_that_blows_up_in_finite_time():
    net = rf.Network([1.0], [[1.0]], activation=rf.Polynomial([0, 0, 0, 1]), trainable=["w"])
    with pytest.raises(rf.DivergenceError) as caught:  # ẇ = 3w², so w = 1/(1 − 3t)
        rf.gradient_flow(net, rf.Dataset([[1.0]], [1.0], loss="correlation"), 1)
    assert caught.value.run.times[-1] == pytest.approx(1 / 3, abs=1e-3)
    assert np.isfinite(caught.value.run.loss).all()


@pytest.mark.parametrize(("alpha", "tol"), [(1e2, 1e-5), (1e3, 1e-4), (1e4, 1e-3)])
def test_float32_at_large_alpha_is_right_or_refused(alpha, tol):
    net, data = problem(16, 40, alpha=alpha, centered=True, dtype=np.float32)
    double = net.replace(theta=net.theta.astype(float))
    exact = rf.gradient_flow(double, data, 50, tol=1e-6).predict(data.X)
    assert rms(rf.gradient_flow(net, data, 50, tol=tol).predict(data.X) - exact) < tol
    with pytest.raises(ValueError, match="use float64"):
        rf.gradient_flow(net, data, 50, tol=tol / 10)


@pytest.mark.parametrize("sampled", [False, True])
def test_relu_particles_at_zero_cost_nothing(sampled):
    data = rf.GaussianTeacher(rf.Network([1.0, -1], np.eye(2, 3), activation="erf"))
    data = data.sample(40, seed=0) if sampled else data
    for w in (np.zeros((2, 3)), np.diag([1.0, 0, 0])[:2]):
        run = rf.gradient_flow(rf.Network([1.0, -0.5], w), data, 5, tol=1e-3)
        assert not run.final.w[1].any()
        assert run.stats["evaluations"] < 1000


def few_samples(dtype=float, **options):
    """Centred, with a repeat and a zero, so that the rows are dependent in three ways."""
    X = np.random.default_rng(0).normal(size=(12, 300))
    X -= X.mean(axis=0)
    X = np.vstack([X[:1], X, 0 * X[:1]])
    net = rf.Network.random(240, 300, "tanh", outputs=2, bias=True, seed=0, dtype=dtype, **options)
    return net, rf.Dataset(X, np.cos(np.arange(28.0)).reshape(14, 2))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rates": {"w": 0.1}, "weight_decay": {"a": 0.3}},
        {"weight_decay": 0.3},
        {"sphere": True},
    ],
)
def test_few_samples_in_many_dimensions(options):
    net, data = few_samples()
    run = rf.gradient_flow(net, data, 0.3, tol=1e-7, record=2, **options)
    exact = exact_flow(net, data, [0.3], **options)[0]
    np.testing.assert_allclose(run.final.theta, exact, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_flow_in_the_samples_span_resumes_with_its_masses(dtype, tmp_path):
    net, data = few_samples(dtype)
    flow = partial(rf.gradient_flow, net, data, birth_death=1.0, record=2)
    flow(0.5).save(tmp_path / "run.npz")
    saved, whole = rf.load(tmp_path / "run.npz"), flow(1.0).final
    assert saved.origin.stepper["paths"][0]["y"].size == 240 * (2 + 14 + 1) + 240
    resumed = saved.resume(1.0).final
    np.testing.assert_array_equal(resumed.theta, whole.theta, strict=True)
    np.testing.assert_array_equal(resumed.mass, whole.mass)
    plain = flow(1.0, weight_decay=1e-30).final  # with any decay, w leaves the span
    np.testing.assert_allclose(whole.mass, plain.mass, rtol=1e-3)
    assert whole.dtype == dtype
    assert np.ptp(whole.mass) > 0.1 / 240


def test_the_samples_span_carries_a_large_alpha():
    net, data = few_samples(centered=True, alpha=1e4)
    Z = np.random.default_rng(1).normal(size=(20, 300))
    limit = rf.kernel_flow(net, data, 3.0).predict(Z)
    assert rms(rf.gradient_flow(net, data, 3.0, tol=1e-5).predict(Z) - limit) < 1e-5


def test_the_tolerance_holds_between_long_steps():
    """On separable data the flow slows down for ever, and most records are interpolated."""
    X = 3 * np.random.default_rng(0).normal(size=(3, 5))
    data = rf.Dataset(X, [1, -1, 1], loss="logistic")
    net = rf.Network.random(4, 5, "erf", bias=True, alpha=0.1, seed=116)
    run = rf.gradient_flow(net, data, 200, keep=True)
    exact = exact_flow(net, data, run.times)
    assert max(map(prediction_error, run.states, [data] * len(exact), exact)) < 1e-4
