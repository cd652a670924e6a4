"""Steps that are tiny for float32, or that a default or a taming has to keep stable."""

import numpy as np
import pytest
import rhoflow as rf
from every_dynamic import assert_same
from numpy.testing import assert_array_equal
from reference import problem
from rhoflow import diffusion as df
from units import assert_close, in_any_units


def in_both_precisions(net, data, t, **options):
    starts = net, net.replace(theta=net.theta.astype(float))
    return [rf.sgd(start, data, t, seed=0, record=2, **options) for start in starts]


@pytest.mark.parametrize("dim", [3, 20])
@pytest.mark.parametrize("options", [{"batch": None}, {"batch": 1}, {"sphere": True}], ids=str)
def test_float32_does_not_stall_near_a_fit(dim, options):
    net, data = problem(16, 8, dim, dtype=np.float32)
    near = rf.Dataset(data.X, net(data.X) + 1e-4 * np.sign(data.y))
    single, double = in_both_precisions(net, near, 3, step=1e-5, **options)
    assert double.loss[-1] < 0.85 * double.loss[0]
    assert single.loss[-1] == pytest.approx(double.loss[-1], rel=0.02)


@pytest.mark.parametrize("dim", [3, 20])
def test_float32_keeps_a_weight_decay_below_its_last_place(dim):
    net, data = problem(16, 8, dim, dtype=np.float32, trainable=["w"], a_std=0)
    end = rf.sgd(net, data, 100, step=1e-3, weight_decay=1e-6, seed=0, record=2).final
    assert_close(net.w - end.w, 1e-4 * net.w, 0.01)
    assert_array_equal(end.b, net.b)


@pytest.mark.parametrize("options", [{"batch": 1}, {"batch": 3, "sphere": True}], ids=str)
@pytest.mark.parametrize("dim", [3, 70])
def test_float32_rounding_is_the_same_across_records_threads_and_a_save(options, dim, path):
    net, data = problem(700, 21, dim, dtype=np.float32)
    options = options | {"step": 1e-5, "seed": 0}
    with rf.threads(1):
        rf.sgd(net, data, 1.03e-3, record=7, **options).save(path)
    with rf.threads(2):
        whole = rf.sgd(net, data, 3e-3, record=2, **options)
    assert_array_equal(rf.load(path).resume(3e-3).final.theta, whole.final.theta)


def test_cold_float32_particles_do_not_stall():
    energy, start = df.Energy(df.Quadratic(1, 1), temperature=0), np.full((2, 1), 1.001, "f")
    end = df.simulate(energy, start, 1, step=1e-5, record=2).final
    assert end.dtype == np.float32
    assert_close(end - 1, (start - 1) / np.e, 1e-3)


def faint_inputs(activation, seed):
    """Weights must grow twentyfold to read these inputs, which the start gives no sign of."""
    G = np.random.default_rng(seed).normal(size=(200, 20))
    net = rf.Network.random(32, 20, activation, bias=True, seed=seed)
    return net, rf.Dataset(0.05 * G, np.tanh(G[:, 0]))


POLYNOMIALS = [rf.Polynomial([0, 0, 1]), rf.Polynomial.hermite(3), rf.Polynomial.hermite(4)]


@pytest.mark.parametrize("activation", POLYNOMIALS, ids=["square", "He3", "He4"])
@pytest.mark.parametrize("seed", range(3))
def test_the_default_step_is_stable_on_faint_inputs(activation, seed):
    run = rf.sgd(*faint_inputs(activation, seed), 500, seed=seed, record=11)
    assert run.loss[-1] < 0.2 * run.loss[0]
    assert run.loss.max() < 2 * run.loss[0]


@pytest.mark.parametrize("is_population", [False, True])
def test_a_halved_step_is_the_same_across_records_and_a_save(is_population, path):
    net, data = faint_inputs(POLYNOMIALS[1], 0)
    if is_population:
        teacher = rf.Network([1.0], 20 * np.eye(1, 20), activation="linear")
        data = rf.GaussianTeacher(teacher, cov=0.05**2 * np.eye(20))
    times = [0, 1, 30.3, 100]
    whole = rf.sgd(net, data, 100, seed=0, record=times)
    assert whole.stats["step"] < rf.sgd(net, data, 0).stats["step"]
    assert_array_equal(rf.sgd(net, data, 100, seed=0, record=17).final.theta, whole.final.theta)
    rf.sgd(net, data, whole.times[2], seed=0, record=whole.times[:3]).save(path)
    assert_same(rf.load(path).resume(100, record=times), whole)


def test_a_halved_step_keeps_the_clock():
    net, data = faint_inputs(POLYNOMIALS[0], 0)
    run = rf.sgd(net, data, 100, batch=None, record=6)
    first, last = rf.sgd(net, data, 0, batch=None).stats["step"], run.stats["step"]
    assert 100 / first < run.stats["steps"] < 100 / last
    assert_close(run.loss, rf.sgd(net, data, 100, step=last, batch=None, record=6).loss, 1e-3)


def quartic(length=1.0, time=1.0):
    return df.Energy(
        df.Polynomial([0, 0, 0, 0, 0.25 / length**2 / time]), temperature=length**2 / time
    )


@pytest.mark.parametrize("start", [0.0, 5.0, 1e6])
@in_any_units("length", "time")
def test_a_tamed_path_is_the_same_in_any_units(start, length, time):
    def end(length, time):
        options = {"step": 0.1 * time, "method": "tamed", "seed": 0, "record": 2}
        x = np.full((40, 2), start * length)
        return df.simulate(quartic(length, time), x, 10 * time, **options).final / length

    assert_close(end(length, time), end(1, 1))
    assert abs(end(1, 1)).max() < 4


def test_tamed_particles_from_far_out_reach_the_gibbs_law(dtype):
    x = np.full((20_000, 1), 6e-9 * 100, dtype)
    end = df.simulate(quartic(6e-9), x, 4, step=0.01, method="tamed", seed=0, record=2).final
    assert np.mean((end / 6e-9) ** 4) == pytest.approx(1, abs=0.05)  # E[x V′] = τ


def test_taming_leaves_a_stable_step_alone(rng):
    x, options = rng.normal(size=(50, 2)), {"step": 0.01, "seed": 0, "record": 2}
    tamed = df.simulate(quartic(), x, 1, method="tamed", **options).final
    assert_array_equal(tamed, df.simulate(quartic(), x, 1, **options).final)


@pytest.mark.parametrize(
    "energy",
    [
        df.Energy(lambda x: np.exp(x**2).sum(axis=1)),
        df.Energy(df.Quadratic(), df.Polynomial([0, 0, 0, 0, 1])),
        df.Energy(df.Quadratic(), lambda x: np.square(x).sum(axis=1) ** -6.0),
    ],
    ids=["exponential", "steep attraction", "hard core"],
)
def test_tamed_particles_stay_in_steep_energies(energy, rng):
    x = 2 * rng.normal(size=(20, 2))
    assert (
        abs(df.simulate(energy, x, 10, step=0.1, method="tamed", seed=0, record=2).final).max() < 12
    )
