"""Brings inputs and targets to a size near 1, so that the estimators' defaults suit any units."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from ..._base.arrays import is_constant, mean_and_std
from ..._base.checks import Floats
from ..._base.stored import stored_as

FLOATS = (np.float64, np.float32)  # scikit-learn keeps these, and converts others to the first
# An input that is nearly always 0, such as a pixel at an image's edge, has a tiny standard
# deviation, and its rare values would become huge. So a column's range spans at most this many
# units.
_MOST_UNITS_IN_RANGE = 6


@stored_as("estimators.Scaling")
class Scaling(NamedTuple):
    """The map (value − centre) / unit, with a centre and a unit for each column.

    A column that was constant in training has the unit 0. Nothing could be learnt from it, so it is
    mapped to 0 whatever it holds later.
    """

    centre: Floats
    unit: Floats

    @classmethod
    def of_targets(cls, y: Floats, weights: Floats | None = None) -> "Scaling":
        """The scaling that gives each column of y the mean 0 and the variance 1."""
        values = y if y.dtype in FLOATS else y.astype(float)
        mean, std = mean_and_std(values, weights)
        return cls(mean, np.where(is_constant(values), 0.0, std))

    @classmethod
    def of_inputs(cls, X: Floats, weights: Floats | None = None, *, scale: bool) -> "Scaling":
        """The scaling that standardises the columns of X, or the identity if `scale` is False."""
        if not scale:
            return cls(np.zeros(1), np.ones(1))
        mean, std = mean_and_std(X, weights)
        unit = np.maximum(std, np.ptp(X, axis=0) / _MOST_UNITS_IN_RANGE)
        return cls(mean, np.where(is_constant(X), 0.0, unit))

    def applied(self, values: Floats, dtype: type = np.float64) -> Floats:
        """The scaled values, in a new array."""
        scaled: Floats = np.zeros(values.shape, dtype)
        np.divide(values - self.centre, self.unit, out=scaled, where=self.unit != 0)
        return scaled

    def undone(self, values: Floats) -> Floats:
        """Scaled values, back in their original units."""
        return self.centre + self.unit * values


def seed_from(random_state: Any) -> int:
    """A seed for rhoflow, drawn from scikit-learn's `random_state`."""
    return int(check_random_state(random_state).randint(2**31))
