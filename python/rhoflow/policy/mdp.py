"""A Markov decision process with a table of states and actions."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Floats
from .._base.immutable import Immutable
from .._base.stored import stored_as
from .chains import Classes, Evaluation, average, discounted, softmax
from .episodes import opened
from .toy_text import table_of


@stored_as("policy.MDP")
class MDP(Immutable):
    """A policy is a table of logits, (S, A), with a softmax in each state.

    Args:
        transitions: (S, A, S), the chance of each next state.
        rewards: (S, A), the mean reward.
        discount: From 0 to below 1. With None, the value is the average reward.
        start: The chance of each first state; uniform by default.
        ends: (S, A), the chance that the episode ends instead, which `transitions` then leaves out.
            Under the average reward, another begins at once.
    """

    transitions: Floats
    rewards: Floats
    discount: float | None
    start: Floats

    def __init__(
        self,
        transitions: ArrayLike,
        rewards: ArrayLike,
        *,
        discount: float | None = None,
        start: ArrayLike | None = None,
        ends: ArrayLike = 0.0,
    ) -> None:
        paid = check.matrix("rewards", rewards, "(states, actions)").astype(float)
        count = len(paid)
        moves = _chances("transitions", transitions, (*paid.shape, count))
        stops = _chances(
            "ends", np.full(paid.shape, ends) if not np.iterable(ends) else ends, paid.shape
        )
        first = _chances("start", np.full(count, 1 / count) if start is None else start, (count,))
        totals = moves.sum(axis=2) + stops
        for name, sums in (("transitions", totals), ("start", first.sum(keepdims=True))):
            if np.abs(sums - 1).max() > 1e-6:
                where = np.unravel_index(np.abs(sums - 1).argmax(), sums.shape)
                place = " for state {} and action {}".format(*where) if len(where) == 2 else ""
                raise ValueError(f"{name} must sum to 1, but sums to {sums[where]:g}{place}")
        if discount is not None and not 0 <= check.real("discount", discount) < 1:
            raise ValueError(
                f"discount must be from 0 to below 1, or None for the average, not {discount}"
            )
        first = first / first.sum()
        moves = (moves + (discount is None) * stops[..., None] * first) / totals[..., None]
        self._set(transitions=moves, rewards=paid, discount=discount, start=first)

    @classmethod
    def from_gymnasium(
        cls, env: Any, *, discount: float | None = 0.99, start: ArrayLike | None = None
    ) -> "MDP":
        """From a toy-text environment, or its name. A time limit is no part of its table P.

        An environment is refused if a wrapper may change its states, actions or rewards, or if it
        strays from P in a few thousand trial steps. `start` is the environment's own by default.
        """
        with opened(env) as game:
            moves, rewards, ends, start = table_of(game, start)
        return cls(moves, rewards, discount=discount, start=start, ends=ends)

    def policy(self, logits: ArrayLike) -> Floats:
        """The chance of each action in each state."""
        return softmax(self._checked(logits))

    def value(self, logits: ArrayLike) -> float:
        """The expected discounted return from `start`, or the average reward."""
        return self._evaluate(self._checked(logits)).value

    def gradient(self, logits: ArrayLike, *, natural: bool = False) -> Floats:
        """Of the value. The natural one is the advantage, over 1 − discount if there is one.

        Under the average reward it can be beyond any float, and is then scaled to a size of 1e300.
        """
        return self._gradient(self._checked(logits), natural=check.flag("natural", natural))

    def __repr__(self) -> str:
        return "MDP(states={}, actions={}, discount={})".format(*self.rewards.shape, self.discount)

    def _checked(self, logits: ArrayLike) -> Floats:
        table = check.matrix("logits", logits, str(self.rewards.shape)).astype(float)
        if table.shape != self.rewards.shape:
            raise ValueError(f"logits must have shape {self.rewards.shape}, not {table.shape}")
        return table

    @cached_property
    def _classes(self) -> Classes:
        return Classes.of(self.transitions.sum(axis=1))

    @cached_property
    def _idle_reward(self) -> float:
        """The part of every reward that no policy changes. Its rounding would hide the rest."""
        if np.abs(self.transitions.sum(axis=2) - 1).max() > 1e-14:  # episodes can end
            return 0.0
        return float(np.clip(0, self.rewards.min(), self.rewards.max()))

    def _evaluate(self, logits: Floats) -> Evaluation:
        rewards = self.rewards - self._idle_reward
        if self.discount is None:
            found = average(self.transitions, rewards, self.start, logits, self._classes)
        else:
            found = discounted(self.transitions, rewards, self.start, logits, self.discount)
        return found._replace(value=found.value + self._idle_reward / (1 - (self.discount or 0)))

    def _gradient(self, logits: Floats, *, natural: bool) -> Floats:
        found = self._evaluate(logits)
        return found.natural if natural else found.plain


def _chances(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = check.floats(name, value, np.float64)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape} to match rewards, not {array.shape}")
    if (check.finite(name, array) < 0).any():
        raise ValueError(f"{name} must be 0 or more, but has {array.min()}")
    return array
