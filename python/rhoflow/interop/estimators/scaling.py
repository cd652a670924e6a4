"""Brings inputs and targets to a size near 1, so that the estimators' defaults suit any units."""

import math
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


@stored_as("estimators.Summary")
class Summary(NamedTuple):
    """Each column's statistics over all the rows so far, whose total weight is `weight`."""

    weight: float
    mean: Floats
    std: Floats  # 0 for a column that is constant but for rounding
    ends: Floats  # the least values, and below them the greatest

    @classmethod
    def of(cls, values: Floats, weights: Floats | None) -> "Summary":
        floats = values if values.dtype in FLOATS else values.astype(float)
        weight = len(values) if weights is None else weights.sum()
        ends = np.array([floats.min(axis=0), floats.max(axis=0)])
        mean, std = mean_and_std(floats, weights)
        return cls(float(weight), mean, np.where(is_constant(floats), 0.0, std), ends)

    def after(self, earlier: "Summary | None") -> "Summary":
        """The summary of the earlier rows and these together."""
        if earlier is None:
            return self
        weight, gap = earlier.weight + self.weight, self.mean - earlier.mean
        old, new = earlier.weight / weight, self.weight / weight
        # The variance is the mean of the two variances, plus that of the two means.
        within = np.hypot(math.sqrt(old) * earlier.std, math.sqrt(new) * self.std)
        std = np.hypot(within, math.sqrt(old * new) * gap)
        ends = np.concatenate([earlier.ends, self.ends])
        std = np.where((within == 0) & is_constant(ends), 0.0, std)
        return Summary(
            weight, earlier.mean + new * gap, std, np.array([ends.min(axis=0), ends.max(axis=0)])
        )


@stored_as("estimators.Scaling")
class Scaling(NamedTuple):
    """The map (value − centre) / unit, with a centre and a unit for each column.

    A column that was constant in training has the unit 0. Nothing could be learnt from it, so it is
    mapped to 0 whatever it holds later.
    """

    centre: Floats
    unit: Floats

    @classmethod
    def of_targets(cls, summary: Summary) -> "Scaling":
        """The scaling that gives each column of the targets the mean 0 and the variance 1."""
        return cls(summary.mean, summary.std)

    @classmethod
    def of_inputs(cls, summary: Summary, *, scale: bool) -> "Scaling":
        """The scaling that standardises the inputs, or the identity if `scale` is False."""
        if not scale:
            return cls(np.zeros(1), np.ones(1))
        unit = np.maximum(summary.std, np.ptp(summary.ends, axis=0) / _MOST_UNITS_IN_RANGE)
        return cls(summary.mean, np.where(summary.std == 0, 0.0, unit))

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
