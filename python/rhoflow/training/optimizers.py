"""Optimisers for `sgd`. They act on the velocity, with PyTorch's formulas."""

from dataclasses import dataclass

from .. import _core
from .._base import checks as check
from .._base.immutable import Immutable
from .._base.stored import stored_as


@stored_as("Momentum")
@dataclass(frozen=True)
class Momentum(Immutable):
    """m ← βm + v, then θ ← θ + εm."""

    beta: float = 0.9

    def __post_init__(self) -> None:
        _check_memory("beta", self.beta)

    def _native(self) -> _core.Optimizer:
        return _core.Optimizer(_core.Rule.momentum, self.beta)


@stored_as("Adam")
@dataclass(frozen=True)
class Adam(Immutable):
    """m ← β₁m + (1 − β₁)v and s ← β₂s + (1 − β₂)v², then θ ← θ + ε m̂ / (√ŝ + eps).

    The hats stand for division by 1 − βᵏ at step k.
    """

    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8

    def __post_init__(self) -> None:
        _check_memory("beta1", self.beta1)
        _check_memory("beta2", self.beta2)
        check.positive("eps", self.eps)

    def _native(self) -> _core.Optimizer:
        return _core.Optimizer(_core.Rule.adam, self.beta1, self.beta2, self.eps)


def _check_memory(name: str, beta: float) -> None:
    if check.non_negative(name, beta) >= 1:
        raise ValueError(f"{name} must be below 1, not {beta}")
