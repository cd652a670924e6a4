"""A policy's value and its gradients, from the Markov chain that it makes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._checks import Floats

_NEVER = 1e-13  # a rarer move than this does not join two sets of states


class Evaluation(NamedTuple):
    value: float
    plain: Floats
    natural: Floats


def discounted(
    moves: Floats, rewards: Floats, start: Floats, policy: Floats, discount: float
) -> Evaluation:
    from scipy.linalg import lu_factor, lu_solve

    factors = lu_factor(
        np.eye(len(start)) - discount * np.einsum("sa,sat->st", policy, moves), check_finite=False
    )
    values = lu_solve(factors, (policy * rewards).sum(axis=1), check_finite=False)
    visits = lu_solve(factors, start, trans=1, check_finite=False)
    advantages = _centred(rewards + discount * moves @ values, policy)
    return Evaluation(
        float(start @ values), visits[:, None] * policy * advantages, advantages / (1 - discount)
    )


def transient(moves: Floats) -> NDArray[np.bool_]:
    """The states that any chain with these moves, (S, S), leaves for good in the end."""
    return _closed_sets(moves > 0)[1]


def average(
    moves: Floats, rewards: Floats, start: Floats, policy: Floats, passing: NDArray[np.bool_]
) -> Evaluation:
    """The chain may fall into several closed sets of states, each with a gain of its own.

    What is earned in `passing` states adds nothing to the average, and so moves no logit.
    """
    chain = np.einsum("sa,sat->st", policy, moves)
    chain[(chain < _NEVER) | np.eye(len(chain), dtype=bool)] = 0
    outflow = np.diag(chain.sum(axis=1)) - chain  # I − P, without the cancellation in 1 − P(s, s)
    limit, paid = _limit(chain, outflow), (policy * rewards).sum(axis=1)
    gains, visits = limit @ paid, start @ limit
    advantages = _centred(rewards + moves @ np.linalg.solve(outflow + limit, paid - gains), policy)
    plain, natural = visits[:, None] * advantages, np.where(passing[:, None], 0, advantages)
    if np.ptp(gains) > 1e-12 * np.abs(rewards).max():
        # An action that changes where the chain ends up counts before any other.
        choices = _centred(moves @ gains, policy)
        plain = plain + np.linalg.solve((outflow + limit).T, start - visits)[:, None] * choices
        decisive = np.ptp(choices, axis=1, keepdims=True) > 1e-9 * np.ptp(gains)
        natural = np.where(decisive | passing[:, None], choices, advantages)
    return Evaluation(float(start @ gains), policy * plain, natural)


def _closed_sets(links: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Each state's class, and whether that leaks."""
    from scipy.sparse.csgraph import connected_components

    if np.count_nonzero(links | np.eye(len(links), dtype=bool)) == links.size:
        return np.zeros(len(links), int), np.zeros(len(links), bool)
    labels = connected_components(links, connection="strong")[1]
    leaks = (links & (labels != labels[:, None])).any(axis=1)
    return labels, np.isin(labels, labels[leaks])


def _limit(chain: Floats, outflow: Floats) -> Floats:
    """The share of all time that is spent in each state, from each."""
    limit, (labels, passing) = np.zeros_like(chain), _closed_sets(chain > 0)
    for label in set(labels[~passing].tolist()):
        inside = np.ix_(labels == label, labels == label)
        balance = outflow[inside].T.copy()
        balance[-1] = 1
        limit[inside] = np.linalg.solve(balance, np.eye(len(balance))[-1])
    if passing.any():
        limit[passing] = np.linalg.solve(outflow[np.ix_(passing, passing)], chain[passing] @ limit)
    return limit


def _centred(values: Floats, policy: Floats) -> Floats:
    """Less their mean under the policy.

    From the likeliest action's, so that a tiny one keeps its digits.
    """
    gaps = values - np.take_along_axis(values, policy.argmax(axis=1)[:, None], axis=1)
    return np.asarray(gaps - (policy * gaps).sum(axis=1, keepdims=True))
