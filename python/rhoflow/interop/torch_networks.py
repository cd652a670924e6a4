"""Converts a network to a `torch.nn.Sequential` and back. This module imports torch.

The first layer holds w and b. The last layer's weights are α mᵢ aᵢ.
"""

from typing import Any

import numpy as np
import torch
from torch import nn

from .._base import checks as check
from ..models.activations import Activation, activation, ridge_activation
from ..models.network import Network, checked_network
from .torch_activations import as_module


def to_torch(net: Network) -> nn.Sequential:
    """The work of `Network.to_torch`, which documents it."""
    middle = as_module(checked_network("net", net).activation)
    # Layers on the "meta" device draw no initial weights, so torch's generator is left as it is.
    first = nn.Linear(net.dim, net.width, bias=net.has_bias, device="meta")
    last = nn.Linear(net.width, net.outputs or 1, bias=False, device="meta")

    def parameter(part: str, values: Any) -> nn.Parameter:
        return nn.Parameter(
            torch.tensor(np.array(values, net.dtype, order="C")),
            requires_grad=part in net.trainable,
        )

    first.weight = parameter("w", net.w)
    last.weight = parameter("a", net.alpha * net.mass * net.a_matrix.T)
    if net.has_bias:
        first.bias = parameter("b", net.b)
    return nn.Sequential(first, middle.to(first.weight.dtype), last)


def from_torch(module: Any, alpha: float | None) -> Network:
    """The work of `Network.from_torch`, which documents it."""
    layers: list[Any] = list(module) if isinstance(module, nn.Sequential) else []
    if len(layers) != 3 or not all(isinstance(layer, nn.Linear) for layer in layers[::2]):
        raise TypeError(f"module must be Sequential(Linear, an activation, Linear), not {module!r}")
    first, middle, last = layers
    parts = {"a": last.weight, "w": first.weight, "b": first.bias}
    trainable = [name for name, part in parts.items() if part is not None and part.requires_grad]
    sigma = ridge_activation(activation(middle))
    w, outer = check.floats("w", first.weight.cpu()), check.floats("a", last.weight.cpu()).T
    b = None if first.bias is None else check.floats("b", first.bias.cpu())
    if last.bias is not None and last.bias.any():
        # The last bias becomes one more particle. Its w is 0, so its unit is the constant σ(b).
        constant_bias = _bias_of_constant_unit(sigma)
        w, b = (
            np.pad(w, ((0, 1), (0, 0))),
            np.append(np.zeros(len(w)) if b is None else b, constant_bias),
        )
        outer = np.vstack(
            [outer, check.floats("the last bias", last.bias.cpu()) / sigma(constant_bias)]
        )
    scale = len(w) if alpha is None else check.positive("alpha", alpha)
    a = outer * (len(w) / scale)
    net = Network(
        a[:, 0] if a.shape[1] == 1 else a, w, b, activation=sigma, alpha=scale, trainable=trainable
    )
    _check_outputs(module, net)
    return net


def _bias_of_constant_unit(sigma: Activation) -> float:
    """A bias near 0 at which σ is neither small nor at a jump, so that one can divide by σ(b)."""
    for reach in 4.0 ** np.arange(10):
        places = reach * np.array([1.0, -1.0, 2.0, -2.0, 0.0])
        below, at, above = (sigma(places + shift * reach) for shift in (-1e-3, 0, 1e-3))
        sizes = np.where(np.abs(above - below) < 0.1 * np.abs(at), np.abs(at), 0)
        if sizes.max() > 1e-6 * np.abs(sigma(4 * places)).max():
            return float(places[sizes.argmax()])
    raise ValueError(f"the last bias needs a unit that is not 0, but {sigma!r} is 0 everywhere")


def _check_outputs(module: nn.Sequential, net: Network) -> None:
    """Refuse a module whose outputs differ from the network's on a few random inputs.

    A hook, or a subclass with a `forward` of its own, can make a module compute something other
    than its three layers.
    """
    weight = next(module.parameters())
    longest_w = float(np.linalg.norm(net.w, axis=1).max()) or 1.0
    X = (np.random.default_rng(0).normal(size=(16, net.dim)) * 3 / longest_w).astype(net.dtype)
    modes = [(layer, layer.training) for layer in module.modules()]
    try:
        with torch.no_grad():
            theirs = check.floats("the outputs", module.eval()(torch.tensor(X).to(weight)).cpu())
    finally:
        for layer, training in modes:
            layer.training = training
    ours = net(X).reshape(len(X), -1)
    values = np.abs(net.unit_values(X.astype(float)))
    terms = net.alpha * values.max() * np.abs(net.a_matrix).mean(axis=0)
    allowed = max(100 * torch.finfo(weight.dtype).eps, 1e-6) * terms
    # Rounding may take a sample or two to the other side of a jump in σ.
    if theirs.shape != ours.shape or (np.abs(theirs - ours) > allowed).any(axis=1).sum() > 2:
        raise TypeError(
            "module does not give the outputs of its three layers in turn; a hook or a forward "
            "method of its own cannot be converted"
        )
