"""The terms of the particles' energy that Python evaluates, when the core calls back for them."""

import numpy as np

from .._base.arrays import bands
from .._base.checks import Floats
from .terms import PythonTerm

_PAIRS_AT_ONCE = 2**16  # bounds the array of differences that an interaction is given


class PythonTerms:
    """Sums a user's Python potentials, forces and interactions over the particles.

    The core keeps this object, out of sight of Python's garbage collector. So it must not refer to
    the stepper: that cycle would never be freed.

    Args:
        local: The terms of the potential and the force.
        paired: The terms of the interaction.
        periods: The length of each periodic axis, and 0 for the others.
    """

    def __init__(self, local: list[PythonTerm], paired: list[PythonTerm], periods: Floats) -> None:
        self.local, self.paired, self.periods = local, paired, periods

    def __call__(self, x: Floats, alive: Floats, t: float, values: bool) -> tuple[Floats, Floats]:
        """Answer the core, which always wants the gradients and sometimes the values too."""
        if not np.isfinite(x).all():  # the run has blown up, so do not call the user's function
            return x, x[:, 0]
        with np.errstate(all="ignore"):
            return self.evaluate(x, alive, t, values=values, gradients=True)

    def evaluate(
        self, x: Floats, alive: Floats, t: float, *, values: bool, gradients: bool
    ) -> tuple[Floats, Floats]:
        """Return ∇V + ∇W∗ρ − force, (n, d), and V + ½ W∗ρ, (n,), whose mean is the energy.

        Args:
            x: The particles, (n, d).
            alive: 1 for each particle that has not been absorbed, and else 0. Only those interact.
            t: The time.
            values: Whether the values are wanted. If not, they are 0.
            gradients: Whether the gradients are wanted. If not, they are 0.
        """
        slopes, heights = np.zeros_like(x), np.zeros(len(x), x.dtype)
        for term in self.local:
            value, slope = term(x, t, values=values, gradients=gradients)
            heights += value
            slopes += slope
        if not self.paired or not len(sources := x[alive > 0]):
            return slopes, heights
        for band in bands(len(x), max(1, _PAIRS_AT_ONCE // len(sources))):
            gaps = x[band, None] - sources
            if self.periods.any():  # take the nearest image
                gaps -= self.periods * np.round(gaps / np.where(self.periods, self.periods, 1))
            apart = np.asarray(gaps.any(axis=2))  # a particle exerts no force on itself
            for term in self.paired:
                value, slope = term(
                    gaps.reshape(-1, x.shape[1]), t, values=values, gradients=gradients
                )
                if gradients:
                    total = slope.reshape(gaps.shape).sum(axis=1, where=apart[..., None])
                    slopes[band] += total / len(x)
                if values:  # W(0) counts only if it is finite
                    value = value.reshape(apart.shape)
                    total = value.sum(axis=1, where=apart | np.isfinite(value))
                    heights[band] += alive[band] * total / (2 * len(x))
        return slopes, heights
