"""Chooses the objective that evaluates a network on its data."""

import numpy as np

from ..data.dataset import Dataset
from ..data.populations import GaussianTeacher, MultiIndex, TwoGaussians
from ..models.activations import Unit
from ..models.network import Network, checked_network
from .data_checks import Data, checked_data
from .gaussian.links import Link, link_of
from .gaussian.units import NoExactRoute
from .interface import Objective
from .on_dataset import dataset_objective
from .on_gaussians import Component, GaussianObjective
from .on_hypercube import hypercube_objective


def objective_of(
    net: Network, data: Data, name: str = "data", *, shared: bool = False
) -> Objective:
    """The exact objective of networks like `net` on the data, after checking that the two fit.

    Args:
        net: It gives the activation, the shape of a particle and α.
        data: A data set or a population.
        name: What error messages call `data`.
        shared: Whether `net` may be one MPI rank's share of a network.

    Raises:
        NoExactRoute: The data is a population that has no formulas for this network and loss.
    """
    if not (shared and isinstance(net, Network)):
        checked_network("net", net)
    if isinstance(data, Dataset):
        return dataset_objective(net, data, name)
    # Packing a few samples for the core checks that their shapes fit the network.
    checked_data(name, data).probe_sample.targets_for(net, name)

    if isinstance(data, MultiIndex) and data.inputs == "hypercube":
        return hypercube_objective(net, data)
    if net.is_share:
        raise NoExactRoute("across ranks a population has no formulas")
    if not (data.loss.is_quadratic or data.loss.is_linear):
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
