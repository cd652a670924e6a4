"""`Optimizer`, an update rule that the user writes in Python."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base import checks as check
from .._base.checks import Floats
from .._base.native import NativeOptimizer
from .._base.stored import stored_as
from ..models.network import Network
from .motion import Motion
from .update_rule import Memory, UpdateRule


@stored_as("Optimizer")
@dataclass(frozen=True)
class Optimizer(UpdateRule):
    """Your own update rule, for the `optimizer` argument of `sgd`.

    Attributes:
        update: `update(v, theta, state, t)` returns the direction, and the step is then
            θ ← θ + ε·ξ·rate·direction. The arrays all have the shape of `net.theta`. `v` is the
            velocity less the weight decay, and is 0 in frozen parts. `t` is the time at the start
            of the step. `state` is a dict, empty at first, in which the rule keeps arrays and
            numbers; it is saved with the run. A step may be tried more than once, so the rule must
            keep nothing elsewhere.
    """

    update: Callable[[Floats, Floats, dict[str, Any], float], ArrayLike]

    def __post_init__(self) -> None:
        check.function("update", self.update)

    def _native(self, net: Network, memory: Memory) -> NativeOptimizer:
        memory.is_used = True

        def direction(drift: Floats, theta: Floats, number: int) -> Floats:
            with np.errstate(all="ignore"):  # an overflow is reported as a blow-up
                given = self.update(drift, theta, memory.trial, number * memory.step)
            if given is None:
                raise TypeError("update must return the direction, and returned None")
            _check_state(memory.trial)
            return check.result("update", given, net.theta.shape, net.dtype)

        return _core.python_update(net.native, direction)

    # The rule may normalise its direction or not, so the default step allows for both.

    def _entry_sizes(self, net: Network) -> tuple[float, ...]:
        return (1.0, 1.0, 1.0)

    def _stiff_rates(self, net: Network, motion: Motion) -> tuple[float, ...]:
        return motion.rates


def _check_state(state: dict[str, Any]) -> None:
    """Refuse a state that a saved run could not hold."""
    for name, value in state.items():
        is_array = isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufc"
        if not isinstance(name, str) or not (is_array or isinstance(value, (int, float))):
            raise TypeError(
                "the state of update must map names to arrays or numbers, but "
                f"state[{name!r}] is a {type(value).__name__}"
            )
