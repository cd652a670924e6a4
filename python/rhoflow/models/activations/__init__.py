"""Activations: the built-in ones by name, piecewise polynomials, and any Python function."""

from collections.abc import Callable
from typing import Any, TypeAlias

from ..._base import checks as check
from ..._base.hook import Hook
from .chebyshev import FitError
from .fitted import Fitted
from .interface import Activation, AnyUnit, NonRidge, ridge_activation
from .named import NAMED
from .polynomials import PiecewiseLinear, Polynomial
from .units import Radial, Unit

__all__ = [
    "TORCH_ACTIVATION",
    "Activation",
    "ActivationLike",
    "AnyUnit",
    "FitError",
    "NonRidge",
    "PiecewiseLinear",
    "Polynomial",
    "Radial",
    "Unit",
    "activation",
    "ridge_activation",
]

ActivationLike: TypeAlias = str | AnyUnit | Callable[[Any], Any]
TORCH_ACTIVATION: Hook[Callable[[Any], ActivationLike]] = Hook()  # converts a module of torch's


def activation(sigma: ActivationLike) -> AnyUnit:
    """The activation that a name or a vectorised function of one variable stands for.

    Call it as `sigma(z)`, or `sigma(z, derivative=1)`. A function is fitted here, once; to share
    one fit among many networks, pass them the result.
    """
    if isinstance(sigma, AnyUnit):
        return sigma
    if isinstance(sigma, str):
        return NAMED[check.one_of("activation", sigma, NAMED)]
    if hasattr(sigma, "state_dict"):  # a module of torch's
        return activation(TORCH_ACTIVATION.function(sigma))
    if callable(sigma):
        return Fitted(sigma)
    raise TypeError(f"activation must be a name or a function, not {sigma!r}")
