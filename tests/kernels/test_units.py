"""Radial units, units of one's own, and birth and death."""

import numpy as np
import pytest
import rhoflow as rf
from reference import assert_close, problem
from scipy.integrate import solve_ivp


def bump(X, W):
    return np.exp(-((X[:, None] - W) ** 2).sum(axis=2) / (2 * 0.8**2))


BUMP = rf.Unit(bump, lambda X, W: bump(X, W)[..., None] * (X[:, None] - W) / 0.8**2)
TANH = rf.Unit(
    lambda X, W: np.tanh(X @ W[:, :-1].T + W[:, -1]),
    lambda X, W: (
        np.cosh(X @ W[:, :-1].T + W[:, -1])[..., None] ** -2 * np.c_[X, np.ones(len(X))][:, None]
    ),
    dim=3,
)


def as_own_unit(net):
    return rf.Network(net.a, np.c_[net.w, net.b], activation=TANH, alpha=net.alpha)


@pytest.mark.parametrize(
    ("width", "rows", "dim", "outputs"),
    [(1, 1, 1, None), (65, 101, 5, 3), (9, 3001, 2, None), (900, 300, 3, None)],
)
def test_radial_units_against_numpy(width, rows, dim, outputs, dtype):
    net, data = problem(
        width, rows, dim, rf.Radial(0.8), bias=False, outputs=outputs, alpha=2, dtype=dtype
    )
    double = net.replace(theta=net.theta.astype(float), activation=BUMP)
    assert_close(net(data.X), 2 * bump(data.X.astype(float), double.w) @ double.a / width, dtype)
    assert_close(rf.velocity(net, data), rf.velocity(double, data), dtype)
    assert_close(rf.interaction(net, data), rf.interaction(double, data), dtype)


def test_radial_units_far_from_the_origin(rng):
    X = (1000 + rng.normal(size=(50, 2))).astype(np.float32)
    net = rf.Network(np.ones(5), X[:5], activation=rf.Radial(0.8))
    assert_close(net(X), bump(X.astype(float), net.w).mean(axis=1), np.float32, ulps=8)


DYNAMICS = [
    lambda net, data: rf.sgd(net, data, 1, step=0.03, seed=0),
    lambda net, data: rf.sgd(
        net, data, 1, step=0.03, batch=5, order="shuffle", temperature=0.1, seed=0
    ),
    lambda net, data: rf.sgd(
        net, data, 1, step=0.03, batch=None, optimizer=rf.Adam(), weight_decay=0.1
    ),
    lambda net, data: rf.gradient_flow(net, data, 1, tol=1e-8, birth_death=2, rates={"a": 3}),
]


@pytest.mark.parametrize("dynamic", DYNAMICS)
@pytest.mark.parametrize(("loss", "outputs"), [("square", None), ("softmax", 3)])
def test_a_unit_of_ones_own_follows_the_built_in_one(loss, outputs, dynamic):
    ridge, data = problem(loss=loss, outputs=outputs, alpha=1.5)
    radial = ridge.replace(b=None, activation=rf.Radial(0.8))
    for native, own in ((ridge, as_own_unit(ridge)), (radial, radial.replace(activation=BUMP))):
        expected, found = dynamic(native, data), dynamic(own, data)
        np.testing.assert_allclose(found.final.theta, expected.final.theta, atol=1e-8)
        for name in expected:
            np.testing.assert_allclose(found[name], expected[name], atol=1e-8)


@pytest.mark.parametrize("unit", [rf.Radial(0.8), rf.Radial(0.1), BUMP], ids=repr)
def test_the_default_step_suits_other_units(unit):
    net, data = problem(50, 60, 1, unit, bias=False)
    run = rf.sgd(net, rf.Dataset(data.X, 5 * np.sin(data.X[:, 0])), 5, seed=0)
    assert run.loss[-1] < run.loss[0] == run.loss.max()


def test_a_law_over_a_unit_with_more_weights_than_inputs():
    model = rf.InfiniteNetwork(4, TANH)
    assert model.dim == 3
    assert model.sample(6).w.shape == (6, 4)


def test_mistakes_in_a_unit():
    net, data = problem(bias=False, activation=rf.Unit(bump, bump))
    with pytest.raises(ValueError, match=r"gradient must have shape \(21, 7, 3\)"):
        rf.gradient_flow(net, data, 1)
    with pytest.raises(ValueError, match="has no bias"):
        problem(activation=rf.Radial())


@pytest.mark.parametrize("trainable", ["awb", "w", ""])
def test_birth_and_death_against_its_ode(trainable, rng, dtype):
    net, data = problem(alpha=2.0, trainable=tuple(trainable), dtype=dtype)
    net = net.replace(mass=np.r_[0, rng.dirichlet(np.ones(6))])

    def field(t, flat):
        now = net.replace(theta=flat[7:].reshape(7, 5), mass=np.maximum(flat[:7], 0))
        psi = -((data.y - now(data.X)) @ np.tanh(data.X @ now.w.T + now.b)) * now.a / len(data)
        return (1 + t) * np.r_[
            -3 * (psi - now.mass @ psi) * now.mass, rf.velocity(now, data).ravel()
        ]

    exact = solve_ivp(field, (0, 2), np.r_[net.mass, net.theta.ravel()], rtol=1e-10, atol=1e-12).y[
        :, -1
    ]
    end = rf.gradient_flow(net, data, 2, tol=1e-5, birth_death=3, schedule=lambda t: 1 + t).final
    assert end.mass.sum() == pytest.approx(1, abs=10 * float(np.finfo(dtype).eps))
    assert end.mass[0] == 0
    np.testing.assert_allclose(np.r_[end.mass, end.theta.ravel()], exact, atol=1e-4)


def test_birth_and_death_beats_transport_from_a_bad_start(rng):
    unit = rf.Radial(0.3)
    data = rf.GaussianTeacher(rf.Network([3.0, -3, 3], [[-2.0], [0], [2]], activation=unit), cov=4)
    crowded = np.r_[rng.normal(-2, 0.1, 94), np.linspace(-0.5, 2.5, 6)]
    net = rf.Network(np.resize([1.0, -1], 100), crowded[:, None], activation=unit)
    plain, reborn = (rf.gradient_flow(net, data, 100, birth_death=rate).loss for rate in (0, 1))
    assert reborn[-1] < plain[-1] / 100
    assert (np.diff(reborn) < 1e-9).all()
