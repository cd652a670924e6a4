"""Converts activations to torch modules and back. This module imports torch."""

import contextlib
import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from .._base import checks as check
from .._base.stored import stored_as


@stored_as("torch.Erf")
class Erf(nn.Module):
    """The activation "erf", erf(z/√2), for which torch has no module."""

    def forward(self, z: torch.Tensor) -> torch.Tensor:
        return torch.erf(z / math.sqrt(2))


@stored_as("torch.Sin")
class Sin(nn.Module):
    """The activation "sin", for which torch has no module."""

    def forward(self, z: torch.Tensor) -> torch.Tensor:
        return torch.sin(z)


_MODULES: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "tanh": nn.Tanh,
    "erf": Erf,
    "sigmoid": nn.Sigmoid,
    "softplus": nn.Softplus,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "sin": Sin,
    "linear": nn.Identity,
}


@stored_as("torch.ModuleFunction")
class ModuleFunction:
    """A torch module as a function of NumPy arrays, so that it can be fitted as an activation.

    It keeps its own copy of the module, in float64 and in evaluation mode.
    """

    def __init__(self, module: nn.Module) -> None:
        self.module, self.__name__ = copy.deepcopy(module).cpu().double().eval(), repr(module)

    def __call__(self, z: Any) -> Any:
        return self.module(torch.tensor(z)).detach().numpy()


def as_activation(module: Any) -> str | ModuleFunction:
    """The name of the built-in activation that equals the module, or else a function to fit.

    Raises:
        TypeError: The module couples its entries, or has parameters that differ between units.
    """
    shown = repr(module).replace(", inplace=True", "").replace("inplace=True", "")
    for name, make in _MODULES.items():
        if type(module) is type(make()) and shown == repr(make()):
            return name
    # Try three samples in four units, since a softmax or a norm may act along either axis.
    function, batch = ModuleFunction(module), 4 * np.sin(np.arange(1.0, 13) ** 2).reshape(3, 4)
    shared = all(parameter.numel() == 1 for parameter in module.parameters())
    with contextlib.suppress(RuntimeError, ValueError, IndexError):  # it needs another shape
        if shared and check.acts_on_each_entry(function, batch):
            return function
    raise TypeError(
        "the activation must be one function for all units, applied to each on its own, and "
        f"{module!r} is not"
    )


def as_module(sigma: Any) -> nn.Module:
    """A new torch module for an activation that is built in, or that came from a module."""
    if isinstance(getattr(sigma, "function", None), ModuleFunction):
        module: nn.Module = sigma.function.module
        return copy.deepcopy(module)
    if isinstance(sigma, str) and sigma in _MODULES:
        return _MODULES[sigma]()
    raise TypeError(
        f"there is no module for {sigma!r}; give one, as in net.replace(activation=nn.ELU())"
    )
