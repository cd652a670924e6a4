"""Two ReLUs under x ~ N(0, I): the probabilities and densities of the faces of their wedge.

A ReLU is on where e·x > −h, for a unit vector e. For a pair (e, h), (e′, k) with ρ = e·e′ and
r = √(1 − ρ²), the second is on, on the first's kink, with the probability Φ(t), t = (k − ρh)/r.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._base.checks import Floats
from ...models.activations.named import NAMED

_PARALLEL = 1e-8  # below this r, terms of the size r are dropped, since they would round as 1/r


def density(z: Floats) -> Floats:
    return np.exp(-np.square(z) / 2) / math.sqrt(2 * math.pi)


def _below(z: Floats) -> Floats:
    return (1 + NAMED["erf"](z)) / 2


class Wedges(NamedTuple):
    """For rows of first units by columns of second ones."""

    rho: Floats
    r: Floats
    both: Floats  # the probability that both are on
    on: Floats  # Φ(t)
    other_on: Floats  # the same with the roles exchanged
    corner: Floats  # φ(t)/r

    @classmethod
    def of(cls, e: Floats, h: Floats, other_e: Floats, k: Floats) -> "Wedges":
        from scipy.special import owens_t

        rho = e @ other_e.T
        sign, gap = np.where(rho < 0, -1.0, 1.0), 1 - np.abs(rho)
        for i in np.flatnonzero((gap < 1e-4).any(axis=1)):
            near = gap[i] < 1e-4
            gap[i, near] = np.square(e[i] - sign[i, near, None] * other_e[near]).sum(axis=1) / 2
        r = np.sqrt(np.maximum(gap * (2 - gap), 1e-60))
        inverse = np.where(r > _PARALLEL, 1 / r, 0)
        if not (h.any() or k.any()):
            half = np.broadcast_to(0.5, rho.shape)
            both = np.arctan2(r, -rho) / (2 * math.pi)
            return cls(rho, r, both, half, half, inverse / math.sqrt(2 * math.pi))

        # Owen's formula divides by h and k, and is continuous at 0.
        h, k = np.where(h == 0, 1e-100, h)[:, None], np.where(k == 0, 1e-100, k)
        t, other_t = (k - sign * h + sign * gap * h) / r, (h - sign * k + sign * gap * k) / r
        both = (_below(h) + _below(k) - ((h < 0) != (k < 0))) / 2
        both -= owens_t(h, t / h) + owens_t(k, other_t / k)
        return cls(rho, r, both, _below(t), _below(other_t), density(t) * inverse)
