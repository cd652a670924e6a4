import numpy as np
import pytest
import reference
import rhoflow as rf
from hypothesis import given
from hypothesis import strategies as st
from reference import ACTIVATIONS, assert_close, problem

LOSSES = [
    ("square", None),
    ("square", 3),
    ("logistic", None),
    ("softmax", 4),
    ("correlation", None),
]
# (width, rows, dim, outputs), among them one for each way in which a sweep is cut up.
SHAPES = [
    (1, 1, 1, None),
    (7, 21, 1, 1),
    (65, 101, 37, None),
    (257, 300, 13, 10),
    (5, 5003, 3, 2),
    (3001, 200, 5, None),
    (33, 401, 257, None),
    (70_001, 70, 2, None),
]


def assert_matches_reference(net, data):
    expected = reference.predict(net, data.X)
    # Predictions are sums that cancel, so their error is set by the size of the terms.
    size = net.alpha * np.abs(net.theta).max() ** 2 * np.sum(net.mass)
    found = net(data.X).reshape(expected.shape)
    assert np.abs(found - expected).max() <= 20 * np.finfo(net.dtype).eps * size
    assert_close(rf.loss(net, data), reference.loss(net, data), net.dtype)
    assert_close(rf.velocity(net, data), reference.velocity(net, data), net.dtype)


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize(("width", "rows", "dim", "outputs"), SHAPES)
def test_shapes(width, rows, dim, outputs, bias, dtype):
    net, data = problem(width, rows, dim, "silu", outputs=outputs, bias=bias, dtype=dtype)
    assert_matches_reference(net, data)
    assert net(data.X).shape == ((rows,) if outputs is None else (rows, outputs))
    assert net(data.X).dtype == rf.velocity(net, data).dtype == dtype


@pytest.mark.parametrize(("loss", "outputs"), LOSSES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_and_losses(activation, loss, outputs, rng, dtype):
    net, data = problem(37, 70, 4, activation, loss=loss, outputs=outputs, alpha=2.5, dtype=dtype)
    assert_matches_reference(net.replace(mass=rng.dirichlet(np.ones(37))), data)


@pytest.mark.parametrize(("loss", "outputs"), LOSSES)
@pytest.mark.parametrize("activation", ["gelu", np.arctan, rf.Polynomial.hermite(3)])
def test_velocity_is_the_scaled_gradient_of_the_loss(activation, loss, outputs, rng):
    net, data = problem(5, 11, 2, activation, loss=loss, outputs=outputs, alpha=3.0)
    net = net.replace(mass=rng.dirichlet(np.full(5, 9)))
    gradient = np.zeros_like(net.theta)
    for index in np.ndindex(gradient.shape):
        nudge = np.zeros_like(gradient)
        nudge[index] = 1e-6
        above, below = (rf.loss(net.replace(theta=net.theta + s * nudge), data) for s in (1, -1))
        gradient[index] = (above - below) / 2e-6
    assert_close(rf.velocity(net, data), -gradient / (9 * net.mass[:, None]), ulps=1e8)


@pytest.mark.parametrize("rows", [9, 500])
@pytest.mark.parametrize("trainable", ["a", "w", "b", "ab", ""])
def test_frozen_parts_have_no_velocity(trainable, rows):
    net, data = problem(rows=rows, trainable=tuple(trainable))
    assert_close(rf.velocity(net, data), reference.velocity(net, data))


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_logits_of_a_thousand(loss, dtype):
    a = np.array([1000.0] if loss == "logistic" else [[-500.0, 500.0]])
    net = rf.Network(a, np.ones((1, 1), dtype), activation="linear")
    data = rf.Dataset([[1.0], [-1.0], [1.0]], [1, 1, 0], loss=loss)
    assert rf.loss(net, data) == pytest.approx(2000 / 3)
    assert_close(rf.velocity(net, data), reference.velocity(net, data), dtype)


def test_a_tiny_cross_entropy_keeps_its_digits(dtype):
    net = rf.Network([[30.0, 0.0]], np.ones((1, 1), dtype), activation="linear")
    found = rf.loss(net, rf.Dataset([[1.0]], [0], loss="softmax"))
    assert found == pytest.approx(np.exp(-30), rel=1e-6, abs=0)


def test_relu_at_zero_is_flat(dtype):
    net = rf.Network([1.0, 1.0], np.array([[0, 0], [1, 0]], dtype))
    assert not rf.velocity(net, rf.Dataset([[0.0, 0.0], [0.0, 1.0]], [1.0, 1.0])).any()


def test_data_in_the_other_precision(dtype):
    net, data = problem(dtype=dtype)
    other = np.float64 if dtype == np.float32 else np.float32
    assert_matches_reference(net, rf.Dataset(data.X.astype(other), data.y))


sizes = st.integers(1, 150)


@given(sizes, sizes, st.integers(1, 20), st.sampled_from(LOSSES), st.integers(0, 2**32))
def test_permuting_or_duplicating_changes_nothing(width, rows, dim, kind, seed):
    net, data = problem(width, rows, dim, loss=kind[0], outputs=kind[1], seed=seed)
    rng = np.random.default_rng(seed)
    particles, samples = rng.permutation(2 * width) % width, rng.permutation(3 * rows) % rows
    twin = net.replace(theta=net.theta[particles])
    again = rf.Dataset(data.X[samples], data.y[samples], loss=data.loss)
    assert rf.loss(twin, again) == pytest.approx(rf.loss(net, data), rel=1e-12, abs=1e-14)
    np.testing.assert_allclose(
        rf.velocity(twin, again), rf.velocity(net, data)[particles], atol=1e-13
    )


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_the_interaction_on_data_is_the_mean_product_of_units(activation, dtype):
    net, data = problem(141, 700, 5, activation, outputs=2, dtype=dtype)
    unbiased = problem(9, 1, 5, activation, outputs=2, bias=False, seed=1)[0]

    def units(of):
        a, w, b = reference.parts(of)
        return np.einsum("ni,ic->inc", ACTIVATIONS[activation][0](data.X @ w.T + b), a)

    for other in (None, unbiased):
        expected = np.einsum("inc,jnc->ij", units(net), units(other or net)) / 700
        assert_close(rf.interaction(net, data, other), expected, (other or net).dtype)
    assert (rf.interaction(net, data) == rf.interaction(net, data).T).all()
