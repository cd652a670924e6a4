"""The elementwise optimizers of `sgd`, whose formulas are in cpp/simd/rules.hpp.

In their docstrings v is the velocity less the weight decay, and h is the step times the schedule
and the part's rate. Those that PyTorch has follow its formulas.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from .. import _core
from .._base import checks as check
from .._base.native import NativeOptimizer
from .._base.stored import stored_as
from ..models.layout import PerPart, per_part
from ..models.network import Network
from .motion import Motion
from .update_rule import Memory, UpdateRule

# By default, a rule's own decay or friction takes at most about this share in one step.
_MOST_DECAY_A_STEP = 0.2


@stored_as("Plain")
class Plain(UpdateRule):
    """The rule θ ← θ + hv, for which `optimizer=None` stands."""

    def _native(self, net: Network, memory: Memory) -> NativeOptimizer:
        return _core.elementwise_update(net.native, _core.Rule.plain, ())


_PLAIN = Plain()


@stored_as("Momentum")
@dataclass(frozen=True)
class Momentum(UpdateRule):
    """Heavy-ball or Nesterov momentum, for the `optimizer` argument of `sgd`.

    Each step is m ← βm + v, and then θ ← θ + εm. Here v is the velocity less the weight decay, and
    ε is the step.

    Attributes:
        beta: The share β of the momentum m that each step keeps, at least 0 and below 1.
        nesterov: Whether θ moves along v + βm instead of m.
    """

    beta: float = 0.9
    nesterov: bool = False

    def __post_init__(self) -> None:
        check_share("beta", self.beta)
        check.flag("nesterov", self.nesterov)

    def _native(self, net: Network, memory: Memory) -> NativeOptimizer:
        rule = _core.Rule.nesterov if self.nesterov else _core.Rule.momentum
        return _core.elementwise_update(net.native, rule, (self.beta,))

    @property
    def _gain(self) -> float:
        return 1 / (1 - self.beta)


@stored_as("Sign")
@dataclass(frozen=True)
class Sign(UpdateRule):
    """Sign descent, for the `optimizer` argument of `sgd`.

    Each step is θ ← θ + ε sign(v), where v is the velocity less the weight decay.
    """

    def _native(self, net: Network, memory: Memory) -> NativeOptimizer:
        return _core.elementwise_update(net.native, _core.Rule.sign, ())

    def _entry_sizes(self, net: Network) -> tuple[float, ...]:
        return (1.0, 1.0, 1.0)


class _AdamRule(UpdateRule):
    """What `Adam` and `AdamW` share."""

    beta1: float
    beta2: float
    eps: float

    def __post_init__(self) -> None:
        check_share("beta1", self.beta1)
        check_share("beta2", self.beta2)
        check.positive("eps", self.eps)

    def _entry_sizes(self, net: Network) -> tuple[float, ...]:
        return (1.0, 1.0, 1.0)


@stored_as("Adam")
@dataclass(frozen=True)
class Adam(_AdamRule):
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

    def _native(self, net: Network, memory: Memory) -> NativeOptimizer:
        numbers = (self.beta1, self.beta2, self.eps)
        return _core.elementwise_update(net.native, _core.Rule.adam, numbers)


@stored_as("AdamW")
@dataclass(frozen=True)
class AdamW(_AdamRule):
    """Adam with decoupled weight decay, for the `optimizer` argument of `sgd`.

    Each step shrinks θ by the factor 1 − ε·ξ·rate·decay, and then adds the step of `Adam`. Unlike
    the `weight_decay` of `sgd`, this decay does not pass through the moments.

    Attributes:
        decay: A number, or one for each part, such as {"w": 0.1}.
        beta1: As in `Adam`.
        beta2: As in `Adam`.
        eps: As in `Adam`.
    """

    decay: PerPart = 0.01
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8

    def __post_init__(self) -> None:
        super().__post_init__()
        per_part("decay", self.decay, 0.0)
        if isinstance(self.decay, Mapping):  # the user may go on to change their own dict
            self._set(decay=dict(self.decay))

    def _native(self, net: Network, memory: Memory) -> NativeOptimizer:
        numbers, decay = (self.beta1, self.beta2, self.eps), per_part("decay", self.decay, 0.0)
        return _core.elementwise_update(net.native, _core.Rule.adamw, numbers, decay)

    def _longest_accurate_step(self, motion: Motion) -> float:
        decay = Motion(motion.rates, per_part("decay", self.decay, 0.0), sphere=False)
        return _step_to_resolve(decay.fastest_decay)


@stored_as("Kinetic")
@dataclass(frozen=True)
class Kinetic(UpdateRule):
    """Kinetic (underdamped) Langevin dynamics, for the `optimizer` argument of `sgd` or `langevin`.

    It follows dθ = p dt and dp = (v − γp) dt + √(2γτ) dW from p = 0. Here v is the velocity less
    the weight decay, and τ is the temperature, whose noise then acts on p alone. The schedule and
    the rates speed up both equations.

    Attributes:
        friction: γ, which is 0 or more.
    """

    friction: float = 1.0

    def __post_init__(self) -> None:
        check.non_negative("friction", self.friction)

    def _native(self, net: Network, memory: Memory) -> NativeOptimizer:
        return _core.elementwise_update(net.native, _core.Rule.kinetic, (self.friction,))

    def _check(self, motion: Motion) -> None:
        if motion.sphere:
            raise ValueError(
                "Kinetic cannot be used with sphere=True, since its momentum would leave the "
                "sphere; confine w by weight_decay, or use optimizer=None"
            )

    def _stiffness(self, curvature: float, motion: Motion) -> float:
        # The fastest angular frequency. A rate speeds up both equations, so it counts twice.
        return math.sqrt((max(motion.rates) or 1) * curvature)

    def _longest_accurate_step(self, motion: Motion) -> float:
        return _step_to_resolve(self.friction * max(motion.rates))

    @property
    def _widens_stationary_law(self) -> bool:
        return False


def checked_optimizer(name: str, optimizer: UpdateRule | None) -> UpdateRule:
    """The rule for which the argument `name` stands."""
    if optimizer is None:
        return _PLAIN
    if not isinstance(optimizer, UpdateRule):
        raise TypeError(
            f"{name} must be None or an optimizer, such as rf.Momentum(...), rf.Adam(...) or "
            f"rf.Optimizer(update), not {optimizer!r}"
        )
    return optimizer


def check_share(name: str, share: float) -> float:
    """The argument `name`, which must be at least 0 and below 1."""
    number = check.non_negative(name, share)
    if number >= 1:
        raise ValueError(f"{name} must be below 1, not {share}")
    return number


def _step_to_resolve(decay_rate: float) -> float:
    return _MOST_DECAY_A_STEP / decay_rate if decay_rate > 0 else math.inf
