"""Each loss with its formula in torch, and a network's loss by that formula."""

from typing import Any, NamedTuple

import numpy as np
import rhoflow as rf
import torch


class Case(NamedTuple):
    loss: Any
    formula: Any  # of torch's (f, y), each (n, c), for each sample and output
    signs: bool
    outputs: int | None = 2
    has_fisher: bool = True


def python_loss():
    return rf.Loss(
        value=lambda f, y: np.sqrt(1 + (y - f) ** 2),
        residual=lambda f, y: (y - f) / np.sqrt(1 + (y - f) ** 2),
    )


CASES = {
    "square": Case("square", lambda f, y: (y - f) ** 2 / 2, False),
    "logistic": Case("logistic", lambda f, y: torch.log1p(torch.exp(-y * f)), True),
    "hinge": Case("hinge", lambda f, y: torch.relu(1 - y * f), True, has_fisher=False),
    "exponential": Case("exponential", lambda f, y: torch.exp(-y * f), True),
    "absolute": Case("absolute", lambda f, y: torch.abs(y - f), False, has_fisher=False),
    "huber": Case(
        rf.Huber(0.7),
        lambda f, y: torch.nn.functional.huber_loss(f, y, reduction="none", delta=0.7),
        False,
    ),
    "log_cosh": Case(
        rf.Loss(of_error=lambda e: np.logaddexp(e, -e) - np.log(2)),
        lambda f, y: torch.log(torch.cosh(y - f)),
        False,
    ),
    "cauchy": Case(
        rf.Loss(of_error=lambda e: np.log1p(e**2)),
        lambda f, y: torch.log1p((y - f) ** 2),
        False,
        has_fisher=False,
    ),
    "squared_hinge": Case(
        rf.Loss(of_margin=lambda m: np.maximum(0.3 - m, 0) ** 2),
        lambda f, y: torch.relu(0.3 - y * f) ** 2,
        True,
    ),
    "soft_min": Case("soft_min", lambda f, y: torch.exp(-y * f), True, None, has_fisher=False),
    "python": Case(python_loss(), lambda f, y: torch.sqrt(1 + (y - f) ** 2), False),
}


def problem(name, *, weighted=False, activation="tanh", samples=11, width=5, dim=3, dtype=float):
    """A network, and a data set under this loss. Its weights are whole, and one of them is 0."""
    case, rng = CASES[name], np.random.default_rng(0)
    X = rng.normal(size=(samples, dim))
    y = rng.normal(size=samples if case.outputs is None else (samples, case.outputs))
    weights = np.r_[3, 0, rng.integers(1, 4, samples - 2)] if weighted else None
    net = rf.Network.random(
        width, dim, activation, outputs=case.outputs, bias=True, alpha=2.0, seed=1, dtype=dtype
    )
    return net, rf.Dataset(X, np.sign(y) if case.signs else y, loss=case.loss, weights=weights)


def predictions(net, data, theta):
    outputs, sigma = net.outputs or 1, getattr(torch, str(net.activation))
    z = torch.tensor(data.X) @ theta[:, outputs:-1].T + theta[:, -1]
    return net.alpha * sigma(z) @ theta[:, :outputs] / net.width


def total(name, data, f, rows=slice(None)):
    """L on these rows, at the predictions f of all of them."""
    y = torch.tensor(data.y, dtype=torch.float64).reshape(f.shape)
    weights = torch.tensor(np.ones(len(data)) if data.weights is None else data.weights)
    weights = (weights / weights.mean())[rows]
    mean = (weights * CASES[name].formula(f, y).sum(dim=1)[rows]).mean()
    return torch.log(mean / weights.mean()) if name == "soft_min" else mean


def velocity(name, net, data, theta, rows=slice(None)):
    theta = torch.tensor(theta, dtype=torch.float64, requires_grad=True)
    total(name, data, predictions(net, data, theta), rows).backward()
    return -theta.grad.numpy() * net.width / net.alpha**2
