"""A policy's value and its gradients, from the Markov chain that it makes."""

import contextlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Floats
from .rare_moves import long_run

# Floats serve for a chain that mixes within _SLOWEST steps without its moves rarer than _RARE.
_RARE, _SLOWEST = 1e-30, 1e6
_TIE = 1e-14  # between the gains of two loops, in units of the largest reward


class Evaluation(NamedTuple):
    value: float
    plain: Floats
    natural: Floats


def softmax(logits: Floats) -> Floats:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def discounted(
    moves: Floats, rewards: Floats, start: Floats, logits: Floats, discount: float
) -> Evaluation:
    from scipy.linalg import lu_factor, lu_solve

    policy = softmax(logits)
    factors = lu_factor(
        np.eye(len(start)) - discount * np.einsum("sa,sat->st", policy, moves), check_finite=False
    )
    values = lu_solve(factors, (policy * rewards).sum(axis=1), check_finite=False)
    visits = lu_solve(factors, start, trans=1, check_finite=False)
    advantages = _centred(rewards + discount * moves @ values, policy)
    return Evaluation(
        float(start @ values), visits[:, None] * policy * advantages, advantages / (1 - discount)
    )


class Classes(NamedTuple):
    """The states that every policy leaves for good, and how many closed sets the others form."""

    passing: NDArray[np.bool_]
    closed: int

    @classmethod
    def of(cls, moves: Floats) -> "Classes":
        """For any chain with these moves, (S, S)."""
        labels, passing = _closed_sets(moves > 0)
        return cls(passing, len(set(labels[~passing].tolist())))


def average(
    moves: Floats, rewards: Floats, start: Floats, logits: Floats, classes: Classes
) -> Evaluation:
    """The chain may fall into several closed sets of states, each with a gain of its own.

    What is earned in passing states adds nothing to the average, and so moves no logit.
    """
    with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        if found := _in_floats(moves, rewards, start, softmax(logits), classes):
            return found
    return Evaluation(*long_run(moves, rewards, start, logits, classes.passing))


def _in_floats(
    moves: Floats, rewards: Floats, start: Floats, policy: Floats, classes: Classes
) -> Evaluation | None:
    """None if the chain mixes too slowly, or if only rare moves join loops of unequal gains."""
    chain = np.einsum("sa,sat->st", policy, moves)
    np.fill_diagonal(chain, 0)
    chain[chain < _RARE] = 0
    outflow = np.diag(chain.sum(axis=1)) - chain  # I − P, without the cancellation in 1 − P(s, s)
    limit, paid = _limit(chain, outflow), (policy * rewards).sum(axis=1)
    gains, visits = limit @ paid, start @ limit
    # The bias of an irregular reward of size 1 is about as large as the time that mixing takes.
    irregular = np.sin(np.arange(1.0, len(chain) + 1) ** 2)
    bias, mixing = np.linalg.solve(outflow + limit, np.c_[paid - gains, irregular]).T
    gains_differ = np.ptp(gains) > _TIE * np.abs(rewards).max()
    falls_apart = limit.trace() > classes.closed + 0.5  # each closed set adds 1 to the trace
    if not np.abs(mixing).max() < _SLOWEST or (falls_apart and gains_differ):
        return None

    advantages = _centred(rewards + moves @ bias, policy)
    plain, choices = visits[:, None] * advantages, np.zeros_like(policy)
    if gains_differ:  # an action in a passing state may change where the chain ends up
        choices = _centred(moves @ gains, policy)
        plain = plain + np.linalg.solve((outflow + limit).T, start - visits)[:, None] * choices
    natural = np.where(classes.passing[:, None], choices, advantages)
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
