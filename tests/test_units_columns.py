"""Inputs whose columns are in unlike units, or far from the origin."""

import numpy as np
import pytest
import rhoflow as rf
from units import assert_close, in_any_units

RNG = np.random.default_rng(0)
X, THETA = RNG.normal(size=(60, 3)), RNG.normal(size=(6, 5))
Y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2


def network(units, rows, activation="tanh"):
    a, w, b = THETA[rows, 0], THETA[rows, 1:4], THETA[rows, 4]
    return rf.Network(a, w / units, b, activation=activation)


def population(units, activation):
    cov = np.cov((units * X[:8]).T) / 9
    return rf.GaussianTeacher(network(units, slice(4, 6), activation), cov=cov)


@pytest.mark.parametrize("activation", ["relu", "erf"])
@in_any_units("unit")
def test_a_gaussian_population(activation, unit):
    def results(units):
        net, data = network(units, slice(3), activation), population(units, activation)
        inputs = data.sample(2000, seed=0).X / units
        return rf.loss(net, data), rf.velocity(net, data)[:, 1:4] / units, inputs

    found, expected = results(np.array([1, unit, 1])), results(np.ones(3))
    assert_close(found[0], expected[0], 1e-8)
    assert_close(found[1], expected[1], 1e-8)
    assert_close(np.cov(found[2].T), np.cov(X[:8].T) / 9, 0.15)


@in_any_units("unit")
def test_the_undamped_natural_step(unit):
    def step(units):
        found = rf.natural_step(network(units, slice(3)), rf.Dataset(units * X, Y), damping=0)
        return found * np.r_[1, units, 1]

    assert_close(step(np.array([1, unit, 1])), step(np.ones(3)), 1e-6)


@in_any_units("unit", "height")
def test_the_optimiser(unit, height):
    units = np.array([1, unit, 1])
    teacher = network(units, slice(4, 6))
    data = rf.Dataset(units * X, height * teacher(units * X))
    start = network(units, slice(4))
    run = rf.natural_gradient(start.replace(a=height * start.a), data)
    assert run.stats["converged"]
    assert run.loss[-1] < 1e-9 * height**2


@in_any_units("shift")
def test_radial_units_far_from_the_origin(shift):
    def results(shift):
        net = rf.Network(THETA[:, 0], THETA[:, 1:4] + shift, activation=rf.Radial())
        data = rf.Dataset(X + shift, Y)
        run = rf.sgd(net, data, 1, step=0.1, batch=None, record=2)
        hessian = rf.hessian(net, data) @ np.ones(24)
        kernels = rf.ntk(net, data.X), rf.nngp(net, data.X)
        return rf.velocity(net, data), rf.interaction(net, data), run.loss, hessian, *kernels

    for found, expected in zip(results(shift), results(0), strict=True):
        assert_close(found, expected, 1e-5)


@in_any_units("shift")
def test_the_centred_alignment_with_shifted_targets(shift):
    net = network(1, slice(6))
    found, expected = (
        rf.kernel_alignment(rf.Dataset(X, y), centered=True)(net) for y in (Y + shift, Y)
    )
    assert_close(found, expected, 1e-5)


@in_any_units("unit")
def test_an_anisotropic_diffusion(unit):
    def results(unit):
        df, units = rf.diffusion, np.array([1, unit])

        def force(x):
            return -units * (x / units) ** 3

        law = df.Energy(None, temperature=list(units**2), force=force)
        grid = df.Grid(np.outer(units, [-3, 3]), 10)
        run = df.simulate(law, units * X[:, :2], 1, step=0.05, seed=0, record=2)
        cells = df.fokker_planck(law, grid, grid.gaussian(0, units), 1, record=2).final
        return (
            run.final / units,
            cells * unit,
            df.stationary(law, grid) * unit,
            df.spectral_gap(law, grid),
        )

    for found, expected in zip(results(unit), results(1), strict=True):
        assert_close(found, expected, 1e-7)


@in_any_units("unit")
def test_a_differenced_potential_with_axes_in_unlike_units(unit):
    units = np.array([1, unit, 1])
    found = rf.diffusion.Function(lambda x: np.cos(x / units).sum(axis=1)).gradient(units * X)
    assert_close(found * units, -np.sin(X), 1e-7)
