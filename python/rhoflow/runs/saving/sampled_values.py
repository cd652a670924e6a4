"""The sampled values by which a file of format 1 recognises an argument's functions or mapped data.

Release 0.2.0 called each function at fixed points, and saved the results. Later files hold
fingerprints and checksums instead. To go on from such a file, the same values are computed for the
new call and compared. So every number here is part of format 1, and must never change.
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
_LATEST = 1e12  # functions of time are sampled up to the run's end, or up to this time
_RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING = 1e-9, 1e-12  # the second is a share of the median size


def sample_argument(name: str, arguments: Arguments, end: float) -> Floats:
    """The sampled values of the argument `name`, in a call that ends at time `end`.

    The result is a flat array. It is empty if the argument's function raises.
    """
    try:
        with np.errstate(all="ignore"):
            parts = _SAMPLERS[name](arguments[name], arguments, min(end, _LATEST))
        return np.concatenate([np.ravel(part) for part in parts], dtype=float)
    except Exception:  # a function need not be defined where the run never asks it
        return np.empty(0)


def agree(one: Floats, other: Floats) -> bool:
    """Whether two arrays of sampled values are equal, up to differences between machines."""
    typical = np.median(np.abs(np.append(one[np.isfinite(one)], 0)))
    return one.shape == other.shape and np.allclose(
        one, other, _RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING * typical, equal_nan=True
    )


def _points(dim: int) -> Floats:
    """Sixteen fixed, irregular points in [−2, 2]ᵈ, with shape (16, dim)."""
    return np.sin(np.arange(1.0, 16 * dim + 1) ** 2).reshape(16, dim) * 2


def _times(end: float, count: int) -> Floats:
    """`count` evenly spaced times below `end`, and a quarter as many early ones, spaced in log."""
    return end * np.append(np.linspace(0, 1 - 1e-9, count), np.geomspace(1e-6, 0.1, count // 4))


def _of_time(function: Any, _: Arguments, end: float) -> list[Any]:
    """A schedule's or a temperature's values at fixed times."""
    return [TimeFunction("function", function)(_times(end, 256))]


def _of_model(model: Model, *_: Any) -> list[Any]:
    """The values of fixed units at fixed inputs, after a few particles of an infinite network."""
    if isinstance(model, InfiniteNetwork):
        net = model.quadrature(8, seed=0)
        return [net.theta, *_of_model(net)]
    some = model.moved_to(_points(model.theta.shape[1]) / np.sqrt(model.dim))
    return [some.unit_values(_points(model.dim))]


def _of_data(data: Dataset | Population, *_: Any) -> list[Any]:
    """A data set's digest, a link function's values, or the first samples of a population."""
    if isinstance(data, Dataset):
        return [list(digest(data.X))]
    if isinstance(data, MultiIndex):
        return [data.link_at(_points(data.k))]
    sample = data.probe_sample
    return [sample.X[:16], sample.y[:16] if sample.y.dtype.kind == "f" else list(digest(sample.y))]


def _of_energy(energy: Any, arguments: Arguments, end: float) -> list[Any]:
    """An energy's values near some of the starting particles, or of the grid's points."""
    x = arguments["x0"] if "x0" in arguments else arguments["grid"].points
    x = thinned(x, 16).astype(float)
    x += 1e-3 * _points(x.shape[1])[: len(x)]  # a start may sit where every force vanishes
    parts = [*_of_model(energy.net), *_of_data(energy.data)] if hasattr(energy, "net") else []
    return [*parts, *energy.sampled_values(x, _times(end, 12), _times(end, 256))]


def _at_start(function: Any, arguments: Arguments, _: float) -> list[Any]:
    """A function's value, or a family's Fisher matrix, at the starting parameters."""
    return [getattr(function, "fisher", function)(np.array(arguments["start"], float, ndmin=1))]


# By the name of the argument. Each takes its value, all the arguments and the end time.
_SAMPLERS: dict[str, Callable[[Any, Arguments, float], list[Any]]] = {
    **dict.fromkeys(("schedule", "temperature"), _of_time),
    **dict.fromkeys(("net", "model", "start"), _of_model),
    **dict.fromkeys(("data", "test"), _of_data),
    **dict.fromkeys(("family", "loss", "gradient"), _at_start),
    "energy": _of_energy,
}
