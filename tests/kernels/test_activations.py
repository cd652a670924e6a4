import pickle

import mpmath
import numpy as np
import pytest
import rhoflow as rf
from reference import ACTIVATIONS, assert_close, problem
from scipy import special

EXACT = {
    "tanh": mpmath.tanh,
    "erf": lambda z: mpmath.erf(z / mpmath.sqrt(2)),
    "sigmoid": mpmath.sigmoid,
    "softplus": lambda z: mpmath.log1p(mpmath.exp(z)),
    "gelu": lambda z: z * mpmath.ncdf(z),
    "silu": lambda z: z * mpmath.sigmoid(z),
    "sin": mpmath.sin,
}
SIZES = np.r_[np.geomspace(1e-12, 0.1, 12), np.linspace(0.11, 9, 90), 13, 19.5, 21, 40, 80]


@pytest.mark.parametrize("derivative", [0, 1, 2])
@pytest.mark.parametrize("name", EXACT)
def test_smooth_activations_against_high_precision(name, derivative, dtype):
    z = np.r_[-SIZES, 0, SIZES].astype(dtype)
    with mpmath.workdps(40):
        exact = np.array([float(mpmath.diff(EXACT[name], float(x), derivative)) for x in z])
    found = rf.activation(name)(z, derivative)
    assert found.dtype == dtype
    # Values are good to 4 eps of themselves, but gelu's gate only of 1; slopes to 4 eps of 1.
    # tanh″ = −2t(1 − t²) takes four times the error of t, which is under 2 eps of 1.
    scale = np.maximum(np.abs(exact), 1) if derivative else np.abs(z if name == "gelu" else exact)
    assert (np.abs(found - exact) <= (4, 4, 8)[derivative] * np.finfo(dtype).eps * scale).all()


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_zero_and_huge_preactivations(name, dtype):
    z = np.array([-1e4, -750, -100, 0, 100, 750, 1e4])
    for derivative, exact in enumerate(ACTIVATIONS[name]):
        found = rf.activation(name)(z.astype(dtype), derivative)
        eps = np.finfo(dtype).eps
        np.testing.assert_allclose(found, exact(z), rtol=4 * eps, atol=4 * eps)
    assert np.isfinite(rf.activation(name)(z.astype(dtype), 2)).all()
    assert np.isnan(rf.activation(name)(np.array([np.nan], dtype))).all()


@pytest.mark.parametrize("count", [2, 3, 5, 8, 15, 16, 31, 33, 64, 127, 300])
def test_piecewise_linear_is_interp(count, rng, dtype):
    knots = np.cumsum(rng.integers(1, 9, count)) / 8 - count / 4
    values = rng.normal(size=count)
    z = np.r_[rng.uniform(knots[0] - 2, knots[-1] + 2, 2000), knots].astype(dtype)
    sigma = rf.PiecewiseLinear(knots, values)
    assert_close(sigma(z), np.interp(z, knots, values), dtype, ulps=8)
    slopes = np.r_[0, np.diff(values) / np.diff(knots), 0]
    assert_close(sigma(z, 1), slopes[np.searchsorted(knots, z)], dtype, ulps=2)
    assert not sigma(z, 2).any()


@pytest.mark.parametrize("coefficients", [[2.0], [0, 0, 1], [1, -2, 0.5, 0, 0.25, 3]])
def test_polynomial(coefficients, rng, dtype):
    z = rng.normal(size=50).astype(dtype)
    for derivative in range(3):
        exact = np.polynomial.Polynomial(coefficients).deriv(derivative)(z.astype(float))
        assert_close(rf.Polynomial(coefficients)(z, derivative), exact, dtype, ulps=8)


def test_hermite_polynomials_are_orthonormal():
    z, weights = np.polynomial.hermite_e.hermegauss(12)
    values = np.array([rf.Polynomial.hermite(k)(z) for k in range(8)])
    assert_close(values * weights @ values.T / weights.sum(), np.eye(8), ulps=1000)


FUNCTIONS = {
    "smooth": (np.arctan, lambda z: 1 / (1 + z * z), False),
    "oscillating": (lambda z: np.cos(3 * z), lambda z: -3 * np.sin(3 * z), False),
    "shifted": (
        lambda z: special.expit(z - 0.5),
        lambda z: ACTIVATIONS["sigmoid"][1](z - 0.5),
        False,
    ),
    "kinked": (lambda z: np.abs(z - 0.3), lambda z: np.sign(z - 0.3), True),
    "clipped": (lambda z: np.clip(z, -1, np.pi), lambda z: 1.0 * ((z > -1) & (z < np.pi)), True),
    "squared relu": (lambda z: np.maximum(z, 0) ** 2, lambda z: 2 * np.maximum(z, 0), False),
    "step": (lambda z: z > 0.7, np.zeros_like, False),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_python_function_is_fitted_to_the_stated_error(name, rng, dtype):
    function, slope, kinked = FUNCTIONS[name]
    sigma = rf.activation(function)
    value_error, slope_error = (1e-6, 1e-4) if dtype == np.float32 else (1e-12, 1e-9)
    for reach in (1, 8, 100):
        z = rng.uniform(-reach, reach, 5000).astype(dtype)
        exact = function(z.astype(float))
        size = np.abs(function(np.linspace(-1, 1, 999) * max(8, 4 * reach))).max()
        wobble = 2 * np.finfo(dtype).eps * np.abs(z * slope(z.astype(float)))
        assert (np.abs(sigma(z) - exact) <= value_error * size + wobble).all()
        assert np.abs(sigma(z, 1) - slope(z.astype(float))).max() <= slope_error * size
    assert sigma.kinked == kinked


def test_a_fit_widens_without_changing_its_values(rng):
    sigma, z = rf.activation(np.arctan), rng.normal(size=100)
    before = sigma(z)
    assert sigma([-1e6, 1e9]) == pytest.approx(np.arctan([-1e6, 1e9]), rel=1e-12)
    np.testing.assert_array_equal(sigma(z), before)
    assert_close(sigma(z, 2), -2 * z / (1 + z * z) ** 2, ulps=1e9)


@pytest.mark.parametrize("dynamic", ["online", "batch", "flow"])
def test_a_run_that_leaves_the_fit_widens_it(dynamic):
    net, data = problem(activation="softplus", w_std=0.1, b_std=0.1)
    data = rf.Dataset(data.X, 300 + data.y)

    def final(network):
        if dynamic == "flow":
            return rf.gradient_flow(network, data, 0.1, tol=1e-7, record=2).final
        batch = 1 if dynamic == "online" else 5
        return rf.sgd(network, data, 0.1, step=1e-4, batch=batch, seed=0, record=2).final

    exact, fitted = final(net), net.replace(activation=lambda z: np.logaddexp(0, z))
    assert np.abs(data.X @ exact.w.T + exact.b).max() > 8
    first = final(fitted)
    np.testing.assert_allclose(first.theta, exact.theta, atol=1e-6)
    np.testing.assert_array_equal(final(fitted).theta, first.theta)


def test_a_fitted_function_is_not_called_again():
    calls = []
    net, data = problem(activation=lambda z: calls.append(1) or np.tanh(z), w_std=0.1)
    calls.clear()
    rf.sgd(net, data, 0.5, step=0.01, seed=0)
    assert not calls


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (np.sqrt, ValueError, "nan at z = -"),
        (lambda z: max(z, 0), TypeError, "np.vectorize"),
        (np.sum, TypeError, "for each entry"),
        (lambda z: np.random.default_rng(0).normal(size=z.shape), ValueError, "noisier"),
        ("swish", ValueError, "'silu'"),
        (3, TypeError, "name or a function"),
    ],
)
def test_unusable_activations_are_refused(function, error, message):
    with pytest.raises(error, match=message):
        rf.activation(function)


def test_beyond_where_a_function_is_finite_there_is_an_error_and_no_wrong_value():
    with pytest.raises(ValueError, match="inf at z = 7"):
        rf.Network([1.0], [[1.0]], activation=np.exp)([[800.0]])


@pytest.mark.parametrize(
    "sigma", ["gelu", np.arctan, rf.Polynomial([0, 1, 2]), rf.PiecewiseLinear([0, 1], [2, 3])]
)
def test_networks_pickle_with_any_activation(sigma):
    net, data = problem(activation=sigma)
    before = rf.velocity(net, data)
    net, data = pickle.loads(pickle.dumps((net, data)))
    np.testing.assert_array_equal(rf.velocity(net, data), before)
    assert not net.theta.flags.writeable
    assert not data.X.flags.writeable


@pytest.mark.parametrize("power", [3, 4, 6])
def test_a_fitted_power_keeps_its_digits_near_zero(power, dtype):
    z = (np.geomspace(0.004, 8, 999) * np.resize([1, -1], 999)).astype(dtype)
    found = rf.activation(lambda z: z**power)(z)
    np.testing.assert_allclose(
        found, z.astype(float) ** power, rtol=1e-4 if dtype == np.float32 else 1e-10
    )


VANISHING = {
    "tanh": np.tanh,
    "square": np.square,
    "sine cubed": lambda z: np.sin(z) ** 3,
    "signed square": lambda z: z * np.abs(z),
    "leaky": lambda z: np.maximum(z, 0.1 * z),
    "mish": lambda z: z * np.tanh(np.logaddexp(0, z)),
}


@pytest.mark.parametrize("name", VANISHING)
def test_a_fitted_function_keeps_its_digits_at_the_smallest_starts(name, dtype):
    z = (np.geomspace(1e-11, 1, 999) * np.resize([1, -1], 999)).astype(dtype)
    found, exact = rf.activation(VANISHING[name])(z), VANISHING[name](z.astype(float))
    np.testing.assert_allclose(found, exact, rtol=1e-4 if dtype == np.float32 else 1e-10)


@pytest.mark.parametrize("centre", [-6.1, 0.37, 3.3, 4.05])
@pytest.mark.parametrize("shape", [lambda u: np.exp(-u * u), lambda u: np.maximum(1 - abs(u), 0)])
def test_a_narrow_spike_is_fitted(shape, centre):
    def spiked(z):
        return z + shape((z - centre) / 0.002)

    z = centre + np.linspace(-0.01, 0.01, 101)
    np.testing.assert_allclose(rf.activation(spiked)(z), spiked(z), rtol=0, atol=1e-10)
