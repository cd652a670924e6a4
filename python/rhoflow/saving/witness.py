"""Numbers that stand for an argument's Python functions or mapped data, so that a change shows.

Each witness has a row for each of `times`, or a single row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._checks import Floats
from .._mapped import mapping_of
from .codec import Absent, digest, leaves, plain

Arguments = dict[str, Any]
_TIMES = np.append(0.0, 2 ** np.arange(-10, 40, 1 / 16))


def witness(name: str, arguments: Arguments, end: float) -> Floats | None:
    value = arguments[name]
    if name not in _WITNESSES or not any(map(_lies_outside, leaves(value))):
        return None
    try:
        with np.errstate(all="ignore"):
            rows = _WITNESSES[name](value, arguments, _TIMES[(end > _TIMES) | (_TIMES == 0)])
        return np.array([np.concatenate([np.ravel(part) for part in row]) for row in rows], float)
    except Exception:  # a function need not be defined where the run never asks it
        return None


def agree(one: Floats | None, other: Floats | None) -> bool:
    """Over the times that both cover, to the rounding by which machines differ."""
    if one is None or other is None:
        return True
    one, other = one[: len(other)], other[: len(one)]
    floor = 1e-12 * np.abs(one).max(axis=1, where=np.isfinite(one), initial=0, keepdims=True)
    return one.shape == other.shape and np.allclose(one, other, 1e-9, floor, equal_nan=True)


def _lies_outside(leaf: Any) -> bool:
    return isinstance(plain(leaf), Absent) or mapping_of(leaf) is not None


def _points(dim: int) -> Floats:
    return np.sin(np.arange(1.0, 16 * dim + 1) ** 2).reshape(16, dim) * 2


def _of_time(function: Any, _: Arguments, times: Floats) -> list[list[Any]]:
    return [[function(t)] for t in times]


def _units(model: Any, *_: Any) -> list[list[Any]]:
    net = model if hasattr(model, "theta") else model.quadrature(8, seed=0)
    some = net._moved_to(net.theta[:8].astype(float))
    return [[some.theta, some._unit_values(_points(net.dim))]]


def _rows(data: Any, *_: Any) -> list[list[Any]]:
    if hasattr(data, "X"):
        return [[list(digest(data.X))]]
    if hasattr(data, "link"):
        return [[data._link(_points(data.k))]]
    rows = data._probe
    return [[rows.X[:16], rows.y[:16] if rows.y.dtype.kind == "f" else list(digest(rows.y))]]


def _forces(energy: Any, arguments: Arguments, times: Floats) -> list[list[Any]]:
    x = arguments["x0"] if "x0" in arguments else arguments["grid"].points
    x, field = x[:: -(-len(x) // 16)].astype(float), energy.potential + energy.force
    x += 1e-3 * _points(x.shape[1])[: len(x)]  # a start may sit where every force vanishes
    rest = [_units(energy.net)[0][1], *_rows(energy.data)[0]] if hasattr(energy, "net") else []
    return [
        [
            field(x, t),
            (energy.force.gradient(x, t)),
            energy.interaction(x - x[::-1] + 0.1, t),
            energy._temperatures(np.array([t]), x.shape[1]),
            *rest,
        ]
        for t in times[: None if energy._timed else 1]
    ]


def _at_start(function: Any, arguments: Arguments, _: Floats) -> list[list[Any]]:
    return [[getattr(function, "fisher", function)(np.array(arguments["start"], float, ndmin=1))]]


_WITNESSES: dict[str, Callable[[Any, Arguments, Floats], list[list[Any]]]] = {
    **dict.fromkeys(("schedule", "temperature"), _of_time),
    **dict.fromkeys(("net", "model", "start"), _units),
    **dict.fromkeys(("data", "test"), _rows),
    **dict.fromkeys(("family", "loss", "gradient"), _at_start),
    "energy": _forces,
}
