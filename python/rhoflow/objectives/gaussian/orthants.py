"""The wedge in which two ReLUs are both on, under x ~ N(0, I): its probability and its faces.

A ReLU is on where e·x > −h, for a unit vector e. Take a pair (e, h) and (e′, k), with ρ = e·e′ and
r = √(1 − ρ²). Given that x lies on the first ReLU's kink, the second is on with the probability
Φ(t), where t = (k − ρh)/r. Φ is the normal distribution function, and φ its density.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._base.checks import Floats
from ...models.activations.named import NAMED

_PARALLEL = 1e-8  # below this r, terms of the size r are dropped, since they would round as 1/r
_NEARLY_PARALLEL = 1e-4  # below this, 1 − |ρ| has lost digits, and is found as ‖e ∓ e′‖²/2


def density(z: Floats) -> Floats:
    """The standard normal density φ(z)."""
    return np.exp(-np.square(z) / 2) / math.sqrt(2 * math.pi)


def _normal_cdf(z: Floats) -> Floats:
    return (1 + NAMED["erf"](z)) / 2


class Wedges(NamedTuple):
    """The wedges of all pairs. Arrays have a row for each first ReLU, a column for each second."""

    rho: Floats
    r: Floats
    both: Floats  # the probability that both are on
    on: Floats  # Φ(t)
    other_on: Floats  # the same with the roles exchanged
    corner: Floats  # φ(t)/r

    @classmethod
    def of(cls, e: Floats, h: Floats, other_e: Floats, k: Floats) -> "Wedges":
        """The wedges of the first ReLUs (e, h) with the second ReLUs (other_e, k)."""
        from scipy.special import owens_t

        rho = e @ other_e.T
        sign, gap = np.where(rho < 0, -1.0, 1.0), 1 - np.abs(rho)
        for i in np.flatnonzero((gap < _NEARLY_PARALLEL).any(axis=1)):
            near = gap[i] < _NEARLY_PARALLEL
            gap[i, near] = np.square(e[i] - sign[i, near, None] * other_e[near]).sum(axis=1) / 2
        r = np.sqrt(np.maximum(gap * (2 - gap), 1e-60))
        inverse = np.where(r > _PARALLEL, 1 / r, 0)
        if not (h.any() or k.any()):
            half = np.broadcast_to(0.5, rho.shape)
            both = np.arctan2(r, -rho) / (2 * math.pi)
            return cls(rho, r, both, half, half, inverse / math.sqrt(2 * math.pi))

        # Owen's formula for the bivariate normal divides by h and k. It is continuous at 0, so a
        # tiny number can stand for 0.
        h, k = np.where(h == 0, 1e-100, h)[:, None], np.where(k == 0, 1e-100, k)
        t, other_t = (k - sign * h + sign * gap * h) / r, (h - sign * k + sign * gap * k) / r
        both = (_normal_cdf(h) + _normal_cdf(k) - ((h < 0) != (k < 0))) / 2
        both -= owens_t(h, t / h) + owens_t(k, other_t / k)
        return cls(rho, r, both, _normal_cdf(t), _normal_cdf(other_t), density(t) * inverse)
