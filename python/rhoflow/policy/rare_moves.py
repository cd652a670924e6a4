"""The average reward of a policy whose chain is held together only by very rare moves.

With logits (1000, 0) a move has the probability e⁻¹⁰⁰⁰, and may still decide where all the time is
spent. So the numbers here are decimals, whose exponents have no practical limit, and states are
eliminated one by one without subtracting probabilities, after Grassmann, Taksar and Heyman.
`chains.py` gives the shapes of the arrays, and explains gain, bias and transient states.
"""

import decimal
import math
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Floats

Decimals: TypeAlias = NDArray[Any]

_CONTEXT = decimal.Context(prec=60, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
_CANCELLED = Decimal("1e-45")  # a sum that is this share of its terms is only their rounding
_WIDEST_GAP = 1e12  # between logits, so that products of probabilities stay in range
_LARGEST = Decimal("1e300")  # a larger natural gradient is scaled down to this, to fit a float


class _Eliminated(NamedTuple):
    """A state as it was taken out of the chain, among the states that were still in it."""

    state: int
    arrivals: Decimals  # the probability of moving to it from each state
    exits: Decimals  # the probability of moving to each state, given that this one is left
    outflow: Decimal  # the probability of leaving it
    reward: Decimal  # the mean reward from entering it to leaving it
    time: Decimal  # the mean number of steps that this takes


def evaluate_in_decimals(
    transitions: Floats,
    rewards: Floats,
    start: Floats,
    logits: Floats,
    transient: NDArray[np.bool_],
) -> tuple[float, Floats, Floats]:
    """Return the average reward, with its plain and its natural gradient, each (S, A)."""
    with decimal.localcontext(_CONTEXT):
        logs = np.maximum(logits - logits.max(axis=1, keepdims=True), -_WIDEST_GAP)
        policy, exact_rewards = np.exp(_decimals(logs)), _decimals(rewards)
        policy /= policy.sum(axis=1, keepdims=True)
        state, action, after = np.nonzero(transitions)
        weights, chain = (
            _decimals(transitions[state, action, after]),
            _zeros(len(start), len(start)),
        )
        np.add.at(chain, (state, after), policy[state, action] * weights)
        # A new start, far rarer than any path, joins the closed sets and gives each its due weight.
        restart = math.prod(min(filter(None, row)) for row in chain) * _CANCELLED
        # It passes through one more state, the last, which keeps a sparse chain sparse.
        chain = np.block([[chain, _zeros(len(start), 1) + restart], [_decimals(start), _zeros(1)]])

        eliminated, gain = _eliminate(
            chain, np.append((policy * exact_rewards).sum(axis=1), _zeros(1))
        )
        visits, differences = _substitute_back(eliminated, gain, np.abs(exact_rewards).max())
        action_values, sizes = exact_rewards.copy(), np.abs(exact_rewards)
        np.add.at(action_values, (state, action), weights * differences[after, state])
        np.add.at(sizes, (state, action), weights * np.abs(differences[after, state]))
        best = np.arange(len(start)), logits.argmax(axis=1)
        lead = _unless_cancelled(action_values - action_values[best][:, None], sizes)
        advantages = lead - (policy * lead).sum(axis=1, keepdims=True)

        # The bias of a transient state is its gain over the restart's probability.
        natural = np.where(transient[:, None], restart * advantages, advantages)
        natural /= max(np.abs(natural).max() / _LARGEST, 1)
        plain = visits[:-1, None] * policy * advantages
        return float(gain), plain.astype(float), natural.astype(float)


def _eliminate(chain: Decimals, rewards: Decimals) -> tuple[list[_Eliminated], Decimal]:
    """Take every state but the last out of the chain, first those that are soonest left.

    `chain` is the transition matrix, which is overwritten, and `rewards` has each state's mean
    reward. It returns the states in the order of their elimination, and the average reward.
    """
    times, remaining, eliminated = _zeros(len(chain)) + 1, list(range(len(chain))), []
    np.fill_diagonal(chain, Decimal(0))
    outflows = chain.sum(axis=1)
    while len(remaining) > 1:
        state = max(remaining[:-1], key=lambda each: outflows[each] / times[each])
        outflow = outflows[state]
        arrivals, exits = chain[:, state].copy(), chain[state] / outflow
        reward, time = rewards[state] / outflow, times[state] / outflow
        eliminated.append(_Eliminated(state, arrivals, exits, outflow, reward, time))
        remaining.remove(state)
        chain[state] = chain[:, state] = Decimal(0)
        sources, targets = np.flatnonzero(arrivals), np.flatnonzero(exits)
        chain[np.ix_(sources, targets)] += np.outer(arrivals[sources], exits[targets])
        chain[sources, sources] = Decimal(0)
        outflows[sources] = chain[sources][:, remaining].sum(axis=1)
        rewards, times = rewards + arrivals * reward, times + arrivals * time
    return eliminated, rewards[-1] / times[-1]


def _substitute_back(
    eliminated: list[_Eliminated], gain: Decimal, largest_reward: Decimal
) -> tuple[Decimals, Decimals]:
    """Put the states back in reverse order, to find the stationary law and the bias h.

    It returns that law, and the matrix of differences h(s) − h(s′), since h itself may be huge.
    """
    count, known = len(eliminated) + 1, [len(eliminated)]
    visits, differences = _zeros(count), _zeros(count, count)
    visits[-1] = Decimal(1)
    for state, arrivals, exits, outflow, reward, time in reversed(eliminated):
        visits[state] = visits @ arrivals / outflow
        targets = np.flatnonzero(exits)
        onward = exits[targets, None] * differences[targets][:, known]
        differences[state, known] = _unless_cancelled(
            reward - gain * time + onward.sum(axis=0),
            largest_reward * time + np.abs(onward).sum(axis=0),
        )
        differences[known, state] = -differences[state, known]
        known.append(state)
    return visits / visits.sum(), differences


def _unless_cancelled(sums: Decimals, sizes: Decimals) -> Decimals:
    """The sums, with 0 for any that is only the rounding of terms of these sizes."""
    return np.where(np.abs(sums) > _CANCELLED * sizes, sums, _zeros(1))


def _decimals(values: Floats) -> Decimals:
    return np.asarray(np.frompyfunc(Decimal, 1, 1)(values))


def _zeros(*shape: int) -> Decimals:
    return np.full(shape, Decimal(0))
