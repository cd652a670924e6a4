"""A network as a `torch.nn.Sequential`, and back. The last layer's weights are α mᵢ aᵢ."""

from typing import Any

import numpy as np
import torch
from torch import nn

from . import _checks as check
from .activations import activation
from .network import Network, checked_network
from .pytorch import as_module


def to_torch(net: Network) -> nn.Sequential:
    middle = as_module(checked_network("net", net).activation)
    # Made without memory, so that torch's own generator is left as it is.
    first = nn.Linear(net.dim, net.width, bias=net.has_bias, device="meta")
    last = nn.Linear(net.width, net.outputs or 1, bias=False, device="meta")

    def parameter(part: str, values: Any) -> nn.Parameter:
        return nn.Parameter(
            torch.tensor(np.array(values, net.dtype, order="C")), part in net.trainable
        )

    first.weight = parameter("w", net.w)
    last.weight = parameter("a", net.alpha * net.mass * net._outer.T)
    if net.has_bias:
        first.bias = parameter("b", net.b)
    return nn.Sequential(first, middle.to(first.weight.dtype), last)


def from_torch(module: Any, alpha: float | None) -> Network:
    layers: list[Any] = list(module) if isinstance(module, nn.Sequential) else []
    if len(layers) != 3 or not all(isinstance(layer, nn.Linear) for layer in layers[::2]):
        raise TypeError(f"module must be Sequential(Linear, an activation, Linear), not {module!r}")
    first, middle, last = layers
    parts = {"a": last.weight, "w": first.weight, "b": first.bias}
    trainable = [name for name, part in parts.items() if part is not None and part.requires_grad]
    sigma = activation(middle)
    w, outer = check.floats("w", first.weight.cpu()), check.floats("a", last.weight.cpu()).T
    b = None if first.bias is None else check.floats("b", first.bias.cpu())
    if last.bias is not None and last.bias.any():  # one more unit, which is constant
        places = np.array([1.0, -1.0, 2.0, -2.0, 0.0])
        place = places[np.abs(sigma(places)).argmax()]
        w, b = np.pad(w, ((0, 1), (0, 0))), np.append(np.zeros(len(w)) if b is None else b, place)
        outer = np.vstack([outer, check.floats("the last bias", last.bias.cpu()) / sigma(place)])
    scale = len(w) if alpha is None else check.positive("alpha", alpha)
    a = outer * (len(w) / scale)
    return Network(
        a[:, 0] if a.shape[1] == 1 else a, w, b, activation=sigma, alpha=scale, trainable=trainable
    )
