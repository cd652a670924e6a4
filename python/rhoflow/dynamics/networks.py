"""What the dynamics of networks share: how each part moves, and what a record measures."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from .. import _checks as check
from .. import _core
from ..dataset import Dataset
from ..network import PARTS, Network
from ..quantities import native_data, score

PerPart: TypeAlias = float | Mapping[str, float]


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
    net: Network, data: Dataset, test: Dataset | None
) -> Callable[[Network], dict[str, float]]:
    """Check that the data suit the network, and return the function that scores a state on them."""
    native_data(net, data)
    sets = {"": data}
    if test is not None:
        if check.instance("test", test, Dataset).loss != data.loss:
            raise ValueError(f"test has the {test.loss} loss, but data has the {data.loss} loss")
        if data.loss == "softmax":  # a class that the test rows lack must not shift the others
            test = test._changed(classes=data._output_labels(net), fixed_classes=True)
        native_data(net, test, "test")
        sets["test_"] = test

    def measure(state: Network) -> dict[str, float]:
        row = {}
        for prefix, rows in sets.items():
            row[prefix + "loss"], accuracy = score(state, rows)
            if rows.classes is not None:
                row[prefix + "accuracy"] = accuracy
        return row

    return measure
