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
# `rhoflow.interop` fills this hook with the conversion of a torch module to an activation.
TORCH_ACTIVATION: Hook[Callable[[Any], ActivationLike]] = Hook()


def activation(sigma: ActivationLike) -> AnyUnit:
    """Return the activation for a name, a vectorised function of one variable or a torch module.

    The result can be called as `sigma(z)`, or as `sigma(z, derivative=1)` for its slope. A Python
    function is fitted with polynomial pieces here, once. To share one fit among many networks, pass
    them the result in place of the function.
    """
    if isinstance(sigma, AnyUnit):
        return sigma
    if isinstance(sigma, str):
        return NAMED[check.one_of("activation", sigma, NAMED)]
    if hasattr(sigma, "state_dict"):  # a torch module
        return activation(TORCH_ACTIVATION.function(sigma))
    if callable(sigma):
        return Fitted(sigma)
    raise TypeError(f"activation must be a name or a function, not {sigma!r}")
