"""The values by which a file of version 0.2.0 knows an argument's functions or mapped data.

Later files hold fingerprints and checksums instead. These values are part of the file format.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._base.arrays import thinned
from ..._base.checks import Floats
from ..._base.schedules import TimeFunction
from ...data.dataset import Dataset
from ...data.populations import MultiIndex, Population
from ...models.infinite_network import InfiniteNetwork, Model
from .codec import digest

Arguments = dict[str, Any]
_LATEST = 1e12


def witness(name: str, arguments: Arguments, end: float) -> Floats:
    """Over the times up to `end`."""
    try:
        with np.errstate(all="ignore"):
            parts = _WITNESSES[name](arguments[name], arguments, min(end, _LATEST))
        return np.concatenate([np.ravel(part) for part in parts], dtype=float)
    except Exception:  # a function need not be defined where the run never asks it
        return np.empty(0)


def agree(one: Floats, other: Floats) -> bool:
    """To the rounding by which machines differ."""
    typical = np.median(np.abs(np.append(one[np.isfinite(one)], 0)))
    return one.shape == other.shape and np.allclose(
        one, other, 1e-9, 1e-12 * typical, equal_nan=True
    )


def _points(dim: int) -> Floats:
    return np.sin(np.arange(1.0, 16 * dim + 1) ** 2).reshape(16, dim) * 2


def _times(end: float, count: int) -> Floats:
    return end * np.append(np.linspace(0, 1 - 1e-9, count), np.geomspace(1e-6, 0.1, count // 4))


def _of_time(function: Any, _: Arguments, end: float) -> list[Any]:
    return [TimeFunction("function", function)(_times(end, 256))]


def _units(model: Model, *_: Any) -> list[Any]:
    if isinstance(model, InfiniteNetwork):
        net = model.quadrature(8, seed=0)
        return [net.theta, *_units(net)]
    some = model.moved_to(_points(model.theta.shape[1]) / np.sqrt(model.dim))
    return [some.unit_values(_points(model.dim))]


def _rows(data: Dataset | Population, *_: Any) -> list[Any]:
    if isinstance(data, Dataset):
        return [list(digest(data.X))]
    if isinstance(data, MultiIndex):
        return [data.link_at(_points(data.k))]
    rows = data.probe_sample
    return [rows.X[:16], rows.y[:16] if rows.y.dtype.kind == "f" else list(digest(rows.y))]


def _forces(energy: Any, arguments: Arguments, end: float) -> list[Any]:
    x = arguments["x0"] if "x0" in arguments else arguments["grid"].points
    x = thinned(x, 16).astype(float)
    x += 1e-3 * _points(x.shape[1])[: len(x)]  # a start may sit where every force vanishes
    parts = [*_units(energy.net), *_rows(energy.data)] if hasattr(energy, "net") else []
    return [*parts, *energy.sampled_values(x, _times(end, 12), _times(end, 256))]


def _at_start(function: Any, arguments: Arguments, _: float) -> list[Any]:
    return [getattr(function, "fisher", function)(np.array(arguments["start"], float, ndmin=1))]


_WITNESSES: dict[str, Callable[[Any, Arguments, float], list[Any]]] = {
    **dict.fromkeys(("schedule", "temperature"), _of_time),
    **dict.fromkeys(("net", "model", "start"), _units),
    **dict.fromkeys(("data", "test"), _rows),
    **dict.fromkeys(("family", "loss", "gradient"), _at_start),
    "energy": _forces,
}
