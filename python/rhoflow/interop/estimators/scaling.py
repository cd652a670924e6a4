"""The estimators bring inputs and targets to a size near 1, where their defaults suit any units."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from ..._base.arrays import is_constant, mean_and_std
from ..._base.checks import Floats
from ..._base.stored import stored_as

FLOATS = (np.float64, np.float32)


@stored_as("estimators.Scaling")
class Scaling(NamedTuple):
    """A constant column has the unit 0: it teaches nothing, so it is read as 0 in any row."""

    centre: Floats
    unit: Floats

    @classmethod
    def of_targets(cls, y: Floats) -> "Scaling":
        values = y if y.dtype in FLOATS else y.astype(float)
        mean, std = mean_and_std(values)
        return cls(mean, np.where(is_constant(values), 0.0, std))

    @classmethod
    def of_inputs(cls, X: Floats, *, scale: bool) -> "Scaling":
        """A unit is at least a sixth of the range, or a pixel that is rarely lit would be huge."""
        if not scale:
            return cls(np.zeros(1), np.ones(1))
        mean, std = mean_and_std(X)
        return cls(mean, np.where(is_constant(X), 0.0, np.maximum(std, np.ptp(X, axis=0) / 6)))

    def applied(self, values: Floats, dtype: type = np.float64) -> Floats:
        scaled: Floats = np.zeros(values.shape, dtype)
        np.divide(values - self.centre, self.unit, out=scaled, where=self.unit != 0)
        return scaled

    def undone(self, values: Floats) -> Floats:
        return self.centre + self.unit * values


def seed_from(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31))
