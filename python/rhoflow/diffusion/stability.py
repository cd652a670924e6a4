"""Whether a step is stable for Langevin particles, as judged from the potential's curvature."""

import numpy as np

from .._base.arrays import thinned
from .._base.checks import Floats
from .._base.power_iteration import dominant_eigenvalues
from ..training.default_step import round_down
from .energy import Energy

_MOST_PARTICLES = 256  # at which the curvature is measured
_POWER_STEPS = 8  # only the curvature's rough size matters
_MOST_UNSTABLE = 0.1  # the share of the particles that may sit where the step is unstable


def is_unstable(energy: Energy, x: Floats, t: float, step: float) -> bool:
    """Whether too many particles have step × curvature > 2, where Euler's method is unstable."""
    return bool((step * _curvatures(energy, x, t) > 2).mean() > _MOST_UNSTABLE)


def safer_step(energy: Energy, start: Floats, step: float) -> float:
    """Suggest a step: at most a quarter of this one, and 1/(2 curvature) at the outer particles."""
    farthest = start[np.argsort(np.abs(start).max(axis=1))[-_MOST_PARTICLES:]]
    curvature = min(_curvatures(energy, farthest, 0).max(), 1e100)
    return round_down(step / max(4, 2 * step * curvature))


def _curvatures(energy: Energy, particles: Floats, t: float) -> Floats:
    """Return the dominant eigenvalue of the Jacobian of ∇V − force, at some of the particles.

    It comes from power iteration, with a finite difference for each product.
    """
    x = thinned(particles, _MOST_PARTICLES).astype(float)
    potential = energy.potential + energy.force
    distance = np.abs(x).max() or 1
    # The difference is short beside the particles' spread, and long beside their rounding.
    shift = max(1e-4 * (np.ptp(x, axis=0).max() or distance), 1e-12 * distance)

    def hessian_times(direction: Floats) -> Floats:
        change = (potential.gradient(x + shift * direction, t) - here) / shift
        return np.nan_to_num(change, posinf=0, neginf=0)

    with np.errstate(all="ignore"):
        here = potential.gradient(x, t)
        start = np.random.default_rng(0).normal(size=x.shape)
        return dominant_eigenvalues(hessian_times, start, steps=_POWER_STEPS)
