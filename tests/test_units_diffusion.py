"""Diffusions in other units of length and time, and about another origin.

With x times `length` and t times `time`, energies and temperatures gain length²/time.
"""

from functools import cache

import numpy as np
import pytest
import rhoflow as rf
from rhoflow import diffusion as df
from units import assert_close, in_any_units

START = np.random.default_rng(0).normal(size=(40, 2))


def potential(kind, length, time, origin=0.0):
    unit = length**2 / time

    def bowl(x):
        return unit * np.log(np.cosh((x - origin) / length)).sum(axis=1)

    return {
        "quadratic": lambda: df.Quadratic(1 / time, origin),
        "quartic": lambda: df.Polynomial(
            unit * np.array([0, 0, -0.5, 0, 0.25]) / length ** np.arange(5.0)
        ),
        "bumps": lambda: (
            df.Cosine(0.3 * unit, 2 / length) + df.Gaussian(unit, length) + df.Quadratic(1 / time)
        ),
        "radial": lambda: df.Radial(lambda r: unit * np.hypot(1, r / length)),
        "python": lambda: df.Function(bowl),
        "moving": lambda: df.Function(lambda x, t: bowl(x - length * np.sin(3 * t / time))),
    }[kind]()


def energy(kind, length, time, origin=0.0):
    unit = length**2 / time
    others = {
        "crowd": {"interaction": df.Gaussian(-unit, length) + df.Quadratic(0.2 / time)},
        "stirred": {"force": lambda x: length / time * np.cos((x - origin) / length)},
        "cooling": {"temperature": lambda t: unit / (2 + t / time)},
        "pulsed": {"temperature": lambda t: unit * (0.5 + (abs(t / time - 0.4) < 0.05))},
    }
    well = potential("quadratic" if kind in others else kind, length, time, origin)
    return df.Energy(well, **{"temperature": unit / 2} | others.get(kind, {}))


POTENTIALS = ["quadratic", "quartic", "bumps", "radial", "python"]


@pytest.mark.parametrize("kind", POTENTIALS)
@in_any_units("length", "time")
def test_potentials(kind, length, time):
    found, expected = potential(kind, length, time), potential(kind, 1, 1)
    assert_close(found(length * START) * time / length**2, expected(START))
    assert_close(found.gradient(length * START) * time / length, expected.gradient(START), 1e-7)


@in_any_units("length", "shift")
def test_a_gaussian_mixture(length, shift):
    found, expected = (
        df.GaussianMixture(unit * (START[:3] + by), unit) for unit, by in ((length, shift), (1, 0))
    )
    x = length * (START + shift)
    assert_close(found(x) - 2 * np.log(length), expected(START), 1e-5)
    assert_close(found.gradient(x) * length, expected.gradient(START), 1e-5)


@cache
def walked(kind, method, length, time, shift=0.0):
    start = length * (START + shift)
    options = {"step": 0.05 * time, "method": method, "seed": 0, "record": 2}
    run = df.simulate(energy(kind, length, time, length * shift), start, time / 2, **options)
    return np.r_[run.final.ravel() / length - shift, run["variance"][-1] / length**2]


@pytest.mark.parametrize(
    ("kind", "method"),
    [(kind, "euler") for kind in (*POTENTIALS, "moving", "crowd", "stirred", "cooling")]
    + [("quartic", method) for method in ("leimkuhler-matthews", "tamed", "mala")],
)
@in_any_units("length", "time")
def test_particles(kind, method, length, time):
    assert_close(walked(kind, method, length, time), walked(kind, method, 1, 1), 1e-7)


@pytest.mark.parametrize("kind", ["quadratic", "python", "crowd"])
@in_any_units("shift")
def test_particles_far_from_the_origin(kind, shift):
    assert_close(walked(kind, "euler", 1, 1, shift), walked(kind, "euler", 1, 1), 1e-5)


@pytest.mark.parametrize("wall", ["reflect", "periodic", "absorb"])
@in_any_units("length", "time")
def test_walls(wall, length, time):
    def end(length, time):
        options = {"step": 0.05 * time, "seed": 0, "record": 2, wall: [(-length, length)]}
        run = df.simulate(energy("python", length, time), np.zeros((40, 2)), time, **options)
        exits = np.minimum(run.stats.get("exit_times", np.zeros(1)) / time, 1)
        return np.r_[run.final.ravel() / length, exits]

    assert_close(end(length, time), end(1, 1), 1e-7)


@in_any_units("length", "time")
def test_an_unstable_step_is_an_error(length, time):
    for walls in ({}, {"reflect": [(-6 * length, 6 * length)]}):
        with pytest.raises(rf.DivergenceError):
            df.simulate(
                energy("quadratic", length, time),
                length * START,
                50 * time,
                step=2.5 * time,
                seed=0,
                **walls,
            )


def grid_and_density(dim, length, shift=0.0):
    grid = df.Grid([(length * (shift - 4), length * (shift + 4))] * dim, [48, 12][dim - 1])
    return grid, grid.gaussian(length * (shift + 0.5), 0.8 * length)


@cache
def evolved(solver, kind, dim, length, time, shift=0.0):
    options = {"step": time / 4} if solver is df.jko else {"tol": 1e-5}
    law = energy(kind, length, time, length * shift)
    run = solver(law, *grid_and_density(dim, length, shift), time / 2, record=2, **options)
    return np.r_[run.final.ravel() * length**dim, run["variance"][-1] / length**2]


SOLVERS = [
    (df.fokker_planck, kind, 1) for kind in ("quartic", "moving", "crowd", "stirred", "pulsed")
]
SOLVERS += [(df.jko, "python", 1), (df.jko, "crowd", 1), (df.jko, "quadratic", 2)]


@pytest.mark.parametrize(("solver", "kind", "dim"), SOLVERS)
@in_any_units("length", "time", drawn=2)
def test_densities_in_time(solver, kind, dim, length, time):
    assert_close(evolved(solver, kind, dim, length, time), evolved(solver, kind, dim, 1, 1), 2e-4)


@pytest.mark.parametrize("solver", [df.fokker_planck, df.jko])
@in_any_units("shift", drawn=2)
def test_densities_far_from_the_origin(solver, shift):
    assert_close(evolved(solver, "crowd", 1, 1, 1, shift), evolved(solver, "crowd", 1, 1, 1), 2e-4)


@cache
def at_rest(kind, method, length, time, level=0.0):
    grid, guess = grid_and_density(1, length)
    law = energy(kind, length, time)
    if level:
        law = df.Energy(law.potential + df.Polynomial([level]), law.interaction, temperature=0.5)
    density = df.stationary(law, grid, guess=guess, method=method)
    return np.r_[density * length, df.spectral_gap(law, grid, guess=guess) * time]


@pytest.mark.parametrize(
    ("kind", "method"),
    [("quartic", "descent"), ("stirred", "descent"), ("crowd", "descent"), ("crowd", "newton")],
)
@in_any_units("length", "time", drawn=2)
def test_rest_and_the_gap(kind, method, length, time):
    assert_close(at_rest(kind, method, length, time), at_rest(kind, method, 1, 1), 1e-6)


@pytest.mark.parametrize("method", ["descent", "newton"])
@in_any_units("level", drawn=2)
def test_a_constant_in_the_potential(method, level):
    assert_close(at_rest("crowd", method, 1, 1, level), at_rest("crowd", method, 1, 1), 1e-5)


@pytest.mark.parametrize("dim", [1, 2])
@in_any_units("length", "shift", drawn=2)
def test_measures_of_densities(dim, length, shift):
    @cache
    def results(length, shift):
        grid, first = grid_and_density(dim, length, shift)
        second, log_volume = grid.gaussian(length * (shift - 1), length), dim * np.log(length)
        law = energy("crowd", length, 1, length * shift)
        return (
            df.entropy(grid, first) - log_volume,
            df.free_energy(law, grid, first) / length**2 + log_volume / 2,
            df.kl_divergence(grid, first, second),
            df.wasserstein(grid, first, second) / length,
            df.interpolate(grid, first, second, 0.3) * length**dim,
            grid.histogram(grid.sample(first, 50, seed=0)) * length**dim,
        )

    for found, expected in zip(results(length, shift), results(1, 0), strict=True):
        assert_close(found, expected, 1e-4)


@in_any_units("length", "time", drawn=2)
def test_relaxation(length, time):
    def rate(length, time):
        law, (grid, start) = energy("quadratic", length, time), grid_and_density(1, length)
        run = df.fokker_planck(law, grid, start, 4 * time, record=9, keep=True)
        return df.relaxation(law, grid, run).rate * time

    assert_close(rate(length, time), rate(1, 1), 1e-6)


def network_problem(length, height):
    """Inputs times `length`, and targets times `height`."""
    net = rf.Network(height * START[:, 0], START[:, 1:] / length, activation="tanh")
    data = rf.Dataset(length * START[:6, :1], height * np.sin(START[:6, 0]))
    decay = {"a": 1.0, "w": (length * height) ** 2}
    return net, data, {"temperature": 0.5 * height**2, "weight_decay": decay}


@cache
def duality_gaps(length, height):
    net, data, options = network_problem(length, height)
    law = df.NetworkEnergy(net, data, **options)
    grid = df.Grid([(-4 * height, 4 * height), (-4 / length, 4 / length)], 12)
    certificate = df.duality_gap(law, grid, grid.gaussian(0, [height, 1 / length])).value
    estimate = df.duality_gap(net, data, **options).value
    return certificate / height**2, estimate / height**2, df.stationary(law, grid) * height / length


@in_any_units("length", "height", drawn=1)
def test_a_networks_gibbs_law(length, height):
    results = duality_gaps(length, height), duality_gaps(1, 1), (1e-8, 1e-2, 1e-6)
    for found, expected, tolerance in zip(*results, strict=True):
        assert_close(found, expected, tolerance)
