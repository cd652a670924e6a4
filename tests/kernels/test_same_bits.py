"""Threads, records and the end time never change the path."""

import numpy as np
import pytest
import rhoflow as rf
from reference import problem
from rhoflow.runs import driver

DYNAMICS = {
    "online": lambda *given, **more: rf.sgd(*given, step=0.001, seed=1, **more),
    "noisy": lambda *given, **more: rf.sgd(
        *given, step=0.01, batch=40, order="shuffle", temperature=0.01, seed=1, **more
    ),
    "adam": lambda *given, **more: rf.sgd(
        *given, step=0.01, batch=None, optimizer=rf.Adam(), **more
    ),
    "flow": lambda *given, **more: rf.gradient_flow(*given, tol=1e-3, sphere=True, **more),
}


@pytest.mark.parametrize("shape", [(3000, 150, 30), (20, 20_000, 5), (40_000, 10, 3)])
@pytest.mark.parametrize("name", DYNAMICS)
def test_on_any_number_of_threads(name, shape, dtype):
    net, data = problem(*shape, loss="softmax", outputs=3, dtype=dtype)
    results = []
    for count in (1, 2, 3):
        with rf.threads(count):
            run = DYNAMICS[name](net, data, 0.1, record=3)
            results.append((run.final.theta, run.loss, rf.velocity(net, data), net(data.X)))
    for other in results[1:]:
        for found, expected in zip(other, results[0], strict=True):
            np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("name", DYNAMICS)
def test_whatever_is_recorded_and_wherever_it_ends(name, activation, monkeypatch):
    net, data = problem(33, activation=activation)
    options = {"schedule": lambda t: 1 / (1 + t), "weight_decay": 0.1}
    short = DYNAMICS[name](net, data, 0.37, record=2, **options)
    monkeypatch.setattr(driver, "SECONDS_A_TURN", 0.0)
    long = DYNAMICS[name](net, data, 1, record=[0.01, 0.05, 0.13, 0.37, 0.9], keep=True, **options)
    np.testing.assert_array_equal(long.states[3].theta, short.final.theta)
