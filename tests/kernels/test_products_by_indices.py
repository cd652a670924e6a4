"""The tile kernel on inputs that are mostly zeros, and on networks with many outputs."""

import numpy as np
import pytest
import reference
import rhoflow as rf
from reference import assert_close, problem


def thinned_problem(width, rows, dim, activation="tanh", **options):
    """As `problem`, but about one input in 25 is nonzero, and the first sample has none."""
    net, data = problem(width, rows, dim, activation, **options)
    X = data.X * (np.random.default_rng(1).random(data.X.shape) < 0.04)
    X[0] = 0
    assert 16 * np.count_nonzero(X) <= X.size
    return net, rf.Dataset(X, data.y, loss=data.loss)


def assert_matches_numpy(net, data):
    assert_close(net(data.X).ravel(), reference.predict(net, data.X).ravel(), net.dtype)
    assert_close(rf.loss(net, data), reference.loss(net, data), net.dtype)
    assert_close(rf.velocity(net, data), reference.velocity(net, data), net.dtype)


@pytest.mark.parametrize("shape", [(1, 1, 32), (7, 21, 33), (70, 401, 64), (257, 1000, 300)])
@pytest.mark.parametrize("activation", ["relu", "tanh", "softplus"])
@pytest.mark.parametrize(("outputs", "bias"), [(None, False), (None, True), (3, True), (17, False)])
def test_sparse_inputs_match_numpy(shape, activation, outputs, bias, dtype):
    assert_matches_numpy(
        *thinned_problem(*shape, activation, outputs=outputs, bias=bias, dtype=dtype)
    )


@pytest.mark.parametrize("shape", [(1, 64), (37, 65), (70, 200), (300, 273), (33, 1001)])
@pytest.mark.parametrize(
    ("activation", "loss", "outputs"), [("relu", "square", 16), ("softplus", "softmax", 97)]
)
def test_many_outputs_match_numpy(shape, activation, loss, outputs, dtype):
    net, data = problem(*shape, 3, activation, loss=loss, outputs=outputs, dtype=dtype)
    masses = np.random.default_rng(0).random(net.width)
    assert_matches_numpy(net.replace(mass=masses / masses.sum()), data)


def test_the_data_may_have_another_precision_than_the_network(dtype):
    net, data = thinned_problem(140, 100, 50, dtype=dtype)
    other = np.float32 if dtype == np.float64 else np.float64
    assert_matches_numpy(net, rf.Dataset(data.X.astype(other), data.y))


def test_only_sparse_inputs_leave_their_zeros_unmultiplied():
    """An infinite weight on an input that is always 0 makes NaN in a dense product alone."""
    net = rf.Network.random(200, 32, "sin", seed=0)
    theta = net.theta.copy()
    theta[:, -1] = np.inf
    infinite, X = net.moved_to(theta), np.eye(20, 32) + np.eye(20, 32, 1)
    np.testing.assert_array_equal(infinite(X), net(X))
    assert np.isnan(net.moved_to(theta[:4])(X)).all()  # so few particles do not repay the lists
    X[0, 5] = 1  # now more than one entry in 16 is nonzero
    assert np.isnan(infinite(X)).all()


def dense_twin(net, data):
    """The problem with 16 more inputs, all 1, whose weights are 0; and its original columns."""
    X = np.hstack([data.X, np.ones((len(data), 16))])
    twin = net.replace(w=np.pad(net.w, ((0, 0), (0, 16))))
    columns = np.r_[: twin.theta.shape[1] - 17, -1]
    return twin, rf.Dataset(X, data.y, loss=data.loss), columns


@pytest.mark.parametrize("matrix", [rf.hessian, rf.fisher])
@pytest.mark.parametrize(("activation", "outputs"), [("relu", None), ("tanh", 17)])
def test_curvature_products_match_the_dense_ones(matrix, activation, outputs, rng):
    net, data = thinned_problem(37, 250, 40, activation, outputs=outputs)
    twin, dense, columns = dense_twin(net, data)
    direction = np.zeros(twin.theta.shape)
    direction[:, columns] = rng.normal(size=net.theta.shape)
    expected = (matrix(twin, dense) @ direction.ravel()).reshape(direction.shape)[:, columns]
    assert_close(matrix(net, data) @ direction[:, columns].ravel(), expected.ravel())


@pytest.mark.parametrize("batch", [1, 5, 130])
@pytest.mark.parametrize("noise", [{}, {"dropout": 0.3}, {"optimizer": rf.AdamW()}])
def test_a_step_on_a_random_batch_matches_the_dense_one(batch, noise):
    net, data = thinned_problem(37, 250, 40, "relu", outputs=17)
    twin, dense, columns = dense_twin(net, data)
    options = {"steps": 1, "step": 0.5, "batch": batch, "seed": 3, **noise}
    expected = rf.sgd(twin, dense, **options).final.theta[:, columns]
    assert_close(rf.sgd(net, data, **options).final.theta, expected)


def test_dropout_with_many_outputs_drops_what_it_does_with_few():
    net, data = problem(37, 130, 3, outputs=2)
    padded = ((0, 0), (0, 15))
    many = net.replace(a=np.pad(net.a, padded)), rf.Dataset(data.X, np.pad(data.y, padded))
    options = {"steps": 3, "step": 0.5, "batch": None, "dropout": 0.3, "seed": 0}
    assert_close(rf.sgd(*many, **options).final.w, rf.sgd(net, data, **options).final.w)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_flow_matches_small_steps_in_numpy(activation):
    net, data = thinned_problem(9, 70, 40, activation, outputs=17)
    theta = net.theta
    for _ in range(500):
        theta = theta + 1e-3 * reference.velocity(net, data, theta)
    found = rf.gradient_flow(net, data, 0.5, tol=1e-6, record=2).final.theta
    assert np.abs(found - theta).max() < 5e-3 * np.abs(theta - net.theta).max()


def test_radial_units_still_measure_whole_distances():
    net, data = thinned_problem(20, 70, 40, rf.Radial(2.0), outputs=17, bias=False)
    units = np.exp(-np.square(data.X[:, None] - net.w).sum(-1) / 8)
    assert_close(net(data.X), units @ net.a / net.width)


@pytest.mark.parametrize("shape", [(600, 400, 200), (20, 5000, 40)])
def test_threads_and_resuming_keep_the_bits(shape, dtype):
    net, data = thinned_problem(*shape, loss="softmax", outputs=20, dtype=dtype)
    options = {"step": 0.01, "batch": None, "optimizer": rf.AdamW(), "seed": 0}
    with rf.threads(1):
        expected = rf.sgd(net, data, steps=4, **options).final.theta
    for count in (2, 3):
        with rf.threads(count):
            begun = rf.sgd(net, data, steps=2, **options)
            np.testing.assert_array_equal(begun.resume(4).final.theta, expected)
