"""What a record measures of a network: its scores on the training and the test data."""

import math
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..data.dataset import Dataset
from ..data.populations import Population
from ..models.network import Network
from ..objectives import Data, NoExactRoute, Objective, checked_data, objective_of
from .records import Measure, Row

State = TypeVar("State")
Scorer: TypeAlias = Callable[[State], dict[str, float]]
Tests: TypeAlias = Data | Mapping[str, Data]  # one test set, or several by name

# A population's scoring sample is cut into this many pieces. The spread of their losses gives the
# standard error of the mean loss.
_PIECES = 32
_LEAST_LOSS_SCALE = 1e-12  # stands for the targets' squared size when they are all 0


def measurements(net: Network, data: Data, test: Tests | None) -> Measure[Network]:
    """Check that the data suit the network, and return the function that scores a state on them."""
    score = _scorer(net, data, "data")
    return timeless(with_tests(score, net, data, test, partial(_scorer, net)))


def timeless(score: Callable[[State], Row]) -> Measure[State]:
    """The measure of a dynamic whose series depend on the state alone, and not on the time."""
    return lambda state, _: score(state)


def named_tests(test: Tests | None) -> Mapping[str, Data]:
    """A dynamic's `test` argument as {name: data}, where a single test set has the name "test"."""
    if test is None:
        return {}
    if not isinstance(test, Mapping):
        return {"test": test}
    for name in test:
        if not (isinstance(name, str) and name):
            raise TypeError(f'each key of test must be a name, such as "shifted", not {name!r}')
    return test


def with_tests(
    score: Scorer[State],
    net: Network,
    data: Data,
    test: Tests | None,
    scorer_on: Callable[[Data, str], Scorer[State]],
) -> Scorer[State]:
    """A scorer that adds each test set's scores, with its name before theirs, as in "test_loss".

    Args:
        score: Scores a state on the training data.
        net: A network with the model's outputs.
        data: The training data.
        test: The dynamic's argument.
        scorer_on: Makes the scorer for one test set, from the set and what messages call it.
    """
    scorers = {}
    for name, given in named_tests(test).items():
        argument = f"test[{name!r}]" if isinstance(test, Mapping) else "test"
        scorers[name] = scorer_on(_matching_test(argument, given, net, data), argument)
    if not scorers:
        return score

    def score_all(state: State) -> dict[str, float]:
        row = dict(score(state))
        for name, scorer in scorers.items():
            row |= {f"{name}_{key}": value for key, value in scorer(state).items()}
        return row

    return score_all


def _matching_test(argument: str, test: Data, net: Network, data: Data) -> Data:
    """The test data, checked to have the training data's loss, and with their order of classes."""
    if checked_data(argument, test).loss != data.loss:
        raise ValueError(f"{argument} has the {test.loss} loss, but data has the {data.loss} loss")
    return test.with_classes_of(data.scoring_sample, net) if test.loss.takes_classes else test


def pieces_of(sample: Dataset) -> NDArray[np.intp]:
    """The indices of the samples in each of the equal pieces, with shape (pieces, samples each)."""
    return np.arange(len(sample)).reshape(_PIECES, -1)


def pooled(scores: list[dict[str, float]]) -> dict[str, float]:
    """The mean of each score over the pieces, with the loss's standard error as "loss_error"."""
    with np.errstate(all="ignore"):
        means = {key: float(np.mean([row[key] for row in scores])) for key in scores[0]}
        error = np.std([row["loss"] for row in scores], ddof=1) / math.sqrt(_PIECES)
    return {**means, "loss_error": float(error)}


def _scorer(net: Network, data: Data, name: str) -> Scorer[Network]:
    """The function that scores a network on these data, which messages call `name`.

    On a population it uses exact formulas where there are any, and otherwise a fixed sample.
    """
    if not isinstance(data, Population):
        return objective_of(net, data, name, shared=True).score

    @cache
    def pieces() -> list[Objective]:
        return [
            objective_of(net, data.scoring_sample.subset(some), shared=True)
            for some in pieces_of(data.scoring_sample)
        ]

    def sampled(state: Network) -> dict[str, float]:
        return pooled([piece.score(state) for piece in pieces()])

    try:
        exact = objective_of(net, data, name, shared=True)
        keys = list(exact.score(net))
    except NoExactRoute:
        return sampled

    def score(state: Network) -> dict[str, float]:
        try:
            with np.errstate(all="ignore"):
                return {**exact.score(state), "loss_error": 0.0}
        except (NoExactRoute, OverflowError):  # the units have grown too sharp for their series
            row = sampled(state)
            return {key: row[key] for key in (*keys, "loss_error")}

    return score


def loss_scale(data: Data, first_loss: float) -> float:
    """The size against which a rise of the loss is judged to be a blow-up.

    The first loss alone would not do: from a start at the optimum, rounding can multiply it many
    times. So the scale is at least the squared size of the targets.
    """
    squared_targets = data.probe_sample.target_scale**2
    return max(first_loss, _LEAST_LOSS_SCALE if squared_targets == 0 else squared_targets)
