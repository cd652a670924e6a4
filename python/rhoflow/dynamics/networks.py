"""What the dynamics of networks share: how each part moves, and what a record measures."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np

from .. import _checks as check
from .. import _core
from ..dataset import Dataset
from ..network import PARTS, Network
from ..objectives import Data, NoExactRoute, Objective, objective_of
from ..populations import Population

PerPart: TypeAlias = float | Mapping[str, float]
_PIECES = 32  # of a sample, whose spread gives its standard error


@dataclass(frozen=True)
class Motion:
    """dθ = rate (v − weight_decay θ) dt for each of a, w, b. A frozen or absent part has rate 0."""

    rates: tuple[float, ...]
    weight_decay: tuple[float, ...]
    sphere: bool

    @classmethod
    def of(cls, net: Network, rates: PerPart, weight_decay: PerPart, *, sphere: bool) -> "Motion":
        moves = [part in net.trainable and part in net._columns for part in PARTS]
        wanted = _per_part("rates", rates, 1.0)
        return cls(
            tuple(rate * moving for rate, moving in zip(wanted, moves, strict=True)),
            _per_part("weight_decay", weight_decay, 0.0),
            check.flag("sphere", sphere),
        )

    def native(self) -> _core.Motion:
        return _core.Motion(self.rates, self.weight_decay, self.sphere)


def _per_part(name: str, value: PerPart, default: float) -> tuple[float, ...]:
    if isinstance(value, float) or not isinstance(value, Mapping):
        return (check.non_negative(name, value),) * len(PARTS)
    for part in value:
        check.one_of(f"each key of {name}", part, PARTS)
    return tuple(check.non_negative(f"{name}[{p!r}]", value.get(p, default)) for p in PARTS)


def measurements(
    net: Network, data: Data, test: Data | None
) -> Callable[[Network], dict[str, float]]:
    """Check that the data suit the network, and return the function that scores a state on them."""
    scores = {"": _scorer(net, data, "data")}
    if test is not None:
        if isinstance(test, (Dataset, Population)) and test.loss != data.loss:
            raise ValueError(f"test has the {test.loss} loss, but data has the {data.loss} loss")
        if isinstance(test, Dataset):
            test = test._labelled_like(data if isinstance(data, Dataset) else data._fixed, net)
        scores["test_"] = _scorer(net, test, "test")

    def measure(state: Network) -> dict[str, float]:
        return {
            prefix + name: value
            for prefix, score in scores.items()
            for name, value in score(state).items()
        }

    return scores[""] if test is None else measure


def _scorer(net: Network, data: Data, name: str) -> Callable[[Network], dict[str, float]]:
    """On a population it is exact where it can be, and otherwise from a fixed sample."""
    if not isinstance(data, Population):
        return objective_of(net, data, name).score

    @cache
    def pieces() -> list[Objective]:
        rows = np.arange(len(data._fixed)).reshape(_PIECES, -1)
        return [objective_of(net, data._fixed._rows(some)) for some in rows]

    def sampled(state: Network) -> dict[str, float]:
        rows = [piece.score(state) for piece in pieces()]
        with np.errstate(all="ignore"):
            means = {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}
            error = np.std([row["loss"] for row in rows], ddof=1) / math.sqrt(_PIECES)
        return {**means, "loss_error": float(error)}

    try:
        exact = objective_of(net, data, name)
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
