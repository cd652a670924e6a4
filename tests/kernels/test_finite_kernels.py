import numpy as np
import pytest
import reference
import rhoflow as rf
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_close, problem

BUMPS = [rf.Radial(reference.BUMP), rf.Unit(reference.bump, reference.bump_gradient)]


def check_against_the_jacobian(net, X, Z, ulps=200):
    H = rf.ntk(net, X)
    assert H.dtype == net.dtype
    assert_close(H, reference.ntk(net, X, X), net.dtype, ulps)
    assert_close(rf.ntk(net, X, Z), reference.ntk(net, X, Z), net.dtype, ulps)
    square = H.reshape(len(X) * (net.outputs or 1), -1)
    assert (square == square.T).all()
    v = np.random.default_rng(1).normal(size=(len(square), 2))
    assert_close(rf.ntk_operator(net, X) @ v, square @ v, net.dtype, 2 * ulps)


@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
def test_every_activation(activation, dtype, rng):
    net, data = problem(37, 41, 3, activation, alpha=3.0, dtype=dtype)
    check_against_the_jacobian(net, data.X, rng.normal(size=(5, 3)).astype(dtype))


@pytest.mark.parametrize(
    ("width", "rows", "dim", "outputs"),
    [
        (1, 1, 1, None),
        (7, 2, 1, 1),
        (65, 101, 37, None),
        (600, 270, 2, None),
        (9, 140, 4, 3),
        (5000, 9, 2, 2),
    ],
)
def test_awkward_sizes(width, rows, dim, outputs, dtype, rng):
    net, data = problem(width, rows, dim, outputs=outputs, dtype=dtype)
    net = net.replace(mass=rng.uniform(0, 1, width))
    check_against_the_jacobian(net, data.X, rng.normal(size=(131, dim)).astype(dtype))


@pytest.mark.parametrize("outputs", [None, 2])
def test_too_many_samples_to_sum_both_layers_at_once(outputs):
    net, data = problem(3, 1032, 1, outputs=outputs)
    for Z in (data.X, data.X[:600]):
        assert_close(rf.ntk(net, data.X, Z), reference.ntk(net, data.X, Z))


@pytest.mark.parametrize("unit", BUMPS, ids=repr)
@pytest.mark.parametrize("outputs", [None, 2])
@pytest.mark.parametrize("trainable", ["a", "w", "aw"])
def test_other_units(unit, outputs, trainable, rng):
    net, data = problem(11, 70, 2, unit, bias=False, outputs=outputs, trainable=trainable)
    check_against_the_jacobian(net, data.X, rng.normal(size=(5, 2)))


@given(st.sets(st.sampled_from("awb")), st.booleans(), st.sampled_from([None, 2]))
def test_frozen_parts_leave_the_kernel(trainable, bias, outputs):
    net, data = problem(trainable=trainable, bias=bias, outputs=outputs)
    check_against_the_jacobian(net, data.X, data.X[:4])
    assert_close(rf.ntk(net.replace(trainable="awb"), data.X, parts=trainable), rf.ntk(net, data.X))


def test_rates_weigh_the_parts():
    net, data = problem(outputs=2)
    rates = {"a": 10.0, "w": 0.5, "b": 3.0}
    terms = [rate * rf.ntk(net, data.X, parts=part) for part, rate in rates.items()]
    assert_close(rf.ntk(net, data.X, rates=rates), sum(terms))
    assert_close(rf.ntk_operator(net, data.X, rates=rates).toarray(), sum(terms).reshape(42, 42))


@pytest.mark.parametrize("activation", ["gelu", *BUMPS], ids=repr)
def test_nngp_is_the_mean_product_of_units(activation, dtype):
    net, data = problem(33, 21, 3, activation, outputs=2, bias=activation == "gelu", dtype=dtype)
    values = reference.unit_gradients(net, data.X)[:, 0, :, 0]
    units = np.einsum("ni,ic->nci", values, net.a)
    assert_close(rf.nngp(net, data.X), np.einsum("nci,mdi->ncmd", units, units) / 33, dtype)


def test_a_zero_row_and_a_zero_particle_give_exact_zeros(dtype):
    net = rf.Network(np.ones(2, dtype), np.array([[0, 0], [1, 1]], dtype))
    H = rf.ntk(net, [[0, 0], [1, 2]])
    assert H.tolist() == [[0, 0], [0, pytest.approx((9 + 5) / 2)]]


def test_a_python_activation_is_fitted_as_far_as_the_kernel_needs():
    net, data = problem()
    assert_close(
        rf.ntk(net.replace(activation=np.tanh), 30 * data.X), rf.ntk(net, 30 * data.X), ulps=1e7
    )


def test_threads_do_not_change_a_bit(rng):
    def results():
        wide, narrow = rf.Network.random(5000, 3, seed=0), rf.Network.random(600, 3, seed=0)
        X = np.random.default_rng(0).normal(size=(900, 3))
        limit, data = rf.InfiniteNetwork(3), rf.Dataset(X, X[:, 0])
        return [
            rf.ntk(wide, X[:40]),
            rf.ntk(narrow, X),
            rf.ntk(limit, X),
            rf.ntk_operator(limit, X) @ X,
            rf.hessian(wide, data) @ wide.theta.ravel(),
            rf.kernel_flow(limit, data, 10, record=2).final.coefficients,
        ]

    with rf.threads(1):
        alone = results()
    with rf.threads(3):
        assert all(np.array_equal(*pair) for pair in zip(alone, results(), strict=True))
