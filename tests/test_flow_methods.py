"""Each integration method, the choice among them, and flows of any length."""

import numpy as np
import pytest
import reference
import rhoflow as rf
from reference import problem
from rhoflow.training import flow_routes as network_routes
from scipy.integrate import solve_ivp
from test_flow import exact_flow, prediction_error, rms

# The first solves in parameter space, and the second in sample space.
SHAPES = [(5, 40), (60, 7)]
KINDS = {
    "plain": ({}, {}),
    "softmax": ({"loss": "softmax", "outputs": 3}, {"weight_decay": 0.1, "rates": {"a": 3.0}}),
    "logistic": ({"loss": "logistic", "alpha": 3.0}, {"weight_decay": {"w": 0.2}}),
    "correlation": ({"loss": "correlation"}, {"weight_decay": 0.5}),
    "two outputs": ({"outputs": 2, "activation": "gelu", "trainable": "wb"}, {}),
    "frozen w": ({"loss": "logistic", "trainable": "a"}, {}),
    "sphere": ({}, {"sphere": True}),
    "birth and death": ({"outputs": 2}, {"birth_death": 2.0, "weight_decay": 0.1}),
    "radial": ({"activation": rf.Radial(1.3), "bias": False}, {}),
}


def order_of(net, data, method, tols, **options):
    exact = rf.gradient_flow(net, data, 4, tol=1e-12, method="explicit", record=2, **options)
    runs = [
        rf.gradient_flow(net, data, 4, tol=tol, method=method, record=2, **options) for tol in tols
    ]
    assert {run.stats["route"] for run in runs} == {method}
    assert all(run.stats[f"{method}_steps"] == run.stats["steps"] for run in runs)
    errors = [rms(run.final.theta - exact.final.theta) for run in runs]
    return -np.polyfit(np.log([run.stats["steps"] for run in runs]), np.log(errors), 1)[0]


@pytest.mark.parametrize("method", ["explicit", "stabilised", "implicit"])
def test_each_method_is_within_tol_of_scipy(method):
    net, data = problem()
    run = rf.gradient_flow(net, data, 10, tol=1e-6, method=method, record=21, keep=True)
    exact = exact_flow(net, data, run.times)
    assert max(map(prediction_error, run.states, [data] * 21, exact)) < 1e-6


def test_the_stabilised_method_is_of_second_order():
    assert order_of(*problem(), "stabilised", [1e-3, 1e-4, 1e-5]) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", KINDS)
def test_implicit_steps_are_of_fifth_order_so_their_jacobian_is_exact(kind, shape):
    model, options = KINDS[kind]
    net, data = problem(*shape, **model)
    net = net.replace(mass=np.linspace(0, 2, net.width) / net.width)
    assert order_of(net, data, "implicit", [1e-6, 1e-7, 1e-8, 1e-9], **options) > 4.5


def test_implicit_steps_without_room_to_keep_the_gradients(monkeypatch):
    monkeypatch.setattr(network_routes, "IMPLICIT_BYTES", 4e5)
    assert order_of(*problem(5, 3000), "implicit", [1e-6, 1e-7, 1e-8, 1e-9]) > 4.5


def test_implicit_steps_on_a_population_take_their_jacobian_from_differences():
    net = rf.Network.random(2, 2, "erf", seed=0)
    data = rf.GaussianTeacher(rf.Network([1.0], [[1.0, 0.5]], activation="erf"))
    assert order_of(net, data, "implicit", [1e-5, 1e-7], sphere=True, birth_death=1.0) > 4.5


def test_implicit_steps_give_the_same_bits_on_any_number_of_threads():
    for shape in [(6, 3000), (40, 300), (300, 60)]:
        net, data = problem(*shape)
        ends = []
        for count in (1, 3):
            with rf.threads(count):
                ends.append(rf.gradient_flow(net, data, 1, tol=1e-2, method="implicit").final.theta)
        np.testing.assert_array_equal(*ends)


def test_the_route_follows_the_stiffness():
    net, data = problem(8, 100)
    assert rf.gradient_flow(net, data, 1, tol=1e-7).stats["route"] == "explicit"
    assert rf.gradient_flow(net, data, 1e6, record=2).stats["route"] == "implicit"


def test_the_cost_grows_as_log_t_along_a_curved_valley():
    """Two of these units merge while their a grow apart, for ever."""
    net, data = problem(4, 200)
    work = [rf.gradient_flow(net, data, 10.0**k, record=2).stats["evaluations"] for k in (6, 9, 12)]
    assert work[2] - work[1] < 2 * (work[1] - work[0])
    assert work[2] < 3 * work[0]


def test_logits_are_within_tol_at_1e10():
    net, data = problem(30, 40, loss="logistic", seed=1)
    times = rf.log_times(1e10, 11, first=10)

    def field(_, flat):
        return reference.velocity(net, data, flat.reshape(net.theta.shape)).ravel()

    exact = solve_ivp(field, (0, 1e10), net.theta.ravel(), "LSODA", times, rtol=1e-10, atol=1e-11)
    run = rf.gradient_flow(net, data, 1e10, record=times, keep=True)
    thetas = exact.y.T.reshape(-1, *net.theta.shape)
    assert max(map(prediction_error, run.states, [data] * 11, thetas)) < 1e-4


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ({"width": 30, "rows": 10}, {}),
        ({"width": 6, "rows": 50}, {"weight_decay": 1e-3}),
        ({"loss": "softmax", "outputs": 3}, {"weight_decay": 1e-2}),
        ({"width": 6, "dtype": np.float32}, {"weight_decay": 1e-2, "sphere": True}),
    ],
)
def test_t_inf_is_the_point_of_rest(model, options):
    net, data = problem(**model)
    run = rf.gradient_flow(net, data, np.inf, **options)
    assert run.times.tolist() == [0, np.inf]
    drift = reference.drift(net, data, run.final.theta.astype(float), **options)
    assert np.abs(drift).max() < 200 * np.finfo(net.dtype).eps
    for t in (1e12, 1e300):
        late = rf.gradient_flow(net, data, t, record=2, **options)
        assert rms(late.predict(data.X) - run.predict(data.X)) < 1e-6
        assert late.stats["evaluations"] <= run.stats["evaluations"]


def test_the_point_of_rest_is_the_one_that_the_flow_reaches():
    """A diagonal linear unit keeps a² − w², which picks one of the points with aw = 1."""
    net = rf.Network([2.0], [[0.1]], activation="linear")
    a = rf.gradient_flow(net, rf.Dataset([[1.0]], [1.0]), np.inf, tol=1e-9).final.a[0]
    assert a**2 == pytest.approx((3.99 + np.sqrt(3.99**2 + 4)) / 2, rel=1e-8)


def test_a_plateau_is_not_taken_for_rest():
    """ẇ = 2w³ or so at first, which is far below rounding beside 1."""
    net = rf.Network([1e-8], [[1e-8]], activation=rf.Polynomial([0, 0, 0, 1]))
    assert rf.gradient_flow(net, rf.Dataset([[1.0]], [1.0]), np.inf).loss[-1] < 1e-25


def test_masses_and_populations_come_to_rest_too():
    net, data = problem(5, 30)
    end = rf.gradient_flow(net, data, np.inf, weight_decay=0.01, birth_death=1.0).final
    assert np.abs(rf.velocity(end, data) - 0.01 * end.theta).max() < 1e-13
    assert np.ptp(rf.first_variation(end, data)[end.mass > 1e-9]) < 1e-13

    teacher = rf.Network([1.0], [[1.0, 0.5]], activation="erf")
    start = rf.Network([0.5], [[0.1, 0.3]], activation="erf")
    end = rf.gradient_flow(start, rf.GaussianTeacher(teacher), np.inf).final
    np.testing.assert_allclose(end.theta, teacher.theta, atol=1e-12)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ({"width": 30, "loss": "logistic"}, "separates the data"),
        (
            {"width": 30, "loss": "softmax", "outputs": 3, "activation": "relu"},
            "separates the data",
        ),
        ({"width": 4, "rows": 200}, "weights still grow"),
        ({"loss": "correlation", "activation": "relu"}, "grows without bound"),
    ],
)
def test_a_flow_with_no_point_of_rest_says_why(model, reason):
    with pytest.raises(rf.DivergenceError, match=reason) as caught:
        rf.gradient_flow(*problem(**model), np.inf, record=[0, 1])
    assert caught.value.run.times[:2].tolist() == [0, 1]


def test_a_drift_that_rounding_hides_is_not_taken_for_rest():
    with pytest.raises(rf.ToleranceError, match="still drift"):
        rf.gradient_flow(*problem(30, loss="logistic"), 1e300, record=2)


def test_a_long_flow_resumes_bit_for_bit_and_on_to_its_rest(path):
    for activation in ("tanh", "relu"):
        net, data = problem(activation=activation)
        rf.gradient_flow(net, data, 3000, weight_decay=1e-3).save(path)
        assert rf.load(path).stats["implicit_steps"] > 0
        whole = rf.gradient_flow(net, data, np.inf, weight_decay=1e-3)
        np.testing.assert_array_equal(rf.load(path).resume(np.inf).final.theta, whole.final.theta)


def test_a_large_float32_flow_goes_over_to_float64_for_implicit_steps():
    net, data = problem(16, 2100, dtype=np.float32)
    assert (
        rf.gradient_flow(net, data, 1, record=2).origin.stepper["paths"][0]["y"].dtype == net.dtype
    )
    end = rf.gradient_flow(net, data, np.inf, weight_decay=1e-3).final
    assert end.dtype == np.float32
    assert np.abs(reference.drift(net, data, end.theta, weight_decay=1e-3)).max() < 1e-5


def test_the_kernel_flow_takes_implicit_steps_too():
    net, data = problem(30, 20, loss="softmax", outputs=3)
    late = rf.kernel_flow(net, data, 1e9, ridge=1e-7, record=[0, 1, 1e9])
    assert late.stats["route"] == "implicit"
    assert late.stats["evaluations"] < 10_000
    at_rest = rf.kernel_flow(net, data, np.inf, ridge=1e-7)
    assert rms(late.predict(data.X) - at_rest.predict(data.X)) < 1e-6


def test_random_features_take_the_closed_form_unless_told_otherwise():
    net, data = problem(200, 200, trainable="a")
    run = rf.gradient_flow(net, data, np.inf)
    features = np.tanh(data.X @ net.w.T + net.b) / 200
    change, _, rank, _ = np.linalg.lstsq(features, data.y - net(data.X))
    assert (run.stats["route"], run.stats["rank"]) == ("features", rank)
    assert rms(run.final.a - net.a - change) < 1e-4 * rms(change)
    closed, stepped = (rf.gradient_flow(net, data, 50, method=m) for m in ("features", "explicit"))
    assert stepped.stats["route"] == "explicit"
    assert rms(closed.predict(data.X) - stepped.predict(data.X)) < 1e-4


def test_features_that_float32_cannot_fit_say_so():
    with pytest.raises(rf.ToleranceError, match="rounding in float32"):
        rf.gradient_flow(*problem(200, 200, trainable="a", dtype=np.float32), np.inf)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ({}, {"method": "euler"}, "method must be one of"),
        ({}, {"method": "events"}, "crosses no kinks"),
        ({}, {"method": "features"}, "only a moves"),
        ({"activation": np.abs}, {"method": "events"}, "only those of relu"),
        ({"activation": np.abs}, {"t": np.inf}, "steps over kinks"),
        ({}, {"t": np.inf, "method": "explicit"}, "needs implicit steps"),
        ({}, {"t": np.inf, "schedule": lambda t: 1 / (1 + t)}, "finite t"),
        ({"width": 5000, "rows": 20_000}, {"t": np.inf}, "too large"),
    ],
)
def test_a_method_that_cannot_run_is_refused_by_name(model, options, message):
    with pytest.raises(ValueError, match=message):
        rf.gradient_flow(*problem(**model), **{"t": 1, **options})
