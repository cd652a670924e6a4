"""`UpdateRule`, the interface of an optimizer, and `Memory`, the state of one in Python."""

import copy
import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from .._base.immutable import Immutable
from .._base.native import NativeOptimizer
from ..models.network import Network
from .motion import Motion


class UpdateRule(Immutable, ABC):
    """An optimizer, which turns the drift v − λθ into a direction.

    Each step is then θ ← θ + ε·ξ·rate·direction. A subclass gives `_native`. The other members tell
    the default step and the checks how the rule behaves, and as they stand describe plain steps.
    """

    @abstractmethod
    def _native(self, net: Network, memory: "Memory") -> NativeOptimizer:
        """The core's optimizer for one run from `net`. Only a rule in Python uses `memory`."""

    def _check(self, motion: Motion) -> None:
        """Raise `ValueError` if the rule cannot move particles in this way."""

    @property
    def _evaluations(self) -> int:
        """How many velocities each step takes."""
        return 1

    @property
    def _gain(self) -> float:
        """The factor by which the steps are longer than plain ones, under a steady velocity."""
        return 1.0

    def _stiffness(self, curvature: float, motion: Motion) -> float:
        """A number s such that steps are stable while εξs < 2. `curvature` includes the rates."""
        return self._gain * curvature

    def _entry_sizes(self, net: Network) -> tuple[float, ...]:
        """For a, w and b, the typical size of a direction's entries if the rule normalises them.

        It is 0 for a part whose direction grows with the drift.
        """
        return (0.0, 0.0, 0.0)

    def _stiff_rates(self, net: Network, motion: Motion) -> tuple[float, ...]:
        """The rates of the parts whose curvature limits the step, with 0 for the others."""
        pairs = zip(self._entry_sizes(net), motion.rates, strict=True)
        return tuple(0.0 if size else rate for size, rate in pairs)

    def _longest_accurate_step(self, motion: Motion) -> float:
        """The largest εξ that resolves any decay or friction of the rule's own."""
        return math.inf

    @property
    def _widens_stationary_law(self) -> bool:
        """Whether noisy steps in a quadratic well give too large a variance, as Euler's do."""
        return True


class Memory:
    """The committed and the trial state of a rule that runs in Python.

    Each is filed under the count of steps that leads to it. So when the core commits its own trial,
    the right one becomes the committed state with no further assignment for Ctrl-C to cut off.

    Attributes:
        is_used: Whether the rule keeps its state here.
        trial: The state that the steps of the current attempt change.
        step: The length of a step in the current attempt.
    """

    def __init__(self) -> None:
        self.is_used, self.step = False, 0.0
        self.trial: dict[str, Any] = {}
        self._after: dict[int, dict[str, Any]] = {0: {}}

    def begin_attempt(self, committed: int, count: int, step: float) -> None:
        """Start `count` steps of this length from a copy of the state after `committed` steps."""
        if self.is_used:
            self.trial, self.step = copy.deepcopy(self._after[committed]), step
            self._after = {committed + count: self.trial, committed: self._after[committed]}

    def saved(self, committed: int) -> dict[str, Any]:
        """The entry, if any, that a stepper's saved state needs after this many steps."""
        if not self.is_used:
            return {}
        # These are pairs, since a saved state's keys are all declared and the user's are not. A
        # file would turn a NumPy scalar into a Python number, which rounds differently.
        pairs = [
            (name, np.asarray(value) if isinstance(value, np.generic) else value)
            for name, value in self._after[committed].items()
        ]
        return {"memory": pairs}

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from a stepper's saved state."""
        if self.is_used:
            self._after = {state["step"]: dict(state["memory"])}
