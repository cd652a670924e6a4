"""A policy's value and its gradients, from the Markov chain that it makes of a decision process.

With S states and A actions, `transitions` is (S, A, S), `rewards` and `logits` are (S, A), and
`start` is (S,). Under the average reward, a state's gain is the long-run reward per step from it,
and its bias is the total reward that it earns in excess of the gain. A closed set of states is one
that the chain never leaves, and a state outside all of those is transient.
"""

import contextlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Floats
from .rare_moves import evaluate_in_decimals

# Floats are accurate enough for a chain that mixes within _SLOWEST steps, even when its transitions
# with probabilities below _RARE are left out.
_RARE, _SLOWEST = 1e-30, 1e6
_TIE = 1e-14  # gains this close, in units of the largest reward, count as equal


class Evaluation(NamedTuple):
    """A policy's value, with its plain and its natural gradient in the logits, each (S, A)."""

    value: float
    plain: Floats
    natural: Floats


def softmax(logits: Floats) -> Floats:
    """The probabilities for these logits, along the last axis."""
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def evaluate_discounted(
    transitions: Floats, rewards: Floats, start: Floats, logits: Floats, discount: float
) -> Evaluation:
    """Evaluate a policy under a discount, by solving Bellman's equation.

    The plain gradient is the advantage times the discounted visits to the state and the action's
    probability. The natural gradient is the advantage over 1 − discount.
    """
    from scipy.linalg import lu_factor, lu_solve

    policy = softmax(logits)
    factors = lu_factor(
        np.eye(len(start)) - discount * np.einsum("sa,sat->st", policy, transitions),
        check_finite=False,
    )
    values = lu_solve(factors, (policy * rewards).sum(axis=1), check_finite=False)
    visits = lu_solve(factors, start, trans=1, check_finite=False)
    advantages = _centred(rewards + discount * transitions @ values, policy)
    return Evaluation(
        float(start @ values), visits[:, None] * policy * advantages, advantages / (1 - discount)
    )


class StateClasses(NamedTuple):
    """How a chain's states fall into classes, which is the same under every softmax policy.

    Attributes:
        transient: For each state, whether the chain leaves it for good, (S,).
        closed: The number of closed sets that the other states form.
    """

    transient: NDArray[np.bool_]
    closed: int

    @classmethod
    def of(cls, transitions: Floats) -> "StateClasses":
        """The classes of any chain whose possible transitions are the positive entries, (S, S)."""
        labels, transient = _closed_sets(transitions > 0)
        return cls(transient, len(set(labels[~transient].tolist())))


def evaluate_average(
    transitions: Floats, rewards: Floats, start: Floats, logits: Floats, classes: StateClasses
) -> Evaluation:
    """Evaluate a policy under the average reward: in floats if they serve, or else in decimals.

    The chain may fall into several closed sets of states, each with a gain of its own. What is
    earned in transient states adds nothing to the average, and so moves no logit.
    """
    with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        if found := _in_floats(transitions, rewards, start, softmax(logits), classes):
            return found
    return Evaluation(*evaluate_in_decimals(transitions, rewards, start, logits, classes.transient))


def _in_floats(
    transitions: Floats, rewards: Floats, start: Floats, policy: Floats, classes: StateClasses
) -> Evaluation | None:
    """Evaluate a policy, given as probabilities, under the average reward in float64.

    It returns None if the chain mixes too slowly, or if only rare transitions join loops of unequal
    gains.
    """
    chain = np.einsum("sa,sat->st", policy, transitions)
    np.fill_diagonal(chain, 0)
    chain[chain < _RARE] = 0
    outflow = np.diag(chain.sum(axis=1)) - chain  # I − P, without the cancellation in 1 − P(s, s)
    limit, mean_rewards = _limit(chain, outflow), (policy * rewards).sum(axis=1)
    gains, visits = limit @ mean_rewards, start @ limit
    # The bias of an irregular reward of size 1 is about as large as the time that mixing takes.
    irregular = np.sin(np.arange(1.0, len(chain) + 1) ** 2)
    bias, mixing = np.linalg.solve(outflow + limit, np.c_[mean_rewards - gains, irregular]).T
    gains_differ = np.ptp(gains) > _TIE * np.abs(rewards).max()
    falls_apart = limit.trace() > classes.closed + 0.5  # each closed set adds 1 to the trace
    if not np.abs(mixing).max() < _SLOWEST or (falls_apart and gains_differ):
        return None

    advantages = _centred(rewards + transitions @ bias, policy)
    plain, choices = visits[:, None] * advantages, np.zeros_like(policy)
    if gains_differ:  # an action in a transient state may change where the chain ends up
        choices = _centred(transitions @ gains, policy)
        plain = plain + np.linalg.solve((outflow + limit).T, start - visits)[:, None] * choices
    natural = np.where(classes.transient[:, None], choices, advantages)
    return Evaluation(float(start @ gains), policy * plain, natural)


def _closed_sets(links: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """For each state, the label of its communicating class and whether that can be left."""
    from scipy.sparse.csgraph import connected_components

    if np.count_nonzero(links | np.eye(len(links), dtype=bool)) == links.size:
        return np.zeros(len(links), int), np.zeros(len(links), bool)
    labels = connected_components(links, connection="strong")[1]
    leaks = (links & (labels != labels[:, None])).any(axis=1)
    return labels, np.isin(labels, labels[leaks])


def _limit(chain: Floats, outflow: Floats) -> Floats:
    """The long-run share of time that is spent in each state (column) from each start (row).

    `chain` is the transition matrix P with its diagonal set to 0, and `outflow` is I − P.
    """
    limit, (labels, transient) = np.zeros_like(chain), _closed_sets(chain > 0)
    for label in set(labels[~transient].tolist()):
        inside = np.ix_(labels == label, labels == label)
        balance = outflow[inside].T.copy()
        balance[-1] = 1
        limit[inside] = np.linalg.solve(balance, np.eye(len(balance))[-1])
    if transient.any():
        limit[transient] = np.linalg.solve(
            outflow[np.ix_(transient, transient)], chain[transient] @ limit
        )
    return limit


def _centred(values: Floats, policy: Floats) -> Floats:
    """The actions' values, (S, A), less their mean under the policy in each state.

    The likeliest action's value is subtracted first, so that its tiny advantage keeps its digits.
    """
    gaps = values - np.take_along_axis(values, policy.argmax(axis=1)[:, None], axis=1)
    return np.asarray(gaps - (policy * gaps).sum(axis=1, keepdims=True))
