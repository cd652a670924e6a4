import numpy as np
import pytest
import reference
import rhoflow as rf
from reference import assert_close, differenced_hessian, problem
from rhoflow._base.symmetric_operator import SymmetricOperator

STEPS = rf.PiecewiseLinear([0.5, 1.5], [-2.5, 7.5])
COV = np.array([[2.0, 0.5, 0.0], [0.5, 1.0, 0.2], [0.0, 0.2, 0.5]])


def relative(found, expected):
    return np.abs(found - expected).max() / np.abs(expected).max()


@pytest.mark.parametrize(
    "activation",
    ["gelu", rf.Radial(1.3), rf.Unit(reference.bump, reference.bump_gradient)],
    ids=repr,
)
@pytest.mark.parametrize("outputs", [None, 3])
def test_the_hessian_is_the_fisher_matrix_less_the_residual_times_the_blocks(activation, outputs):
    from scipy.linalg import block_diag

    net, data = problem(4, 6, 2, activation, outputs=outputs, bias=activation == "gelu", alpha=2.0)
    u = (data.y - net(data.X)).reshape(6, -1)
    blocks = np.array([rf.hessian_blocks(net, x) for x in data.X]).reshape(
        6, u.shape[1], *net.theta.shape, -1
    )
    expected = rf.fisher(net, data).toarray() - block_diag(
        *np.einsum("nc,ncijk->ijk", u, blocks) / 6
    )
    assert relative(rf.hessian(net, data).toarray(), expected) < 1e-9


@pytest.mark.parametrize("a", [1.0, -1.0])
def test_one_square_unit_has_the_known_blocks(a):
    net = rf.Network([a], [[1.0]], activation=rf.Polynomial([0, 0, 1]))
    assert_close(rf.hessian_blocks(net, [1.5])[0] ** 2, 4 * 1.5**4 * np.array([[0, 1], [1, 1]]))


def test_the_blocks_and_the_kernel_scale_with_width_as_known(rng):
    X, widths = rng.normal(size=(4, 3)), np.array([400, 4000, 40_000])
    mixed, inner, least, small = [], [], [], []
    for N in widths:
        net = rf.Network.random(N, 3, "tanh", alpha=N, a_std=N**-0.5, seed=0)
        squares = np.square(rf.hessian_blocks(net, X[0])).mean(axis=0)
        assert squares[0, 0] == 0
        mixed.append(squares[0, 1:].mean())
        inner.append(squares[1:, 1:].mean())
        least.append(np.linalg.eigvalsh(N * rf.ntk(net, X))[0])
        small.append(np.linalg.eigvalsh(N * rf.ntk(net.replace(w=net.w / np.sqrt(N)), X))[0])
    powers = np.polyfit(np.log(widths), np.log([mixed, inner, least, small]).T, 1)[0]
    np.testing.assert_allclose(powers[:3], [0, -1, 1], atol=0.15)
    assert powers[3] < 0


def test_duplicated_samples_and_particles_change_no_curvature():
    net, data = problem(30, 11, 3, outputs=3, loss="softmax", alpha=2.0)
    twice = rf.Dataset(np.tile(data.X, (2, 1)), np.tile(data.y, 2), loss="softmax")
    assert_close(rf.hessian(net, twice).toarray(), rf.hessian(net, data).toarray())
    top = np.linalg.eigvalsh(rf.hessian(net, data).toarray())[-1] * 30 / 4
    assert rf.sharpness(net, data) == pytest.approx(top, rel=1e-9)
    split = net.replace(theta=np.tile(net.theta, (2, 1)), mass=np.repeat([0.2, 0.8], 30) / 30)
    assert rf.sharpness(split, data) == pytest.approx(top, rel=1e-9)


@pytest.mark.parametrize("zeros", [1, 300])
def test_both_ends_of_a_saddle_are_found(zeros, rng):
    basis = np.linalg.qr(rng.normal(size=(zeros + 3,) * 2))[0]
    matrix = basis * np.r_[-5, np.zeros(zeros), 1, 1] @ basis.T
    operator = SymmetricOperator(lambda v: matrix @ v, len(matrix), matrix.dtype)
    np.testing.assert_allclose(operator.eigenvalues(3), [1, 1, 0], atol=1e-9)
    np.testing.assert_allclose(operator.eigenvalues(2, "smallest"), [-5, 0], atol=1e-9)


def test_repeated_eigenvalues_are_all_found():
    corners = 1.0 - 2 * (np.arange(256)[:, None] >> np.arange(8) & 1)
    kernel, net = rf.ntk_operator(rf.InfiniteNetwork(8), corners), rf.Network(np.ones(8), np.eye(8))
    assert_close(kernel.eigenvalues(9), np.linalg.eigvalsh(kernel.toarray())[:-10:-1], ulps=1e8)
    assert abs(rf.hessian(net, rf.GaussianTeacher(net)).eigenvalues(8, "smallest")).max() < 1e-8


def test_sharpness_follows_the_scale_until_it_overflows():
    net, data = problem(30, activation="relu", bias=False)
    scaled = [rf.Dataset(scale * data.X, 0 * data.y) for scale in (1, 1e-80, 1e80, 1e160)]
    for scale, rows in zip((1e-160, 1e160), scaled[1:3], strict=True):
        assert rf.sharpness(net, rows) / scale == pytest.approx(rf.sharpness(net, scaled[0]))
    with pytest.raises(ValueError, match="overflow float64"):
        rf.sharpness(net, scaled[3])


def test_extreme_eigenvalues_match_the_dense_ones(dtype):
    net, data = problem(40, 30, 3, dtype=dtype)
    for operator in (rf.hessian(net, data), rf.fisher(net, data), rf.ntk_operator(net, data.X)):
        values = np.linalg.eigvalsh(operator.toarray().astype(float))
        found = np.r_[operator.eigenvalues(1, "smallest"), operator.eigenvalues(3)[::-1]]
        np.testing.assert_allclose(found, values[[0, -3, -2, -1]], atol=1e-5 * values[-1])


def test_sharpness_is_the_edge_of_stability():
    net, data = problem(20, 15, 2, trainable="a")
    edge = 2 / rf.sharpness(net, data)
    assert rf.sgd(net, data, 2000 * edge, step=0.99 * edge, batch=None).loss[-1] < rf.loss(
        net, data
    )
    with pytest.raises(rf.DivergenceError):
        rf.sgd(net, data, 2000 * edge, step=1.01 * edge, batch=None)
    assert rf.sharpness(net.replace(trainable=()), data) == 0


def populations(activation, outputs, bias):
    teacher = rf.Network.random(2, 3, activation, outputs=outputs, bias=bias, seed=5)
    yield rf.GaussianTeacher(teacher, cov=COV, noise=0.3)
    if outputs is None:
        yield rf.TwoGaussians(3, 0.4, informative=2)
        yield rf.GaussianTeacher(teacher, loss="correlation")
    if outputs is None and not isinstance(activation, rf.Radial):
        yield rf.MultiIndex(3, lambda z: z[:, 0] * z[:, 1] + z[:, 0], 2)
        yield rf.MultiIndex(3, lambda z: z[:, 0] * z[:, 1], 2, inputs="hypercube", loss="logistic")


SMOOTH = [("erf", False), ("tanh", True), ("sin", True), (rf.Radial(1.2), False)]
KINKED = [("relu", False), ("leaky_relu", False), ("linear", True), ("relu", True), (STEPS, False)]


@pytest.mark.parametrize(("activation", "bias"), SMOOTH + KINKED, ids=repr)
@pytest.mark.parametrize("outputs", [None, 2])
def test_a_population_hessian_is_the_derivative_of_the_velocity(activation, bias, outputs, rng):
    net = rf.Network.random(4, 3, activation, outputs=outputs, bias=bias, alpha=1.5, seed=2)
    net = net.replace(mass=[0.1, 0.4, 0.0, 0.3])
    direction = rng.normal(size=net.theta.shape)
    # There the velocity comes from a series that is cut short, and the Hessian from a closed form.
    cut = activation is STEPS or (activation == "relu" and bias)
    for data in populations(activation, outputs, bias):
        found = (rf.hessian(net, data) @ direction.ravel()).reshape(direction.shape)
        assert relative(found, differenced_hessian(net, data, direction, 1e-4)) < (
            2e-3 if cut else 1e-7
        ), data


@pytest.mark.parametrize(("activation", "bias"), SMOOTH + KINKED, ids=repr)
def test_a_population_fisher_matrix_is_that_of_a_huge_sample(activation, bias):
    net = rf.Network.random(4, 3, activation, outputs=2, bias=bias, centered=True, seed=2)
    data = rf.GaussianTeacher(net, cov=COV)
    G = rf.fisher(net, data) @ np.eye(net.theta.size)
    assert relative(G.T, G) < 1e-9
    assert relative(rf.fisher(net, data.sample(400_000, seed=0)).toarray(), G) < 0.01
    assert relative(rf.hessian(net, data).toarray(), G) < 1e-8  # the residual is zero


def test_the_kink_adds_a_term_that_no_sample_has():
    # L = ½ E(relu(w·x) − 0)² = |w|²/4, plus a cross term with sin θ |v| / (2π|w|) across w.
    net = rf.Network([1.0], [[2.0, 0, 0]], trainable="w")
    data = rf.GaussianTeacher(rf.Network([1.0], [[0, 3.0, 0]]))
    kink = -3 / (2 * np.pi * 2) * np.diag([0, 0, 2, 1])
    assert_close(rf.hessian(net, data).toarray(), np.diag([0, 0.5, 0.5, 0.5]) + kink)
    sample = rf.hessian(net, data.sample(400_000, seed=0)).toarray()
    np.testing.assert_allclose(sample, np.diag([0, 0.5, 0.5, 0.5]), atol=0.01)


def test_one_biased_relu_has_the_moments_of_a_half_space():
    from scipy.stats import norm

    net = rf.Network([1.0], [[2.0, 0.0]], [1.0], trainable="wb")
    on, face = norm.cdf(0.5), norm.pdf(0.5)
    expected = [[on - 0.5 * face, 0, face], [0, on, 0], [face, 0, on]]
    assert_close(rf.fisher(net, rf.GaussianTeacher(net)).toarray()[1:, 1:], np.array(expected))


def test_populations_without_formulas_say_to_sample():
    net = rf.Network.random(3, 3, seed=0)
    for model, data in (
        (net, rf.TwoGaussians(3, 0.5, loss="logistic")),
        (net.replace(activation=np.abs), rf.TwoGaussians(3, 0.5)),
    ):
        with pytest.raises(TypeError, match=r"\.sample\(n\)"):
            rf.fisher(model, data)


def test_misuse_is_named():
    net, data = problem()
    with pytest.raises(ValueError, match=r"x must be one input, of shape \(3,\)"):
        rf.hessian_blocks(net, data.X)
    with pytest.raises(ValueError, match="which must be one of"):
        rf.hessian(net, data).eigenvalues(which="LM")
    with pytest.raises(MemoryError, match="eigenvalues"):
        rf.hessian(rf.Network.random(10**6, 3, seed=0), data).toarray()
