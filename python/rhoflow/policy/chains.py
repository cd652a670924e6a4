"""A policy's value and its gradients, from the Markov chain that it makes."""

import contextlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._checks import Floats
from .rare_moves import long_run

# Floats serve for a chain whose moves rarer than _RARE change its value by less than _NEGLIGIBLE,
# and whose bias is under _LARGEST_BIAS, both in units of the largest reward.
_RARE, _NEGLIGIBLE, _LARGEST_BIAS = 1e-13, 1e-11, 1e7
_TIE, _NEAR_TIE = 1e-10, 1e-6  # between the gains of two loops, in the same unit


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
    rough = None
    with contextlib.suppress(np.linalg.LinAlgError):
        rough, suffices = _without_rare_moves(moves, rewards, start, softmax(logits), classes)
        if suffices:
            return rough
    value, plain, natural, gain_gap = long_run(moves, rewards, start, logits, classes.passing)
    unit = np.abs(rewards).max()
    if rough is not None and gain_gap < _NEAR_TIE * unit:
        # The push from a loop toward a better one fades out as their gains come to a tie. If it
        # ended at a threshold, a flow would chatter there.
        push, most = natural - rough.natural, unit * (gain_gap / unit / _TIE) ** 3
        if np.abs(push).max() > most:
            natural = rough.natural + push / np.abs(push).max() * most
    return Evaluation(value, plain, natural)


def _without_rare_moves(
    moves: Floats, rewards: Floats, start: Floats, policy: Floats, classes: Classes
) -> tuple[Evaluation, bool]:
    """In floats; and whether that suffices, as it does if the chain mixes fast without them."""
    chain = np.einsum("sa,sat->st", policy, moves)
    np.fill_diagonal(chain, 0)
    left_out = chain.sum(axis=1, where=chain < _RARE).max()
    chain[chain < _RARE] = 0
    outflow = np.diag(chain.sum(axis=1)) - chain  # I − P, without the cancellation in 1 − P(s, s)
    limit, paid = _limit(chain, outflow), (policy * rewards).sum(axis=1)
    gains, visits, unit = limit @ paid, start @ limit, np.abs(rewards).max()
    bias = np.linalg.solve(outflow + limit, paid - gains)
    gains_differ = np.ptp(gains) > 1e-12 * unit
    falls_apart = round(limit.trace()) > classes.closed  # each closed set adds 1 to the trace
    suffices = (
        not (gains_differ and falls_apart)
        and np.ptp(bias) <= _LARGEST_BIAS * unit
        and left_out * np.ptp(bias) <= _NEGLIGIBLE * unit
    )

    advantages = _centred(rewards + moves @ bias, policy)
    plain, choices = visits[:, None] * advantages, np.zeros_like(policy)
    if gains_differ:  # an action in a passing state may change where the chain ends up
        choices = _centred(moves @ gains, policy)
        plain = plain + np.linalg.solve((outflow + limit).T, start - visits)[:, None] * choices
    natural = np.where(classes.passing[:, None], choices, advantages)
    return Evaluation(float(start @ gains), policy * plain, natural), bool(suffices)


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
