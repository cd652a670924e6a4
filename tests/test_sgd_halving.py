"""SGD's default step is halved after a blow-up, wherever in the run that happens."""

import numpy as np
import rhoflow as rf
from rhoflow.runs.fixed_steps import Attempt
from rhoflow.training.sgd_stepper import SgdStepper


def test_a_blow_up_in_the_short_last_step_halves_the_step(monkeypatch):
    X = np.random.default_rng(0).normal(size=(20, 3))
    net, data = rf.Network.random(8, 3, "tanh", seed=0), rf.Dataset(X, np.tanh(X[:, 0]))
    step = rf.sgd(net, data, 0.0, batch=None).stats["step"]
    t, attempt = 10.25 * step, SgdStepper.attempt
    expected = rf.sgd(net, data, t, batch=None, step=step / 2, record=2)

    def fail_in_the_last_step(stepper, count):
        if stepper.step == step and stepper.committed + count > stepper.full_steps:
            return Attempt(0)
        return attempt(stepper, count)

    monkeypatch.setattr(SgdStepper, "attempt", fail_in_the_last_step)
    run = rf.sgd(net, data, t, batch=None, record=2)
    assert run.stats["step"] == step / 2
    np.testing.assert_array_equal(run.final.theta, expected.final.theta)
