"""ReLU's pull-back from the signs alone, on inputs whose pre-activations have no rounding."""

import numpy as np
import pytest
import reference
import rhoflow as rf
from reference import assert_close


def on_a_lattice(width, rows, dim, activation, bias, dtype):
    """Many pre-activations are exactly 0."""
    rng = np.random.default_rng(0)
    w, b, X = (rng.integers(-4, 5, shape) / 4 for shape in ((width, dim), width, (rows, dim)))
    net = rf.Network(
        rng.normal(size=width),
        w.astype(dtype),
        b if bias else None,
        activation=activation,
        alpha=2.0,
        mass=rng.dirichlet(np.ones(width)),
    )
    return net, rf.Dataset(X.astype(dtype), rng.normal(size=rows))


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("activation", ["relu", "leaky_relu"])
@pytest.mark.parametrize(
    ("width", "rows", "dim"),
    [(33, 16, 1), (70, 17, 7), (65, 193, 8), (40, 2003, 17), (2200, 19, 3), (1100, 386, 70)],
)
def test_the_velocity_and_the_fisher_product(width, rows, dim, activation, bias, dtype, rng):
    net, data = on_a_lattice(width, rows, dim, activation, bias, dtype)
    assert_close(rf.velocity(net, data), reference.velocity(net, data), dtype)

    J = reference.jacobian(net, data.X[:50])[:, 0]
    direction = rng.normal(size=net.theta.size).astype(dtype)
    found = rf.fisher(net, rf.Dataset(data.X[:50], data.y[:50])) @ direction
    assert_close(found, J.T @ (J @ direction) / len(J), dtype)


@pytest.mark.parametrize("batch", [32, None])
@pytest.mark.parametrize("shape", [(3000, 400, 30), (70, 5000, 5)])
def test_sgd_takes_that_velocity_on_any_number_of_threads(shape, batch, dtype):
    net, data = on_a_lattice(*shape, "relu", True, dtype)
    first = rf.Dataset(data.X[:batch], data.y[:batch])
    ends = []
    for count in (1, 2, 3):
        with rf.threads(count):
            run = rf.sgd(net, data, 0.3, step=0.1, batch=batch, order="cyclic", keep=True, record=4)
        ends.append(run.final.theta)
    assert_close(run.states[1].theta, net.theta + 0.1 * reference.velocity(net, first), dtype, 20)
    assert (ends[0] == ends[1]).all()
    assert (ends[0] == ends[2]).all()
