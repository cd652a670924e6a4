"""SGD against the plain loop."""

import numpy as np
import pytest
import reference
import rhoflow as rf
from reference import ACTIVATIONS, assert_close, problem


def plain_loop(
    net, data, steps, step, *, batch=1, optimizer=None, schedule=lambda t: 1, rates=1.0, **forces
):
    theta, radii = net.theta.astype(float), np.linalg.norm(net.w.astype(float), axis=1)
    mean = square = 0
    for k in range(steps):
        rows = slice(None) if batch is None else np.arange(k * batch, (k + 1) * batch) % len(data)
        v = reference.drift(net, data, theta, rows, **forces)
        if isinstance(optimizer, rf.Momentum):
            v = mean = optimizer.beta * mean + v
        elif isinstance(optimizer, rf.Adam):
            b1, b2 = optimizer.beta1, optimizer.beta2
            mean, square = b1 * mean + (1 - b1) * v, b2 * square + (1 - b2) * v * v
            v = mean / (1 - b1 ** (k + 1)) / (np.sqrt(square / (1 - b2 ** (k + 1))) + optimizer.eps)
        theta = theta + step * schedule(k * step) * reference.per_column(net, rates, 1) * v
        if forces.get("sphere"):
            w = reference.parts(net, theta)[1]
            w *= (radii / np.linalg.norm(w, axis=1))[:, None]
    return theta


def assert_follows_the_loop(net, data, steps=43, step=0.02, **options):
    run = rf.sgd(net, data, steps * step, step=step, order="cyclic", record=4, **options)
    assert run.stats["steps"] == steps
    assert_close(run.final.theta, plain_loop(net, data, steps, step, **options), net.dtype)


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize(
    ("width", "dim", "outputs"),
    [(1, 1, None), (64, 8, None), (40, 10, 2), (65, 37, 3), (801, 50, None), (1100, 2, 17)],
)
def test_blocked_sgd_is_the_plain_loop(width, dim, outputs, bias, dtype):
    assert_follows_the_loop(*problem(width, 21, dim, outputs=outputs, bias=bias, dtype=dtype))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation(activation, rng):
    net, data = problem(37, activation=activation, alpha=2.0)
    assert_follows_the_loop(net.replace(mass=rng.dirichlet(np.ones(37))), data)


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize("loss", ["logistic", "softmax", "correlation"])
def test_every_loss(loss, batch, dtype):
    net, data = problem(loss=loss, outputs=3 if loss == "softmax" else None, dtype=dtype)
    assert_follows_the_loop(net, data, batch=batch)


OPTIONS = [
    {},
    {"schedule": lambda t: (t + 0.1) ** -0.25},
    {"schedule": lambda t: 0.0 if t < 0.11 else 2.0},
    {"weight_decay": 0.7, "schedule": lambda t: 1 + t},
    {"weight_decay": {"w": 50.0, "b": 0.3}, "rates": {"a": 3.0, "b": 0.5}},
    {"sphere": True, "weight_decay": 0.2, "rates": 2.0},
    {"optimizer": rf.Momentum(0.8), "weight_decay": 0.1},
    {"optimizer": rf.Adam(0.7, 0.9, 1e-3), "rates": {"w": 0.5}, "sphere": True},
]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("batch", [1, 5, 200, None])
@pytest.mark.parametrize("dim", [3, 60])
def test_options(dim, batch, options, dtype):
    assert_follows_the_loop(*problem(35, 300, dim, dtype=dtype), batch=batch, **options)


@pytest.mark.parametrize("options", [{}, {"temperature": 0.1}, {"optimizer": rf.Adam()}])
@pytest.mark.parametrize("trainable", ["a", "w", "b", "aw"])
def test_a_frozen_part_never_changes(trainable, options):
    net, data = problem(trainable=tuple(trainable))
    end = rf.sgd(net, data, 1, step=0.01, weight_decay=0.5, sphere=True, seed=0, **options).final
    for part in "awb":
        assert np.array_equal(getattr(end, part), getattr(net, part)) == (part not in trainable)
    assert_follows_the_loop(net, data, weight_decay=0.5)


@pytest.mark.parametrize("batch", [1, None])
def test_the_last_step_is_shortened_to_end_at_t(batch):
    net, data = problem()
    run = rf.sgd(net, data, 0.93, step=0.1, batch=batch, order="cyclic")
    expected = plain_loop(
        net, data, 10, 0.1, batch=batch, schedule=lambda t: 0.3 if t > 0.85 else 1
    )
    assert run.times[-1] == 0.93
    assert_close(run.final.theta, expected)
