"""The weights of a data set's samples."""

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Floats


def checked_weights(name: str, weights: ArrayLike, samples: int) -> Floats:
    """A copy of the argument `name`, which must give each sample a weight of 0 or more."""
    values = check.floats(name, weights, np.float64)
    if values.shape != (samples,):
        raise ValueError(f"{name} must have shape ({samples},), not {values.shape}")
    if (check.finite(name, values) < 0).any():
        row = values.argmin()
        raise ValueError(f"{name} must not be negative, but has {values[row]:g} at row {row}")
    if not values.any():
        raise ValueError(f"{name} must have a positive entry, but every weight is zero")
    return values.copy()


def with_mean_one(weights: Floats) -> Floats:
    """The weights over their mean, without overflow. If they are all 0, they stay so."""
    if not weights.any():
        return weights
    shrunk = weights / weights.max()
    return np.asarray(shrunk / shrunk.mean())
