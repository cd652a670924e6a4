"""A network's quantities and dynamics, with its inputs, targets and time in other units.

Inputs times `length` go with w over it, and targets times `height` with a times it. Rates and
weight decay then take the units that keep the equations as they were.
"""

from functools import cache

import numpy as np
import pytest
import rhoflow as rf
from units import assert_close, in_any_units

RNG = np.random.default_rng(0)
X, THETA = RNG.normal(size=(40, 3)), RNG.normal(size=(6, 5))
Y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2
COV = np.cov(X[:8].T)


def wave(z):
    return np.sin(z) + z / 2


ACTIVATIONS = {"relu": "relu", "tanh": "tanh", "erf": "erf", "fitted": rf.activation(wave)}


def units_of_theta(length, height):
    return np.array([height, *[1 / length] * 3, 1])


def network(kind, length=1.0, height=1.0, rows=slice(None), **options):
    a, *w, b = (THETA[rows] * units_of_theta(length, height)).T
    return rf.Network(a, np.transpose(w), b, activation=ACTIVATIONS[kind], **options)


def problem(kind, length=1.0, height=1.0):
    """A kind is an activation, on a data set or on a Gaussian population."""
    name, _, population = kind.partition(" ")
    if not population:
        return network(name, length, height), rf.Dataset(length * X, height * Y)
    teacher = network(name, length, -height, slice(2))
    data = rf.GaussianTeacher(teacher, cov=length**2 * COV / 9, noise=0.1 * height)
    return network(name, length, height), data


def rates(length, height, time=1.0):
    return {"a": 1 / time, "w": (length * height) ** -2 / time, "b": height**-2 / time}


def motion(length, height, time):
    decay = {"a": 0.01, "w": 0.01 * (length * height) ** 2, "b": 0.01 * height**2}
    return {"rates": rates(length, height, time), "weight_decay": decay, "record": 2}


KINDS = ["relu", "tanh", "fitted", "relu population", "erf population", "tanh population"]


@pytest.mark.parametrize("kind", KINDS)
@in_any_units("length", "height")
def test_the_loss_and_its_derivatives(kind, length, height):
    plain, scaled, units = (
        problem(kind),
        problem(kind, length, height),
        units_of_theta(length, height),
    )
    assert_close(scaled[0](length * X) / height, plain[0](X))
    for quantity in (rf.loss, rf.potential, rf.interaction, rf.first_variation):
        assert_close(quantity(*scaled) / height**2, quantity(*plain))
    assert_close(rf.velocity(*scaled) * units / height**2, rf.velocity(*plain))
    units, direction = np.tile(units, 6), THETA[::-1].ravel()
    for matrix in (rf.hessian, rf.fisher):
        found = units * (matrix(*scaled) @ (units * direction)) / height**2
        assert_close(found, matrix(*plain) @ direction, 1e-7)


@in_any_units("length", "height")
def test_hessian_blocks(length, height):
    units = units_of_theta(length, height)
    found = rf.hessian_blocks(network("tanh", length, height), length * X[0])
    assert_close(found * np.outer(units, units) / height, rf.hessian_blocks(network("tanh"), X[0]))


@in_any_units("length", "height")
def test_radial_and_custom_units(length, height):
    def results(unit, length, height):
        net = rf.Network(height * THETA[:, 0], length * THETA[:, 1:4], activation=unit)
        data, units = rf.Dataset(length * X, height * Y), np.tile([height, *[length] * 3], 6)
        run = rf.sgd(net, data, 1, step=0.1, rates={"w": (length / height) ** 2}, seed=0, record=2)
        return run.loss / height**2, units * (rf.hessian(net, data) @ units) / height**2

    def bump(length):
        def value(x, w):
            return np.exp(-np.square(x[:, None] - w).sum(axis=2) / (2 * length**2))

        return rf.Unit(value, lambda x, w: value(x, w)[..., None] * (x[:, None] - w) / length**2)

    for make in (rf.Radial, bump):
        both = results(make(length), length, height), results(make(1), 1, 1)
        for found, expected in zip(*both, strict=True):
            assert_close(found, expected, 1e-7)


@in_any_units("size", "height")
def test_sharpness_and_optimality_of_a_homogeneous_network(size, height):
    """ReLU's θ times `size`, and α over its square, give the same function."""

    @cache
    def results(size, height):
        net = network("relu", alpha=height / size**2).replace(theta=size * THETA)
        data, options = rf.Dataset(X, height * Y), {"starts": 8, "seed": 0}
        return (
            rf.sharpness(net, data) / size**2,
            rf.optimality_gap(net, data, **options) / (height * size**2),
            rf.lowest_particle(net, data, **options).theta / size,
            rf.natural_step(net, data, damping=0.1 * size**2) / size,
            rf.natural_step(net, data, damping=0.1 * size**2, method="kfac") / size,
            rf.kernel_alignment(data, centered=True)(net),
            rf.kernel_drift(net, X)(net.replace(theta=size * THETA[::-1] * 1.1)),
        )

    for found, expected in zip(results(size, height), results(1, 1), strict=True):
        assert_close(found, expected, 1e-5)


DYNAMICS = {
    "batch 1": (rf.sgd, {"seed": 0}),
    "momentum": (rf.sgd, {"seed": 0, "batch": 4, "optimizer": rf.Momentum()}),
    "sphere": (rf.sgd, {"seed": 0, "sphere": True}),
    "langevin": (rf.langevin, {"seed": 0}),
}


@pytest.mark.parametrize("kind", ["relu", "tanh", "erf population"])
@pytest.mark.parametrize("name", DYNAMICS)
@in_any_units("length", "height", "time")
def test_sgd_and_langevin_at_a_given_step(name, kind, length, height, time):
    def end(length, height, time):
        dynamic, options = DYNAMICS[name]
        options = options | motion(length, height, time) | {"step": 0.02 * time}
        if dynamic is rf.langevin:
            options["temperature"] = 0.01 * height**2
        run = dynamic(*problem(kind, length, height), 0.2 * time, **options)
        return run.final.theta / units_of_theta(length, height) - THETA

    assert_close(end(length, height, time), end(1, 1, 1))


@pytest.mark.parametrize("kind", ["relu", "tanh"])
@pytest.mark.parametrize("options", [{}, {"batch": None}, {"temperature": 0.01}], ids=str)
@in_any_units("length", "height", "time")
def test_the_default_step(kind, options, length, height, time):
    def step(length, height, time):
        heat = {"temperature": options.get("temperature", 0) * height**2}
        given = options | heat | motion(length, height, time)
        return (
            rf.sgd(*problem(kind, length, height), time / 100, seed=0, **given).stats["step"] / time
        )

    # It is rounded down to 1, 2 or 5 times a power of ten.
    assert 1 / 2.6 < step(length, height, time) / step(1, 1, 1) < 2.6


@in_any_units("length", "height")
def test_the_free_energy_of_particles(length, height):
    def run(length, height):
        theta = np.random.default_rng(0).normal(size=(200, 5)) * units_of_theta(length, height)
        net, data = problem("tanh", length, height)
        options = motion(length, height, 1) | {"temperature": 0.1 * height**2, "step": 0.01}
        return rf.langevin(net.replace(theta=theta), data, 0.01, seed=0, **options)

    found, expected = run(length, height), run(1, 1)
    log_volume = np.log(units_of_theta(length, height)).sum()
    assert_close(found["entropy"] - log_volume, expected["entropy"], 1e-7)
    assert_close(found["free_energy"] / height**2 + 0.1 * log_volume, expected["free_energy"], 1e-7)


@cache
def flowed(kind, length, height, time):
    run = rf.gradient_flow(*problem(kind, length, height), time, **motion(length, height, time))
    return run.predict(length * X) / height


@pytest.mark.parametrize("kind", ["relu", "tanh", "erf population"])
@in_any_units("length", "height", "time")
def test_the_flow(kind, length, height, time):
    assert_close(flowed(kind, length, height, time), flowed(kind, 1, 1, 1), 3e-4)


def infinite(activation, length, height):
    return rf.InfiniteNetwork(3, activation, a_std=height, w_std=0.5 / length, b_std=0.5)


@pytest.mark.parametrize("activation", ["relu", "erf", "tanh", "gelu"])
@in_any_units("length", "height", "time")
def test_kernels(activation, length, height, time):
    @cache
    def results(length, height, time):
        law, given = infinite(activation, length, height), rates(length, height, time)
        found, x = [], length * X[:8]
        for model in (law, law.sample(8, seed=0)):
            found += [rf.nngp(model, x) / height**2, time * rf.ntk(model, x, rates=given)]
            found.append(time * (rf.ntk_operator(model, x, rates=given) @ Y[:8]))
        spectrum = rf.ntk_spectrum(law, 3, radius=length, rates=given)
        return [*found, time * spectrum.eigenvalues]

    for found, expected in zip(results(length, height, time), results(1, 1, 1), strict=True):
        assert_close(found, expected, 1e-7)


@cache
def kernel_limit(kind, t, length, height, time):
    models = {
        "infinite": infinite("relu", length, height),
        "finite": network("tanh", length, height),
        "features": network("tanh", length, height, trainable="a"),
    }
    options = {"rates": rates(length, height, time), "ridge": 0.01 / time, "record": 2}
    run = rf.kernel_flow(models[kind], rf.Dataset(length * X, height * Y), t * time, **options)
    found = run.predict(length * X[:5] / 2) / height
    if kind == "infinite":
        return np.r_[found, run.final.variance(length * X[:5] / 2) / height**2]
    return found


@pytest.mark.parametrize("kind", ["infinite", "finite", "features"])
@pytest.mark.parametrize("t", [3, np.inf])
@in_any_units("length", "height", "time")
def test_the_kernel_flow(kind, t, length, height, time):
    assert_close(kernel_limit(kind, t, length, height, time), kernel_limit(kind, t, 1, 1, 1), 1e-5)


@in_any_units("length", "time")
def test_the_kernel_flow_of_classes(length, time):
    def end(length, time):
        data = rf.Dataset(length * X, np.sign(Y), loss="logistic")
        law, given = infinite("erf", length, 1), rates(length, 1, time)
        return rf.kernel_flow(law, data, 3 * time, rates=given, record=2).predict(data.X)

    assert_close(end(length, time), end(1, 1), 1e-5)


@cache
def mean_field(length, height, time):
    law, data = infinite("tanh", length, height), rf.Dataset(length * X[:8], height * Y[:8])
    run = rf.mean_field(law, data, time / 2, tol=0.05 * height**2, **motion(length, height, time))
    return run.predict(data.X) / height


@in_any_units("length", "height", "time", drawn=1)
def test_the_mean_field_limit(length, height, time):
    assert_close(mean_field(length, height, time), mean_field(1, 1, 1), 1e-2)


@pytest.mark.parametrize("kind", ["tanh", "relu", "erf population"])
@in_any_units("length", "height")
def test_the_undamped_natural_step(kind, length, height):
    """It is the same change of the function in any parameterisation."""

    def change(length, height):
        net, data = problem(kind, length, height)
        step = rf.natural_step(net.replace(theta=net.theta[:3]), data, damping=0)
        step, start = step / units_of_theta(length, height), network(kind.split()[0], rows=slice(3))
        ends = [start.replace(theta=start.theta + h * step)(X) for h in (1e-5, -1e-5)]
        return ends[0] - ends[1]

    assert_close(change(length, height), change(1, 1), 1e-4)


@pytest.mark.parametrize("method", ["exact", "kfac", "adaptive"])
@in_any_units("size", "height")
def test_natural_gradient_in_time(method, size, height):
    def end(size, height):
        net = network("relu", alpha=height / size**2).replace(theta=size * THETA)
        options = {"method": method, "seed": 0, "record": 2, "damping": 0.1 * size**2}
        return (
            rf.natural_gradient(net, rf.Dataset(X, height * Y), 0.2, **options).final.theta / size
        )

    assert_close(end(size, height) - THETA, end(1, 1) - THETA, 1e-5)


@in_any_units("length", "height")
def test_natural_gradient_as_an_optimiser(length, height):
    teacher = network("tanh", length, height, slice(2))
    start = teacher.replace(theta=teacher.theta * (1 + 0.3 * np.tanh(THETA[2:4])))
    run = rf.natural_gradient(start, rf.Dataset(length * X, teacher(length * X)))
    assert run.stats["converged"]
    assert run.loss[-1] < 1e-9 * height**2


@in_any_units("length", "height")
def test_hermite_coefficients(length, height):
    for function in (np.tanh, np.abs):
        found = rf.hermite_coefficients(
            lambda z, f=function: height * f(z / length), 4, scale=length
        )
        assert_close(found / height, rf.hermite_coefficients(function, 4), 1e-8)


@in_any_units("length", "height")
def test_activations_of_any_size(length, height):
    z, knots = np.linspace(-3, 3, 25) + 0.01, np.array([-1.0, 0.5, 2.0])

    def activations(length, height):
        yield rf.PiecewiseLinear(length * knots, height * np.cos(knots))
        yield rf.Polynomial(height * knots / length ** np.arange(3))
        yield rf.activation(lambda z: height * np.tanh(z / length))

    for found, expected in zip(activations(length, height), activations(1, 1), strict=True):
        assert found.kinked == expected.kinked
        for order in (0, 1):
            assert_close(
                found(length * z, order) * length**order / height, expected(z, order), 1e-8
            )


@in_any_units("time")
def test_log_times(time):
    assert_close(rf.log_times(100 * time, 9, first=time) / time, rf.log_times(100, 9, first=1))


@in_any_units("height", "time", drawn=1)
def test_the_reduced_equations(height, time):
    @cache
    def losses(height, time):
        options = {"rates": rates(1, height, time), "record": 2}
        student = rf.Network(THETA[:3, 0], THETA[:3, 1:4], activation="erf", alpha=height)
        teacher = rf.GaussianTeacher(student.replace(w=THETA[3:, 1:4]))
        target = rf.MultiIndex(3, lambda z: height * z[:, 0] * (1 + z[:, 1]), 2, inputs="hypercube")
        law = rf.InfiniteNetwork(3, "tanh", a_std=height, b_std=0.5)
        radial = rf.InfiniteNetwork(9, "relu", b_std=0.5)
        classes = {"width": 4, "rates": 1 / time, "record": 2}
        return [
            rf.reduced.saad_solla(student, teacher, 1, record=2).loss / height**2,
            rf.reduced.multi_index(law, target, time, width=4, **options).loss / height**2,
            rf.reduced.two_gaussians(radial, rf.TwoGaussians(9, 0.5), time, **classes).loss,
        ]

    for found, expected in zip(losses(height, time), losses(1, 1), strict=True):
        assert_close(found, expected, 1e-3)


@in_any_units("height", drawn=1)
def test_the_measured_bound(height):
    @cache
    def bound(height):
        law, data = rf.InfiniteNetwork(3, "tanh", alpha=height), rf.Dataset(X, height * Y)
        sizes = {"widths": [2, 4], "steps": [0.05], "dims": [3], "repeats": 2}
        return rf.measure_bound(lambda dim: (law, data), 0.2, **sizes)

    assert_close(bound(height).errors["error"] / height, bound(1).errors["error"], 1e-4)
    assert_close(bound(height).rates["rate"], bound(1).rates["rate"], 1e-3)


@pytest.mark.parametrize("size", [1e-9, 1e-6, 1e6, 1e9])
def test_the_flow_on_a_population_whose_a_and_w_are_far_apart(size):
    found, expected = (flowed("erf population", each, each, 1) for each in (size, 1))
    assert_close(found, expected, 3e-4)
