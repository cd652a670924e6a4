"""Inputs that could be taken for something else are refused, or read as they were meant."""

from functools import partial

import numpy as np
import pytest
import rhoflow as rf
from reference import problem
from rhoflow import diffusion as df
from scipy import interpolate, special

LINE = df.Grid([(-3, 3)], 200)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: df.Energy(None, temperature=lambda x: 1 + x**2), "'x' names a position"),
        (lambda: df.Energy(None, temperature=[1, lambda pos, t: 1]), "'pos' names a position"),
        (lambda: df.Energy(None, temperature=partial(lambda k, x: k * x, 2)), "a position"),
        (lambda: rf.sgd(*problem(3), 1, temperature=lambda theta: 1), "a position"),
        (lambda: rf.sgd(*problem(3), 1, schedule=lambda epoch: 0.9**epoch), "number of a step"),
        (lambda: df.Energy(None, lambda x, y: ((x - y) ** 2).sum(1)), "would be given the time"),
        (lambda: df.Energy(None, force=lambda x, v: -x - v), "would be given the time"),
        (lambda: df.Energy(None, force=lambda t, x: -x * t), "the points first"),
    ],
)
def test_a_function_whose_argument_is_not_the_time_is_refused(call, message):
    with pytest.raises(TypeError, match=message):
        call()


@pytest.mark.parametrize(
    "ramp",
    [
        lambda s: 1 + s,
        interpolate.CubicSpline([0, 1], [1, 2]),
        partial(np.interp, xp=[0, 1], fp=[1, 2]),
        np.polynomial.Polynomial([1, 1]),
    ],
)
def test_a_librarys_function_of_x_is_a_function_of_time(ramp):
    wide = df.Grid([(-15, 15)], 300)
    run = df.fokker_planck(df.Energy(None, temperature=ramp), wide, wide.gaussian(), 1, record=2)
    assert run["variance"][-1, 0] == pytest.approx(4, 1e-4)  # 1 + 2∫τ dt


@pytest.mark.parametrize("function", [df.wasserstein, partial(df.interpolate, s=0.5)])
def test_transport_refuses_unequal_masses(function):
    first, second = LINE.gaussian(-1, 0.3), LINE.gaussian(1, 0.3)
    with pytest.raises(ValueError, match=r"mass 1 and second has mass 0\.7"):
        function(LINE, first, 0.7 * second)
    np.testing.assert_allclose(
        function(LINE, 1e-9 * first, 1e-9 * second), function(LINE, first, second), atol=1e-9
    )


@pytest.mark.parametrize(("mean", "std"), [(5, 0.5), (-3, 0.1), (0, 30)])
def test_a_gaussian_that_the_box_cannot_hold_is_refused(mean, std):
    outside = special.ndtr((-3 - mean) / std) + special.ndtr((mean - 3) / std)
    with pytest.raises(ValueError, match=f"{outside:.0%} of its mass outside .* axis 1"):
        df.Grid([(-100, 100), (-3, 3)], 20).gaussian([0, mean], std)


@pytest.mark.parametrize("std", [0.2, 1.5, 1e9])
def test_a_periodic_axis_wraps_gaussians_and_particles(std, rng):
    ring = df.Grid([(0, 2 * np.pi)], 64, periodic=True)
    k = np.arange(1, 60)[:, None]
    waves = np.exp(-((k * std) ** 2) / 2) * np.cos(k * (ring.axes[0] - 50))
    np.testing.assert_allclose(ring.gaussian(50, std), (0.5 + waves.sum(0)) / np.pi, atol=1e-12)
    x = rng.uniform(0, 2 * np.pi, (100, 1))
    np.testing.assert_array_equal(ring.histogram(x - 4 * np.pi), ring.histogram(x))


@pytest.mark.parametrize(
    "function", [special.softmax, lambda z: z / np.abs(z).max(), lambda z: z - z.mean(), np.sort]
)
def test_an_activation_that_couples_its_entries_is_refused(function):
    with pytest.raises(TypeError, match="depends on the others"):
        rf.activation(function)
