"""Formulas for one mode of a linear flow: how far it moves by time t, and what rounding hides.

A mode is an eigenvector of the kernel. Its load is the first residual's coordinate along it, and
its gain is the factor that turns that load into its coefficient at time t. A null mode has the
eigenvalue 0, so that its coefficient does not move the predictions.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from .._base.checks import Floats

EPS = 2.0**-52  # the spacing of float64 numbers at 1
# Once t times the top eigenvalue passes this, a null mode's β has grown so large that its rounding
# takes half the digits of the predictions.
LONG_TIME = 1e8
_CLEAR_GAP = 1e3  # a spectrum that decays into rounding has no step this large just above the cut


def gains(rates: ArrayLike, t: float) -> Floats:
    """The gain (1 − exp(−rate·t))/rate, which solves ∂g = 1 − rate·g from g = 0. t may be inf."""
    rates = np.asarray(rates, float)
    with np.errstate(all="ignore"):
        return np.where(rates > 0, -np.expm1(-rates * t) / rates, t)


def horizon(t: float, ridge: float) -> float:
    """The time for which the slowest modes go on moving: t, or 1/ridge if that is shorter."""
    return min(t, 1 / ridge) if ridge else t


def norm(array: Floats) -> float:
    """The Euclidean norm of all the entries, without overflow or underflow."""
    largest = float(np.abs(array).max(initial=0))
    if largest in (0, math.inf):
        return largest
    return largest * math.sqrt(np.square(array / largest).sum())


def learned_share(eigenvalue: float, t: float, ridge: float) -> float:
    """The share of its first residual that a mode has taken into the predictions by time t."""
    return float(eigenvalue * gains(eigenvalue + ridge, t)) if eigenvalue > 0 else 0.0


def has_clear_rank(values: Floats, cut: float) -> bool:
    """Whether a gap lies above the cut, so that the modes below it can be taken as truly null.

    Equal rows and equal features leave such a gap. A smooth kernel has real modes on both sides.
    """
    return bool(values[values > cut].min(initial=math.inf) > _CLEAR_GAP * cut)
