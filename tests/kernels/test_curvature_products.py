import numpy as np
import pytest
import reference
import rhoflow as rf
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_close, differenced_hessian, problem
from scipy import special

LOSSES = [
    ("square", None),
    ("square", 3),
    ("logistic", None),
    ("softmax", 3),
    ("correlation", None),
]


def explicit_fisher(net, data, direction):
    J, f = reference.jacobian(net, data.X), net.replace(theta=net.theta.astype(float))(data.X)
    df = J @ direction.ravel()
    if data.loss == "softmax":
        p = special.softmax(f, axis=1)
        df = p * (df - (p * df).sum(1, keepdims=True))
    elif data.loss != "square":
        df *= (data.loss == "logistic") * (special.expit(f) * special.expit(-f))[:, None]
    return np.einsum("ncp,nc->p", J, df) / len(f)


def check_products(net, data, h=1e-3):
    direction = np.random.default_rng(1).normal(size=net.theta.shape).astype(net.dtype)
    ulps = 300 if net.dtype == np.float32 else 1e-8 / np.finfo(float).eps
    found = rf.hessian(net, data) @ direction.ravel()
    assert found.dtype == net.dtype
    assert_close(
        found, differenced_hessian(net, data, direction.astype(float), h).ravel(), net.dtype, ulps
    )
    ulps = ulps if isinstance(net.activation, rf.Unit) else 300
    expected = explicit_fisher(net, data, direction)
    assert_close(rf.fisher(net, data) @ direction.ravel(), expected, net.dtype, ulps)


@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
@pytest.mark.parametrize("outputs", [None, 2])
def test_every_activation(activation, outputs, dtype):
    net, data = problem(37, 21, 3, activation, outputs=outputs, alpha=2.0, dtype=dtype)
    check_products(net, data, 1e-6 if "relu" in activation else 3e-4)


@pytest.mark.parametrize(("loss", "outputs"), LOSSES)
@pytest.mark.parametrize(
    "activation",
    ["tanh", rf.Radial(reference.BUMP), rf.Unit(reference.bump, reference.bump_gradient)],
    ids=repr,
)
def test_every_loss_and_kind_of_unit(activation, loss, outputs, dtype, rng):
    net, data = problem(
        7,
        21,
        3,
        activation,
        loss=loss,
        outputs=outputs,
        bias=activation == "tanh",
        alpha=3.0,
        dtype=dtype,
    )
    check_products(net.replace(mass=rng.uniform(0, 0.3, 7)), data, 3e-4)


@pytest.mark.parametrize(
    ("width", "rows", "dim", "outputs"),
    [
        (1, 1, 1, None),
        (65, 101, 37, None),
        (3, 3000, 2, 2),
        (3000, 150, 9, None),
        (200_000, 17, 1, None),
    ],
)
def test_awkward_sizes(width, rows, dim, outputs):
    check_products(*problem(width, rows, dim, "gelu", outputs=outputs), 1e-4)


@given(st.sets(st.sampled_from("awb"), min_size=1), st.sampled_from(LOSSES), st.integers(0, 99))
def test_products_are_symmetric_and_ignore_frozen_parts(trainable, loss, seed):
    net, data = problem(
        5, 9, 2, "silu", loss=loss[0], outputs=loss[1], trainable=trainable, seed=seed
    )
    frozen = np.tile(reference.per_column(net, dict.fromkeys(trainable, 0), 1), 5) > 0
    for operator in (rf.hessian(net, data), rf.fisher(net, data)):
        matrix = operator @ np.eye(net.theta.size)
        assert_close(matrix.T, matrix)
        assert_close(operator.toarray(), matrix)
        assert not matrix[frozen].any()


def test_a_confident_softmax_keeps_its_tiny_curvature(dtype):
    net = rf.Network(
        np.array([[30, 0]], dtype), np.ones((1, 1), dtype), activation="linear", trainable="a"
    )
    G = rf.fisher(net, rf.Dataset([[1.0]], [0], loss="softmax")).toarray()
    assert_close(
        G[:2, :2], special.expit(-30) * special.expit(30) * np.array([[1, -1], [-1, 1]]), dtype
    )
