"""A Markov decision process with a table of states and actions."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Floats
from .._base.immutable import Immutable
from .._base.stored import stored_as
from .chains import Evaluation, StateClasses, evaluate_average, evaluate_discounted, softmax
from .episodes import opened_environment
from .toy_text import table_of


@stored_as("policy.MDP")
class MDP(Immutable):
    """A Markov decision process with S states and A actions, whose policies are evaluated exactly.

    A policy is a table of logits, (S, A), with a softmax in each state.

    Args:
        transitions: The probability of each next state after each state and action, (S, A, S).
        rewards: The mean reward for each state and action, (S, A).
        discount: From 0 to below 1. With None, the value is the average reward per step.
        start: The probability of each first state, (S,). It is uniform by default.
        ends: The probability that the episode ends after each state and action, (S, A), which
            `transitions` then leaves out. Under the average reward, another episode begins at once.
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
        rewards = check.matrix("rewards", rewards, "(states, actions)").astype(float)
        count = len(rewards)
        transitions = _probabilities("transitions", transitions, (*rewards.shape, count))
        if not np.iterable(ends):
            ends = np.full(rewards.shape, ends)
        ends = _probabilities("ends", ends, rewards.shape)
        if start is None:
            start = np.full(count, 1 / count)
        first = _probabilities("start", start, (count,))
        totals = transitions.sum(axis=2) + ends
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
        if discount is None:  # an episode that ends is followed by a new one
            transitions = transitions + ends[..., None] * first
        transitions = transitions / totals[..., None]
        self._set(transitions=transitions, rewards=rewards, discount=discount, start=first)

    @classmethod
    def from_gymnasium(
        cls, env: Any, *, discount: float | None = 0.99, start: ArrayLike | None = None
    ) -> "MDP":
        """Read the process from the table P of a Gymnasium toy-text environment, or of its name.

        A time limit is no part of that table. An environment is refused if a wrapper may change its
        states, actions or rewards, or if it strays from P in a few thousand trial steps. `discount`
        and `start` are as in `MDP`, but `start` is the environment's own by default.
        """
        with opened_environment(env) as game:
            transitions, rewards, ends, start = table_of(game, start)
        return cls(transitions, rewards, discount=discount, start=start, ends=ends)

    def policy(self, logits: ArrayLike) -> Floats:
        """The probability of each action in each state, (S, A)."""
        return softmax(self._checked(logits))

    def value(self, logits: ArrayLike) -> float:
        """The expected discounted return from `start`, or the average reward."""
        return self._evaluate(self._checked(logits)).value

    def gradient(self, logits: ArrayLike, *, natural: bool = False) -> Floats:
        """The gradient of the value with respect to the logits, (S, A).

        The natural gradient is the advantage, divided by 1 − discount if there is a discount. Under
        the average reward it can be beyond any float, and is then scaled to a size of 1e300.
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
    def _classes(self) -> StateClasses:
        return StateClasses.of(self.transitions.sum(axis=1))

    @cached_property
    def _constant_reward(self) -> float:
        """The part common to all rewards, which is set aside lest its rounding hide the rest."""
        if np.abs(self.transitions.sum(axis=2) - 1).max() > 1e-14:  # episodes can end
            return 0.0
        return float(np.clip(0, self.rewards.min(), self.rewards.max()))

    def _evaluate(self, logits: Floats) -> Evaluation:
        rewards = self.rewards - self._constant_reward
        if self.discount is None:
            found = evaluate_average(self.transitions, rewards, self.start, logits, self._classes)
        else:
            found = evaluate_discounted(
                self.transitions, rewards, self.start, logits, self.discount
            )
        constant_value = self._constant_reward / (1 - (self.discount or 0))
        return found._replace(value=found.value + constant_value)

    def _gradient(self, logits: Floats, *, natural: bool) -> Floats:
        found = self._evaluate(logits)
        return found.natural if natural else found.plain


def _probabilities(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """The argument `name` as a float64 array of this shape, with no negative entry."""
    array = check.floats(name, value, np.float64)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape} to match rewards, not {array.shape}")
    if (check.finite(name, array) < 0).any():
        raise ValueError(f"{name} must be 0 or more, but has {array.min()}")
    return array
