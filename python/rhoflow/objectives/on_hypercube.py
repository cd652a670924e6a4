"""The objective on a hypercube's population, which is exactly a data set of all its corners."""

import numpy as np

from .._base.checks import Floats
from .._base.immutable import changed
from ..data.dataset import Dataset
from ..data.populations import MultiIndex
from ..models.network import Network
from .gaussian.units import NoExactRoute
from .interface import Objective
from .on_dataset import dataset_objective

MOST_CORNER_AXES = 16  # the number of corners doubles with each axis


def corners(dim: int) -> Floats:
    """All the points of {1, −1}^dim, as an array of shape (2^dim, dim)."""
    if dim > MOST_CORNER_AXES:
        raise NoExactRoute(
            f"a hypercube is summed over only up to {MOST_CORNER_AXES} axes, not {dim}"
        )
    return np.asarray(1.0 - 2.0 * (np.arange(2**dim)[:, None] >> np.arange(dim) & 1))


def hypercube_objective(net: Network, data: MultiIndex) -> Objective:
    """The objective on every corner with its noiseless label, plus the loss that noise adds."""
    if data.noise and not (data.loss.is_quadratic or data.loss.is_linear):
        raise NoExactRoute(f"the {data.loss} loss has no formula under label noise")
    X = corners(data.dim)
    samples = data.with_all_classes(Dataset(X, data.labels_at(X), loss=data.loss), net)
    if data.noise:  # noisy labels are not classes, so no accuracy is scored
        samples = changed(samples, classes=None, has_accuracy=False)
    noise_floor = data.noise**2 / 2 if data.loss.is_quadratic else 0.0
    return dataset_objective(net, samples, "data", noise_floor)
