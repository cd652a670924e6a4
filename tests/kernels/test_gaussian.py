"""Exact quantities on populations, against quadrature, large samples and identities."""

import numpy as np
import pytest
import rhoflow as rf
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_close
from scipy import integrate, special, stats

STEP_UP = rf.PiecewiseLinear([0.5, 1.5], [-2.5, 7.5])
UNITS = {
    "relu": "relu",
    "leaky": "leaky_relu",
    "erf": "erf",
    "sin": "sin",
    "tanh": "tanh",
    "gelu": "gelu",
    "cubic": rf.Polynomial([0.5, -1, 0.3, 0.2]),
    "piecewise": STEP_UP,
    "python": rf.activation(np.arctan),
}
KINKS = {"relu": [0], "leaky": [0], "piecewise": [0.5, 1.5]}


def gauss_panels(breaks, count=40):
    """Nodes and weights for N(0, 1), with panels that end at the breaks along the last axis."""
    x, w = np.polynomial.legendre.leggauss(count)
    fixed = np.broadcast_to(np.linspace(-9, 9, 7), (*breaks.shape[:-1], 7))
    edges = np.sort(np.concatenate([fixed, np.clip(breaks, -9, 9)], axis=-1))
    half = np.diff(edges)[..., None] / 2
    g = (edges[..., :-1, None] + half * (1 + x)).reshape(*breaks.shape[:-1], -1)
    return g, (half * w).reshape(g.shape) * stats.norm.pdf(g)


def pair_by_quadrature(sigma, w, b, other_w, other_b, features=(-4, -1, 0, 0.5, 1.5, 4)):
    s = np.linalg.norm(w)
    along = other_w @ w / s
    across = max(np.linalg.norm(other_w - along * w / s), 1e-300)
    breaks = np.r_[(np.array(features) - b) / s, (np.array(features) - other_b) / (along or 1)]
    g, weights = gauss_panels(breaks)
    means = other_b + along * g
    with np.errstate(over="ignore"):
        inner, inner_weights = gauss_panels((np.array(features) - means[:, None]) / across)
    given_g = (sigma(means[:, None] + across * inner) * inner_weights).sum(axis=1)
    return (sigma(b + s * g) * given_g) @ weights


def quadrature_matrix(net):
    b = np.zeros(net.width) if net.b is None else net.b
    units = list(zip(net.w, b, strict=True))
    pairs = [[pair_by_quadrature(net.activation, *i, *j) for j in units] for i in units]
    return np.outer(net.a, net.a) * pairs


def isotropic(dim):
    return rf.GaussianTeacher(rf.Network.random(2, dim, "tanh", seed=9))


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("name", UNITS)
def test_interaction_against_quadrature(name, bias):
    net = rf.Network.random(4, 3, UNITS[name], bias=bias, seed=1)
    closed = name in ("relu", "leaky") and not bias
    found, exact = rf.interaction(net, isotropic(3)), quadrature_matrix(net)
    apart = ~np.eye(4, dtype=bool)
    assert np.abs(found - exact)[apart].max() <= 1e-9 * exact.max()
    assert (
        np.abs(found - exact).max()
        <= (2e-5 if name in KINKS and not closed else 1e-9) * exact.max()
    )


@pytest.mark.parametrize("norm", [0.01, 0.3, 3, 30])
@pytest.mark.parametrize("sigma", ["tanh", lambda z: np.abs(z - 0.5)], ids=["tanh", "kinked"])
def test_the_stated_error_holds_saturated_or_kinked(sigma, norm):
    angles = np.array([0, 1e-9, 0.02, 0.3, 2, np.pi])
    net = rf.Network(np.ones(6), norm * np.c_[np.cos(angles), np.sin(angles)], activation=sigma)
    exact = quadrature_matrix(net)
    assert np.abs(rf.interaction(net, isotropic(2)) - exact).max() <= 2e-5 * exact.max()


def test_relu_is_exact_at_small_angles_and_at_zero():
    w = np.array([[1, 1, 1], [-1, -1, -1], [1, 0, 0], [1, 1e-9, 0], [0, 0, 0.0]])
    net = rf.Network(np.ones(5), w)
    U = rf.interaction(net, isotropic(3))
    assert_close(np.array([U[0, 0], U[0, 1], U[2, 3]]), np.array([1.5, 0, 0.5]), ulps=4)
    assert not U[4].any()
    teacher = rf.GaussianTeacher(rf.Network([1.0], w[[2]]))
    assert not rf.velocity(net, teacher)[4].any()
    close = rf.velocity(rf.Network([1.0], w[[3]]), teacher)  # v_w = (w* − w)/2, to first order
    np.testing.assert_allclose(close, [[0, 0, -0.5e-9, 0]], rtol=1e-6, atol=1e-16)


def test_nearly_equal_particles_keep_u_positive(rng):
    w = rng.normal(size=(100, 5))
    net = rf.Network(np.ones(200), np.vstack([w, w + 1e-9 * rng.normal(size=w.shape)]))
    U = rf.interaction(net, isotropic(5))
    assert_close(rf.interaction(net, isotropic(5), net.replace()), U, ulps=8)
    least, *_, largest = np.linalg.eigvalsh(U)
    assert least >= -200 * np.finfo(float).eps * largest


COV = np.array([[2, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 0.4]])
POPULATIONS = {
    "relu teacher": rf.GaussianTeacher(rf.Network.random(3, 3, seed=2), noise=0.3, cov=COV),
    "erf teacher": rf.GaussianTeacher(rf.Network.random(3, 3, "erf", seed=2), cov=[2, 1, 0]),
    "sin teacher": rf.GaussianTeacher(rf.Network.random(3, 3, "sin", bias=True, alpha=2, seed=2)),
    "two gaussians": rf.TwoGaussians(3, 0.4, informative=2),
    "correlation": rf.TwoGaussians(3, 0.4, loss="correlation"),
    "polynomial link": rf.MultiIndex(3, lambda z: z[:, 0] + z[:, 0] * z[:, 1] ** 2, 2, noise=0.2),
    "kinked link": rf.MultiIndex(3, lambda z: np.abs(z[:, 0] - 0.3), 1),
    "smooth link": rf.MultiIndex(3, lambda z: np.tanh(z[:, 0]) * np.cos(z[:, 1]), 2),
    "hypercube": rf.MultiIndex(3, lambda z: z.prod(axis=1), 2, inputs="hypercube", noise=0.5),
}
BUMPS = rf.Network.random(3, 3, rf.Radial(0.7), seed=2, alpha=3)


def assert_matches_a_large_sample(net, population):
    pieces = [population.sample(20_000, seed=seed) for seed in range(20)]
    for quantity in (rf.loss, rf.velocity, rf.potential, rf.first_variation, rf.interaction):
        estimates = np.array([quantity(net, piece) for piece in pieces])
        error = np.abs(quantity(net, population) - estimates.mean(axis=0))
        assert (error <= 6 * estimates.std(axis=0, ddof=1) / np.sqrt(20) + 1e-5).all(), quantity


@pytest.mark.parametrize(
    ("name", "bias"),
    [("relu", False), ("relu", True), ("erf", False), ("sin", True), ("gelu", True)],
)
@pytest.mark.parametrize("population", POPULATIONS)
def test_against_large_samples(population, name, bias):
    net = rf.Network.random(5, 3, UNITS[name], bias=bias, alpha=1.5, seed=0)
    assert_matches_a_large_sample(
        net.replace(mass=[0.1, 0.2, 0, 0.3, 0.4]), POPULATIONS[population]
    )


@pytest.mark.parametrize(
    "population", [rf.GaussianTeacher(BUMPS, cov=COV), POPULATIONS["two gaussians"]], ids=repr
)
def test_radial_units_against_large_samples(population):
    assert_matches_a_large_sample(rf.Network.random(5, 3, rf.Radial(1.3), seed=0), population)


@pytest.mark.parametrize("name", ["leaky", "sin", "tanh"])
def test_several_outputs(name):
    teacher, net = (rf.Network.random(n, 3, UNITS[name], outputs=2, seed=n) for n in (3, 4))
    assert_matches_a_large_sample(net, rf.GaussianTeacher(teacher, noise=0.5))


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("name", UNITS)
@pytest.mark.parametrize("population", ["relu teacher", "two gaussians", "polynomial link"])
def test_velocity_is_the_scaled_gradient_of_the_loss(population, name, bias, rng):
    net = rf.Network.random(37, 3, UNITS[name], bias=bias, alpha=2.0, seed=0)
    data = POPULATIONS[population]
    direction = rng.normal(size=net.theta.shape)
    above, below = (
        rf.loss(net.replace(theta=net.theta + h * direction), data) for h in (1e-6, -1e-6)
    )
    v = rf.velocity(net, data)
    assert (above - below) / 2e-6 == pytest.approx(
        -4 / 37 * (v * direction).sum(), rel=1e-6, abs=1e-7
    )
    single = rf.velocity(net.replace(theta=net.theta.astype(np.float32)), data)
    assert single.dtype == np.float32
    assert_close(single, v, np.float32)


@given(
    st.sampled_from(list(UNITS)),
    st.sampled_from(list(POPULATIONS)),
    st.booleans(),
    st.integers(1, 40),
    st.integers(0, 999),
)
def test_u_is_positive_and_the_loss_is_a_quadratic_in_rho(name, population, bias, width, seed):
    data = POPULATIONS[population]
    net = rf.Network.random(width, 3, UNITS[name], bias=bias, alpha=0.7, w_std=0.3, seed=seed)
    net = net.replace(mass=np.random.default_rng(seed).dirichlet(np.ones(width)))
    U, V, m = rf.interaction(net, data), rf.potential(net, data), net.mass
    assert np.array_equal(U, U.T)
    assert np.linalg.eigvalsh(U)[0] >= -1e-12 * U.max()

    feedback = data.loss == "square"
    empty = rf.loss(net.replace(a=0 * net.a), data)
    assert rf.loss(net, data) == pytest.approx(
        empty + 0.7 * m @ V + feedback * 0.49 / 2 * m @ U @ m, abs=1e-9
    )
    np.testing.assert_allclose(rf.first_variation(net, data), V + feedback * 0.7 * U @ m, atol=1e-9)


def test_first_variation_at_other_particles():
    net, at = (rf.Network.random(n, 3, "tanh", bias=True, alpha=2, seed=n) for n in (9, 5))
    for data in (POPULATIONS["relu teacher"], POPULATIONS["relu teacher"].sample(50, seed=0)):
        expected = rf.potential(at, data) + 2 * rf.interaction(at, data, net) @ net.mass
        np.testing.assert_allclose(rf.first_variation(net, data, at), expected, atol=1e-9)


def test_a_student_equal_to_its_teacher_is_at_rest():
    for sigma in UNITS.values():
        net = rf.Network.random(5, 3, sigma, bias=True, seed=0)
        data = rf.GaussianTeacher(net, cov=COV)
        assert rf.loss(net, data) < 1e-13
        assert np.abs(rf.velocity(net, data)).max() < 1e-13


@pytest.mark.parametrize(("students", "plateau"), [(2, 0.0116108), (3, 0.0202966)])
def test_the_committee_machines_plateau(students, plateau):
    options = {"activation": "erf", "alpha": students, "trainable": ["w"]}
    data = rf.GaussianTeacher(rf.Network(np.ones(students), np.eye(students, 100), **options))
    w = 1e-3 * rf.Network.random(students, 100, seed=0).w
    run = rf.gradient_flow(rf.Network(np.ones(students), w, **options), data, 100, tol=1e-6)
    assert run.loss[-1] == pytest.approx(plateau, rel=2e-3)


def test_hermite_coefficients():
    relu = np.array([1, np.sqrt(np.pi / 2), 1 / np.sqrt(2), 0, -1 / np.sqrt(24)]) / np.sqrt(
        2 * np.pi
    )
    assert_close(rf.hermite_coefficients("relu", 4, scale=3), 3 * relu)
    assert_close(rf.hermite_coefficients(rf.Polynomial.hermite(5), 7), np.eye(8)[5], ulps=1000)
    for k, found in enumerate(rf.hermite_coefficients(np.arctan, 5, scale=2)):
        exact = integrate.quad(
            lambda g, k=k: np.arctan(2 * g) * special.eval_hermitenorm(k, g) * stats.norm.pdf(g),
            -12,
            12,
        )[0]
        assert found == pytest.approx(exact / np.sqrt(special.factorial(k)), abs=1e-10)


@pytest.mark.parametrize("name", ["relu", "gelu"])
def test_the_same_bits_on_any_number_of_threads(name):
    net = rf.Network.random(700, 3, name, seed=0)
    results = []
    for count in (1, 2, 3):
        with rf.threads(count):
            data = POPULATIONS["relu teacher"]
            results.append(
                (
                    rf.velocity(net, data),
                    rf.sgd(net, data, 1, step=1e-3, seed=0, record=2).final.theta,
                )
            )
    assert all(np.array_equal(other, results[0]) for other in results[1:])


@pytest.mark.parametrize("norm", [1.0, 9.0, 40.0])
def test_sin_against_other_targets(norm):
    net = rf.Network([1.0], [[norm, 0, 0]], [0.4], activation="sin")
    linear = rf.MultiIndex(3, lambda z: z[:, 0], 1)
    exact = -norm * np.cos(0.4) * np.exp(-(norm**2) / 2)
    assert rf.potential(net, linear) == pytest.approx(exact, abs=1e-11)


@pytest.mark.parametrize("threshold", [0.5, 1, 2])
def test_a_step_for_a_link(threshold):
    data = rf.MultiIndex(2, lambda z: z[:, 0] > threshold, 1)
    found = rf.potential(rf.Network([1.0], [[1.0, 1]], activation="linear"), data)
    assert found == pytest.approx(-stats.norm.pdf(threshold), abs=2e-5)
