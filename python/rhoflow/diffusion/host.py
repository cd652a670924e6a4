"""The part of the particles' energy that Python evaluates."""

import numpy as np

from .._base.arrays import bands
from .._base.checks import Floats
from .potential import Potential

_PAIRS_AT_ONCE = 2**16


class Host:
    def __init__(
        self,
        local: list[Potential],
        paired: list[Potential],
        spacing: Floats,
        pair_spacing: Floats,
        periods: Floats,
    ) -> None:
        self.local, self.paired, self.periods = local, paired, periods
        self.spacing, self.pair_spacing = spacing, pair_spacing

    def __call__(self, x: Floats, alive: Floats, t: float, values: bool) -> tuple[Floats, Floats]:
        if not np.isfinite(x).all():  # the run has blown up; spare the user's function that
            return x, x[:, 0]
        with np.errstate(all="ignore"):
            return self.evaluate(x, alive, t, values=values, slopes=True)

    def evaluate(
        self, x: Floats, alive: Floats, t: float, *, values: bool, slopes: bool
    ) -> tuple[Floats, Floats]:
        """The gradients, and values whose mean is the energy."""
        gradients, heights = np.zeros_like(x), np.zeros(len(x), x.dtype)
        for part in self.local:
            value, slope = part._in_python(x, t, self.spacing, values=values, slopes=slopes)
            heights += value
            gradients += slope
        sources = x[alive > 0] if self.paired else x[:0]
        size = max(1, _PAIRS_AT_ONCE // max(len(sources), 1))
        for rows in bands(len(x) * bool(len(sources)), size):
            gaps = x[rows, None] - sources
            if self.periods.any():
                gaps -= self.periods * np.round(gaps / np.where(self.periods, self.periods, 1))
            apart = np.asarray(gaps.any(axis=2))  # a particle exerts no force on itself
            for part in self.paired:
                value, slope = part._in_python(
                    gaps.reshape(-1, x.shape[1]), t, self.pair_spacing, values=values, slopes=slopes
                )
                if slopes:
                    gradients[rows] += slope.reshape(gaps.shape).sum(
                        axis=1, where=apart[..., None]
                    ) / len(x)
                if values:
                    value = value.reshape(apart.shape)
                    heights[rows] += (
                        alive[rows]
                        * value.sum(axis=1, where=apart | np.isfinite(value))
                        / (2 * len(x))
                    )
        return gradients, heights
