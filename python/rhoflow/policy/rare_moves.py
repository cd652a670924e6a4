"""The long run of a chain that only very rare moves hold together.

With logits (1000, 0) a move has the probability e⁻¹⁰⁰⁰, and may still decide where all the time is
spent. So the numbers here are decimals, whose exponents have no practical limit, and states are
eliminated one by one without subtracting probabilities, after Grassmann, Taksar and Heyman.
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
_LARGEST = Decimal("1e300")


class _Eliminated(NamedTuple):
    """A state as it was taken out of the chain, among the states that were still in it."""

    state: int
    arrivals: Decimals  # from each state
    exits: Decimals  # to each state, given that it is left
    outflow: Decimal
    reward: Decimal  # from entering it to leaving it, on average
    time: Decimal


def long_run(
    moves: Floats, rewards: Floats, start: Floats, logits: Floats, passing: NDArray[np.bool_]
) -> tuple[float, Floats, Floats]:
    """The average reward, with its plain and its natural gradient."""
    with decimal.localcontext(_CONTEXT):
        logs = np.maximum(logits - logits.max(axis=1, keepdims=True), -_WIDEST_GAP)
        policy, paid = np.exp(_decimals(logs)), _decimals(rewards)
        policy /= policy.sum(axis=1, keepdims=True)
        state, action, after = np.nonzero(moves)
        weights, chain = _decimals(moves[state, action, after]), _zeros(len(start), len(start))
        np.add.at(chain, (state, after), policy[state, action] * weights)
        # A new start, far rarer than any path, joins the closed sets and gives each its due weight.
        restart = math.prod(min(filter(None, row)) for row in chain) * _CANCELLED
        # It passes through one more state, the last, which keeps a sparse chain sparse.
        chain = np.block([[chain, _zeros(len(start), 1) + restart], [_decimals(start), _zeros(1)]])

        eliminated, gain = _eliminate(chain, np.append((policy * paid).sum(axis=1), _zeros(1)))
        visits, differences = _restore(eliminated, gain, np.abs(paid).max())
        worth, sizes = paid.copy(), np.abs(paid)
        np.add.at(worth, (state, action), weights * differences[after, state])
        np.add.at(sizes, (state, action), weights * np.abs(differences[after, state]))
        best = np.arange(len(start)), logits.argmax(axis=1)
        lead = _unless_cancelled(worth - worth[best][:, None], sizes)
        advantages = lead - (policy * lead).sum(axis=1, keepdims=True)

        # The bias of a passing state is its gain over the restart's probability.
        natural = np.where(passing[:, None], restart * advantages, advantages)
        natural /= max(np.abs(natural).max() / _LARGEST, 1)
        plain = visits[:-1, None] * policy * advantages
        return float(gain), plain.astype(float), natural.astype(float)


def _eliminate(chain: Decimals, rewards: Decimals) -> tuple[list[_Eliminated], Decimal]:
    """All states but the last, those that are soonest left first; and the average reward."""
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


def _restore(
    eliminated: list[_Eliminated], gain: Decimal, largest_reward: Decimal
) -> tuple[Decimals, Decimals]:
    """The stationary law, and h(s) − h(s′) for each pair, since the bias h itself may be huge."""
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
    return np.where(np.abs(sums) > _CANCELLED * sizes, sums, _zeros(1))


def _decimals(values: Floats) -> Decimals:
    return np.asarray(np.frompyfunc(Decimal, 1, 1)(values))


def _zeros(*shape: int) -> Decimals:
    return np.full(shape, Decimal(0))
