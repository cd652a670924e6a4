import itertools

import mpmath
import numpy as np
import pytest
import reference
import rhoflow as rf
from reference import ACTIVATIONS, assert_close

STEPS = rf.PiecewiseLinear([0.5, 1.5], [-2.5, 7.5])
OWN = {
    STEPS: (lambda z: np.clip(10 * z - 7.5, -2.5, 7.5), lambda z: 10.0 * (abs(z - 1) < 0.5)),
    rf.Polynomial([1, 0, 2, -1]): (lambda z: 1 + 2 * z**2 - z**3, lambda z: 4 * z - 3 * z**2),
    rf.activation(np.arctan): (np.arctan, lambda z: 1 / (1 + z * z)),
    rf.activation(lambda z: np.abs(z - 0.5)): (lambda z: abs(z - 0.5), lambda z: np.sign(z - 0.5)),
}
CUTS = np.array([0, 0.5, 1.5, *(sign * 2.0**k for sign in (1, -1) for k in range(-2, 9))])


def rule(cuts):
    """For a standard normal, on rows of panels that end at these cuts."""
    grid = np.broadcast_to(np.arange(-10, 10.1, 2), (len(cuts), 11))
    edges = np.sort(np.clip(np.hstack([cuts, grid]), -10, 10))
    nodes, weights = np.polynomial.legendre.leggauss(14)
    half = np.diff(edges)[..., None] / 2
    g = (edges[:, :-1, None] + half * (1 + nodes)).reshape(len(cuts), -1)
    return g, (half * weights).reshape(g.shape) * reference.gaussian(g)


def pair_means(functions, s, t, angle):
    """E[f(u) f(v)] for each function, by brute force."""
    along, across = t * np.cos(angle), max(t * abs(np.sin(angle)), 1e-300)
    blurred = (CUTS[:3, None] + across * np.arange(-8, 9, 2)).ravel()
    (g,), (weights,) = rule(np.r_[CUTS / s, CUTS / along, blurred / along][None])
    other, inner = rule((CUTS - along * g[:, None]) / across)
    v = along * g[:, None] + across * other
    return [(weights * f(s * g) * (inner * f(v)).sum(1)).sum() for f in functions]


@pytest.mark.parametrize("activation", [*ACTIVATIONS, *OWN], ids=repr)
def test_kernels_match_quadrature_from_small_to_saturating_inputs(activation):
    functions = OWN.get(activation) or ACTIVATIONS[activation]
    top = 3 if activation == "sin" else 30  # where the reference can follow it
    polar = [(top, 0), (top, 1e-3), (0.7 * top, 0.25), (1, 3.1), (0.01, 1.9)]
    X = np.array([[r * np.cos(angle), r * np.sin(angle)] for r, angle in polar])
    model = rf.InfiniteNetwork(2, activation, w_std=1.0, a_std=2.0)
    values, slopes = np.zeros((2, 5, 5))
    for i, j in itertools.combinations_with_replacement(range(5), 2):
        means = pair_means(functions, polar[i][0], polar[j][0], polar[i][1] - polar[j][1])
        values[i, j], slopes[i, j] = values[j, i], slopes[j, i] = means

    fitted = repr(activation) in ("arctan", "<lambda>")
    for kernel, expected in ((rf.nngp, 4 * values), (rf.ntk, values + 4 * slopes * (X @ X.T))):
        scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal())) + 1e-30
        assert (abs(kernel(model, X) - expected) / scale).max() < (1e-9 if fitted else 1e-11)
        single = kernel(model, X.astype(np.float32))
        assert single.dtype == np.float32
        assert (abs(single - expected) / scale).max() < 1e-5


@pytest.mark.parametrize("activation", ["relu", "gelu", "tanh", STEPS], ids=repr)
def test_a_bias_is_one_more_input(activation, rng):
    X = rng.normal(size=(40, 3))
    biased = rf.InfiniteNetwork(3, activation, w_std=0.5, b_std=1.5)
    lifted, longer = rf.InfiniteNetwork(4, activation, w_std=0.5), np.c_[X, np.full(40, 3.0)]
    assert_close(rf.ntk(biased, X, rates={"b": 9.0}), rf.ntk(lifted, longer), ulps=1e4)


@pytest.mark.parametrize("activation", ["leaky_relu", "erf", "softplus", rf.Radial(0.8)], ids=repr)
def test_finite_width_approaches_the_limit_as_one_over_root_n(activation, rng):
    model = rf.InfiniteNetwork(
        3, activation, a_std=1.5, b_std=0.5 if isinstance(activation, str) else None
    )
    X, widths = rng.normal(size=(6, 3)), [16, 256, 4096]
    for kernel in (rf.ntk, rf.nngp):
        gaps = [
            [kernel(model.sample(N, seed=100 * N + s), X) - kernel(model, X) for s in range(40)]
            for N in widths
        ]
        errors = np.sqrt(np.square(gaps).mean(axis=(1, 2, 3)))
        assert np.polyfit(np.log(widths), np.log(errors), 1)[0] == pytest.approx(-0.5, abs=0.08)


def test_the_radial_kernel_matches_gauss_hermite_quadrature(rng, dtype):
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    w = 0.7 * np.array(list(itertools.product(nodes, nodes)))
    mass = np.outer(weights, weights).ravel()
    net = rf.Network(np.ones(3600), w, activation=rf.Radial(reference.BUMP), mass=mass / mass.sum())
    X = rng.normal(size=(9, 2)).astype(dtype)
    assert_close(
        rf.ntk(rf.InfiniteNetwork(2, net.activation, w_std=0.7), X), reference.ntk(net, X, X), dtype
    )


@pytest.mark.parametrize(
    ("x", "z"),
    [
        ((1, 1, 1), (1, 1, 1)),
        ((1, 1, 1), (-1, -1, -1)),
        ((1, 0), (1, 1e-9)),
        ((1, 0), (-3, 1e-5)),
        ((2, 1), (2, 1.3)),
    ],
)
def test_small_angles_keep_full_precision(x, z, dtype):
    X, Z = np.array([x], dtype), np.array([z], dtype)
    with mpmath.workdps(60):
        u, v = (mpmath.matrix(row[0].tolist()) for row in (X, Z))
        dot, size = (u.T * v)[0], mpmath.norm(u) * mpmath.norm(v)
        rest = mpmath.re(mpmath.acos(-dot / size))
        expected = float((size * mpmath.sin(rest) + 2 * rest * dot) / (2 * mpmath.pi))
    found = rf.ntk(rf.InfiniteNetwork(len(x), w_std=1.0), X, Z)[0, 0]
    assert abs(found - expected) <= 4 * np.finfo(dtype).eps * float(size)


@pytest.mark.parametrize("activation", ["relu", "erf", "tanh", STEPS], ids=repr)
def test_near_copies_leave_the_kernel_symmetric_and_positive(activation, rng):
    X = rng.normal(size=(100, 5))
    X = np.vstack([X, X + 1e-9 * rng.normal(size=X.shape)])
    model = rf.InfiniteNetwork(5, activation)
    H = rf.ntk(model, X)
    assert (H == H.T).all()
    assert_close(rf.ntk(model, X, X.copy()), H, ulps=1000)
    values = np.linalg.eigvalsh(H)
    assert values[0] >= -200 * np.finfo(float).eps * values[-1]


def test_a_zero_row_has_the_slope_on_the_left(dtype):
    X = np.array([[0, 0], [1, 2]], dtype)
    assert not rf.ntk(rf.InfiniteNetwork(2), X)[0].any()
    leaky = rf.ntk(rf.InfiniteNetwork(2, "leaky_relu", b_std=0.0), X)
    assert_close(leaky[0], [0.01**2, 0.01 * 1.01 / 2], dtype)
    assert_close(rf.ntk(rf.InfiniteNetwork(2, "tanh", b_std=0.0), X)[0, 0], 1.0, dtype)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize(("rows", "dim"), [(1, 1), (101, 37), (300, 1), (400, 3)])
def test_the_operator_is_the_matrix(activation, rows, dim, dtype, rng):
    model = rf.InfiniteNetwork(dim, activation, b_std=0.3)
    X = rng.normal(size=(rows, dim)).astype(dtype)
    H, operator, v = rf.ntk(model, X), rf.ntk_operator(model, X), rng.normal(size=(rows, 11))
    assert_close(rf.ntk(model, X[:7], X[::-1]), H[:7, ::-1], dtype, 1000)
    assert_close(operator @ v, H @ v, dtype, 1000)
    assert_close(operator.T @ v[:, 0], H @ v[:, 0], dtype, 1000)


@pytest.mark.parametrize("rows", [2960, 2961])
def test_a_matrix_too_large_for_the_caches_is_its_small_parts(rows, dtype, rng):
    model, X = rf.InfiniteNetwork(3), rng.normal(size=(rows, 3)).astype(dtype)
    whole = rf.ntk(model, X)
    assert (whole == whole.T).all()
    assert_close(whole[::7], rf.ntk(model, X[::7], X), dtype)
