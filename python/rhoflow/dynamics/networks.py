"""What the dynamics of networks share: how each part moves, and what a record measures."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from .. import _checks as check
from .. import _core
from ..dataset import Dataset
from ..network import Network
from ..objectives import Data, NoExactRoute, Objective, checked_data, objective_of
from ..parts import PerPart, per_part
from ..populations import Population

_PIECES = 32  # of a sample, whose spread gives its standard error


@dataclass(frozen=True)
class Motion:
    """dθ = rate (v − weight_decay θ) dt for each of a, w, b. A frozen or absent part has rate 0."""

    rates: tuple[float, ...]
    weight_decay: tuple[float, ...]
    sphere: bool

    @classmethod
    def of(cls, net: Network, rates: PerPart, weight_decay: PerPart, *, sphere: bool) -> "Motion":
        return cls(
            net._rates(rates),
            per_part("weight_decay", weight_decay, 0.0),
            check.flag("sphere", sphere),
        )

    def native(self) -> _core.Motion:
        return _core.Motion(self.rates, self.weight_decay, self.sphere)


def measurements(
    net: Network, data: Data, test: Data | None
) -> Callable[[Network], dict[str, float]]:
    """Check that the data suit the network, and return the function that scores a state on them."""
    scores = {"": _scorer(net, data, "data")}
    if test is not None:
        scores["test_"] = _scorer(net, matching_test(net, data, test), "test")

    def measure(state: Network) -> dict[str, float]:
        return {
            prefix + name: value
            for prefix, score in scores.items()
            for name, value in score(state).items()
        }

    return scores[""] if test is None else measure


def matching_test(net: Network, data: Data, test: Data) -> Data:
    if checked_data("test", test).loss != data.loss:
        raise ValueError(f"test has the {test.loss} loss, but data has the {data.loss} loss")
    if isinstance(test, Population):
        return test
    return test._labelled_like(data if isinstance(data, Dataset) else data._fixed, net)


def pieces_of(sample: Dataset) -> NDArray[np.intp]:
    """The rows of each piece."""
    return np.arange(len(sample)).reshape(_PIECES, -1)


def pooled(scores: list[dict[str, float]]) -> dict[str, float]:
    """The mean of the pieces' scores, with the loss's standard error."""
    with np.errstate(all="ignore"):
        means = {key: float(np.mean([row[key] for row in scores])) for key in scores[0]}
        error = np.std([row["loss"] for row in scores], ddof=1) / math.sqrt(_PIECES)
    return {**means, "loss_error": float(error)}


def _scorer(net: Network, data: Data, name: str) -> Callable[[Network], dict[str, float]]:
    """On a population it is exact where it can be, and otherwise from a fixed sample."""
    if not isinstance(data, Population):
        return objective_of(net, data, name, shared=True).score

    @cache
    def pieces() -> list[Objective]:
        return [
            objective_of(net, data._fixed._rows(some), shared=True)
            for some in pieces_of(data._fixed)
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
