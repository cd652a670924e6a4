"""The optimizers of `sgd`. They apply PyTorch's formulas to the velocity."""

from dataclasses import dataclass

from .. import _core
from .._base import checks as check
from .._base.immutable import Immutable
from .._base.stored import stored_as


@stored_as("Momentum")
@dataclass(frozen=True)
class Momentum(Immutable):
    """Heavy-ball momentum, for the `optimizer` argument of `sgd`.

    Each step is m ← βm + v, and then θ ← θ + εm. Here v is the velocity less the weight decay, and
    ε is the step.

    Attributes:
        beta: The share β of the momentum m that each step keeps, at least 0 and below 1.
    """

    beta: float = 0.9

    def __post_init__(self) -> None:
        _check_beta("beta", self.beta)

    def _native(self) -> _core.Optimizer:
        return _core.Optimizer(_core.Rule.momentum, self.beta)


@stored_as("Adam")
@dataclass(frozen=True)
class Adam(Immutable):
    """Adam's update rule, for the `optimizer` argument of `sgd`.

    Each step is m ← β₁m + (1 − β₁)v and s ← β₂s + (1 − β₂)v², and then θ ← θ + ε m̂ / (√ŝ + eps).
    Here v is the velocity less the weight decay, and ε is the step. The hats stand for division by
    1 − βᵏ at step k.

    Attributes:
        beta1: The share β₁ of the mean velocity m that each step keeps, at least 0 and below 1.
        beta2: The same for the mean square s.
        eps: A positive number that keeps the divisor away from 0.
    """

    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8

    def __post_init__(self) -> None:
        _check_beta("beta1", self.beta1)
        _check_beta("beta2", self.beta2)
        check.positive("eps", self.eps)

    def _native(self) -> _core.Optimizer:
        return _core.Optimizer(_core.Rule.adam, self.beta1, self.beta2, self.eps)


def _check_beta(name: str, beta: float) -> None:
    if check.non_negative(name, beta) >= 1:
        raise ValueError(f"{name} must be below 1, not {beta}")
