"""Each loss, with row weights, under the optimizers and protocols of `sgd`."""

import numpy as np
import pytest
import rhoflow as rf
import torch
from every_dynamic import assert_same
from loss_cases import CASES, problem, total
from sgd_loop import LABEL_NOISE, Loop, uniforms

RULES = [rf.Momentum(0.7, nesterov=True), rf.AdamW(0.3, eps=1e-2), rf.SAM(0.2), rf.Muon(0.6)]
IN_PYTHON = ("python", "soft_min")


class LossLoop(Loop):
    """The NumPy loop, with its velocity from torch's derivative of the loss's formula."""

    def __init__(self, name, net, data, **options):
        super().__init__(net, data, **options)
        self.name = name

    def drift(self, theta, clip=np.inf):
        net, data, batch, dropout = (
            self.net,
            self.data,
            self.option("batch"),
            self.option("dropout"),
        )
        rows = (self.count // self.option("reuse", 1) * batch + np.arange(batch)) % len(data)
        kept = np.ones((len(data), net.width))
        kept[rows] = uniforms(self.option("seed"), self.count, batch, net.width) >= dropout
        if self.option("label_noise"):
            y = data.y.copy()
            y[rows] += self.option("label_noise") * self.normals(LABEL_NOISE, y[rows].shape)
            data = rf.Dataset(data.X, y, weights=data.weights)
        theta, outputs = torch.tensor(theta, requires_grad=True), net.outputs or 1
        units = torch.tanh(torch.tensor(data.X) @ theta[:, outputs:-1].T + theta[:, -1])
        f = (units * torch.tensor(kept / (1 - dropout))) @ theta[:, :outputs]
        total(self.name, data, f * net.alpha / net.width, rows).backward()
        v = -theta.grad.numpy() * net.width / net.alpha**2
        return v * min(1, clip / np.linalg.norm(v))


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: type(rule).__name__)
@pytest.mark.parametrize("name", CASES)
def test_a_run_follows_the_loop_and_resumes_with_the_same_bits(name, rule, path):
    net, data = problem(name, weighted=True)
    options = {"optimizer": rule, "step": 0.05, "batch": 4, "order": "cyclic", "seed": 3}
    options |= {"steps": 6, "reuse": 2, "clip": 0.5}
    if name not in IN_PYTHON:
        options |= {"dropout": 0.25, "label_noise": 0 if CASES[name].signs else 0.3}
    whole = rf.sgd(net, data, record=7, **options)
    expected = LossLoop(name, net, data, **options).run()
    np.testing.assert_allclose(whole.final.theta, expected, rtol=0, atol=1e-9)
    rf.sgd(net, data, record=4, **options | {"steps": 3}).save(path)
    again = {"data": data} if name == "python" else {}
    assert_same(rf.load(path).resume(6, record=7, **again), whole)


@pytest.mark.parametrize("name", IN_PYTHON)
def test_dropout_is_refused_by_name_under_a_loss_in_python(name):
    with pytest.raises(ValueError, match="dropout cannot be used where Python"):
        rf.sgd(*problem(name), steps=1, batch=4, dropout=0.1)
