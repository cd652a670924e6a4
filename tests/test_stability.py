"""Default steps, blow-ups, and steps too small for the precision."""

import pickle
import re

import numpy as np
import pytest
import rhoflow as rf
from reference import problem

RAW = rf.datasets.penguins(rf.datasets.PENGUIN_MEASUREMENTS)
GAUSSIAN = np.random.default_rng(0).normal(size=(500, 20))
AWKWARD = {
    "grams beside millimetres": RAW,
    "a target in grams": rf.Dataset(RAW.X[:, :3], RAW.X[:, 3]),
    "a constant column": rf.Dataset(np.c_[GAUSSIAN, np.full(500, 300)], GAUSSIAN[:, 0]),
    "an outlier": rf.Dataset(
        GAUSSIAN * np.where(np.arange(500) == 7, 50, 1)[:, None], GAUSSIAN[:, 0]
    ),
    "large targets": rf.Dataset(GAUSSIAN, 1000 * np.abs(GAUSSIAN[:, 0])),
}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch": None},
        {"batch": 8, "optimizer": rf.Momentum()},
        {"optimizer": rf.Adam()},
        {"rates": {"w": 100.0}},
        {"schedule": lambda t: 50.0},
        {"weight_decay": 1e-3, "temperature": 1e-7},
    ],
)
@pytest.mark.parametrize("activation", ["relu", "tanh", rf.Polynomial([0, 0, 1])], ids=repr)
@pytest.mark.parametrize("name", AWKWARD)
def test_the_default_step_is_stable_on_unscaled_data(name, activation, options):
    data = AWKWARD[name]
    net = rf.Network.random(32, data.dim, activation, outputs=data.outputs, bias=True, seed=0)
    step = rf.sgd(net, data, 0, **options).stats["step"]
    run = rf.sgd(net, data, 3000 * step, seed=0, record=11, **options)
    assert run.loss.max() < 1.05 * run.loss[0]
    # Saturated tanh units learn over times of order 1, far beyond these steps; see the next test.
    assert activation == "tanh" or run.loss[-1] < run.loss[0]


def test_the_default_step_follows_the_flow_with_saturated_units():
    net = rf.Network.random(32, 4, "tanh", outputs=3, bias=True, seed=0)
    run, flow = rf.sgd(net, RAW, 2, seed=0), rf.gradient_flow(net, RAW, 2, tol=1e-2)
    assert run.loss[-1] < 0.98 * run.loss[0]
    assert run.loss[-1] == pytest.approx(flow.loss[-1], rel=0.03)


def test_the_default_step_is_not_needlessly_small():
    net, data = problem(50, 200, 10, "relu", trainable=["a"])
    edge = 2 / top_eigenvalue_of_a(net, data)
    assert edge / 50 < rf.sgd(net, data, 0, batch=None).stats["step"] < edge / 2


def top_eigenvalue_of_a(net, data):
    features = net.activation(data.X @ net.w.T + net.b).astype(float)
    return np.linalg.eigvalsh(features @ features.T / features.size)[-1]


@pytest.mark.parametrize(("excess", "steps"), [(1.05, 100), (1.05, 100_000), (100, 1000)])
@pytest.mark.parametrize("record", [2, 101])
def test_a_step_past_the_edge_raises_with_one_that_would_do(excess, steps, record, dtype):
    net, data = problem(activation="relu", trainable=["a"], dtype=dtype)
    step = excess * 2 / top_eigenvalue_of_a(net, data)
    with pytest.raises(rf.DivergenceError) as caught:
        rf.sgd(net, data, steps * step, step=step, batch=None, record=record)
    run = pickle.loads(pickle.dumps(caught.value)).run
    assert np.isfinite(run.final.theta).all()
    assert np.isfinite(run.loss).all()
    assert run.loss[-1] == rf.loss(run.final, data) > 1e4 * run.loss[0]

    advised = float(re.search(r"try step=(\S+)\.", str(caught.value))[1])
    calm = rf.sgd(net, data, 1000 * advised, step=advised, batch=None)
    assert (np.diff(calm.loss) < 1e-6).all()


@pytest.mark.parametrize("activation", ["linear", lambda z: z**3])
def test_batch_one_blows_up_cleanly(activation, dtype):
    net, data = problem(600, 21, 40, activation, dtype=dtype)
    with pytest.raises(rf.DivergenceError) as caught:
        rf.sgd(net, data, 1e4, step=0.3, seed=0, record=2)
    run = caught.value.run
    assert 0 < run.times[-1] < 100
    assert np.isfinite(run.final.theta).all()
    assert np.isfinite(run.loss).all()


def test_a_large_step_that_settles_is_no_error():
    net, data = problem(16, 8, 2, bias=False, a_std=4)
    z = data.X @ net.w.T
    inner = net.a * (1 - np.tanh(z) ** 2)
    kernel = np.tanh(z) @ np.tanh(z).T + inner @ inner.T * (data.X @ data.X.T)
    step = 3 / np.linalg.eigvalsh(kernel / z.size)[-1]
    run = rf.sgd(net, data, 3000 * step, step=step, batch=None, record=3001)
    assert (np.diff(run.loss) > 0).any()
    assert run.loss[-1] < run.loss[0] / 2


@pytest.mark.parametrize(
    "options",
    [
        {"step": 1e-8},
        {"step": 1e-8, "optimizer": rf.Adam()},
        {"step": 1e-8, "batch": None},
        {"step": 1e-6, "schedule": lambda t: 0.01},
        {"step": 1e-6, "rates": 0.01},
    ],
)
def test_updates_below_the_last_place_of_float32_add_up(options):
    net, data = problem(dtype=np.float32)
    single, double = (
        rf.sgd(start, data, 1e4 * options["step"], seed=0, record=2, **options).final.theta
        for start in (net, net.replace(theta=net.theta.astype(float)))
    )
    assert abs(single - double).max() < 0.01 * abs(double - net.theta).max()


@pytest.mark.parametrize(("dtype", "step"), [(np.float32, 1e-15), (np.float64, 1e-17)])
def test_updates_lost_in_rounding_are_refused(dtype, step):
    with pytest.raises(ValueError, match=r"loses in rounding; use .*a larger step"):
        rf.sgd(*problem(dtype=dtype), 1e6 * step, step=step, seed=0)


def test_a_float32_network_at_rest_may_stay_there():
    net, data = problem(dtype=np.float32)
    run = rf.sgd(net, rf.Dataset(data.X, net(data.X)), 1, step=0.01, seed=0)
    assert run.loss[-1] < 1e-12


def test_a_finite_blow_up_raises_with_noise_and_on_classes():
    with pytest.raises(rf.DivergenceError):
        rf.sgd(*problem(trainable=["a"]), 1000, step=50, batch=None, temperature=1e-8, seed=0)
    with pytest.raises(rf.DivergenceError):
        rf.sgd(*problem(loss="softmax", outputs=3), 100, step=1, weight_decay=3, seed=0)
