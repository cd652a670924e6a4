"""From a network and its data to the objective that evaluates the one on the other."""

from typing import TypeAlias, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from .._base import checks as check
from .._base.checks import Floats
from .._base.immutable import changed
from ..data.dataset import Dataset
from ..data.populations import GaussianTeacher, MultiIndex, Population, TwoGaussians
from ..models.activations import Unit
from ..models.network import Network, checked_network
from .gaussian.links import Link
from .gaussian.units import NoExactRoute
from .interface import Derivative, Forces, Objective
from .on_dataset import NativeObjective, UnitObjective
from .on_gaussians import Component, GaussianObjective

__all__ = [
    "Data",
    "Derivative",
    "Forces",
    "NoExactRoute",
    "Objective",
    "checked_data",
    "corners",
    "dataset_for",
    "link_of",
    "objective_of",
]

Data: TypeAlias = Dataset | Population
T = TypeVar("T")

MOST_CORNER_AXES = 16
_links: WeakKeyDictionary[MultiIndex, Link] = WeakKeyDictionary()


def objective_of(
    net: Network, data: Data, name: str = "data", *, shared: bool = False
) -> Objective:
    """Exact, or `NoExactRoute`. With `shared`, the network may lie across ranks."""
    if not (shared and isinstance(net, Network)):
        checked_network("net", net)
    if isinstance(data, Dataset):
        return _finite(net, data, name)
    checked_data(name, data).probe_sample.native_for(net, name)

    if isinstance(data, MultiIndex) and data.inputs == "hypercube":
        return _hypercube(net, data)
    if net.is_share:
        raise NoExactRoute("across ranks a population has no formulas")
    if data.loss not in ("square", "correlation"):
        raise NoExactRoute(f"the {data.loss} loss has no formula on a population")
    if isinstance(net.activation, Unit):
        raise NoExactRoute("a Unit of your own has no formula on a population")
    if isinstance(data, GaussianTeacher):
        return GaussianObjective(
            data, [Component(1, data.variances, data.teacher)], data.noise, data.axes
        )
    if isinstance(data, MultiIndex):
        return GaussianObjective(data, [Component(1, np.ones(data.dim), link_of(data))], data.noise)
    if isinstance(data, TwoGaussians):
        informative = np.arange(data.dim) < data.informative
        classes = [
            Component(0.5, (1 + y * data.delta * informative) ** 2, Link.constant(y))
            for y in (1, -1)
        ]
        return GaussianObjective(data, classes, 0.0)
    raise NoExactRoute(f"a {type(data).__name__} has no formulas")


def checked_data(name: str, data: T) -> T:
    if not isinstance(data, Data):
        raise TypeError(f"{name} must be a Dataset or a population, not {type(data).__name__}")
    return data


def dataset_for(purpose: str, data: Data) -> Dataset:
    if isinstance(data, Population):
        raise NoExactRoute(f"{purpose} needs a data set")
    return check.instance("data", data, Dataset)


def link_of(data: MultiIndex) -> Link:
    if data not in _links:
        _links[data] = Link.of(data.link_at, data.k)
    return _links[data]


def corners(dim: int) -> Floats:
    if dim > MOST_CORNER_AXES:
        raise NoExactRoute(
            f"a hypercube is summed over only up to {MOST_CORNER_AXES} axes, not {dim}"
        )
    return np.asarray(1.0 - 2.0 * (np.arange(2**dim)[:, None] >> np.arange(dim) & 1))


def _finite(net: Network, data: Dataset, name: str, floor: float = 0.0) -> Objective:
    kind = UnitObjective if isinstance(net.activation, Unit) else NativeObjective
    return kind(net, data, name, floor)


def _hypercube(net: Network, data: MultiIndex) -> Objective:
    if data.noise and data.loss == "logistic":
        raise NoExactRoute(f"the {data.loss} loss has no formula under label noise")
    X = corners(data.dim)
    rows = data.with_all_classes(Dataset(X, data.labels_at(X), loss=data.loss), net)
    if data.noise:
        rows = changed(rows, classes=None)
    return _finite(net, rows, "data", data.noise**2 / 2 * (data.loss == "square"))
