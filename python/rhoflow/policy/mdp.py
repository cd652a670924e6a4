"""A Markov decision process with a table of states and actions."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _checks as check
from .._checks import Floats
from .._immutable import Immutable
from .chains import Evaluation, average, discounted, transient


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
    def from_gymnasium(cls, env: Any, *, discount: float | None = 0.99) -> "MDP":
        """From a toy-text environment, or its name. A time limit is no part of its table."""
        from .episodes import opened

        with opened(env) as game:
            table = getattr(game.unwrapped, "P", None)
            start = getattr(game.unwrapped, "initial_state_distrib", None)
        if table is None:
            raise TypeError(f"{env} has no table P of transitions; see rf.policy.train")
        shape = len(table), len(table[0])
        moves, rewards, ends = np.zeros((*shape, shape[0])), np.zeros(shape), np.zeros(shape)
        for state, action in np.ndindex(shape):
            for chance, after, reward, terminal in table[state][action]:
                rewards[state, action] += chance * reward
                ends[state, action] += chance * terminal
                moves[state, action, after] += chance * (not terminal)
        return cls(moves, rewards, discount=discount, start=start, ends=ends)

    def policy(self, logits: ArrayLike) -> Floats:
        """The chance of each action in each state."""
        return softmax(self._checked(logits))

    def value(self, logits: ArrayLike) -> float:
        """The expected discounted return from `start`, or the average reward."""
        return self._evaluate(self._checked(logits)).value

    def gradient(self, logits: ArrayLike, *, natural: bool = False) -> Floats:
        """Of the value. The natural one is the advantage, over 1 − discount if there is one."""
        return self._gradient(self._checked(logits), natural=check.flag("natural", natural))

    def __repr__(self) -> str:
        return "MDP(states={}, actions={}, discount={})".format(*self.rewards.shape, self.discount)

    def _checked(self, logits: ArrayLike) -> Floats:
        table = check.matrix("logits", logits, str(self.rewards.shape)).astype(float)
        if table.shape != self.rewards.shape:
            raise ValueError(f"logits must have shape {self.rewards.shape}, not {table.shape}")
        return table

    @cached_property
    def _passing(self) -> NDArray[np.bool_]:
        return transient(self.transitions.sum(axis=1))

    def _evaluate(self, logits: Floats) -> Evaluation:
        if self.discount is None:
            return average(
                self.transitions, self.rewards, self.start, softmax(logits), self._passing
            )
        return discounted(
            self.transitions, self.rewards, self.start, softmax(logits), self.discount
        )

    def _gradient(self, logits: Floats, *, natural: bool) -> Floats:
        found = self._evaluate(logits)
        return found.natural if natural else found.plain


def softmax(logits: Floats) -> Floats:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _chances(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = check.floats(name, value, np.float64)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape} to match rewards, not {array.shape}")
    if (check.finite(name, array) < 0).any():
        raise ValueError(f"{name} must be 0 or more, but has {array.min()}")
    return array
