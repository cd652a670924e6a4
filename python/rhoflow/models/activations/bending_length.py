"""Finds the scale of z on which a function first bends, such as 10⁻⁶ for tanh(10⁶ z)."""

from collections.abc import Callable

import numpy as np

from ..._base.checks import Floats

_RADII = 2.0 ** np.arange(-60, -5)  # the distances from 0 that are tried, an octave apart
# An octave is steady if the local power of z changes by less than `_STEADY_POWER` across it. A bend
# counts only if it follows `_STEADY_OCTAVES` steady octaves.
_STEADY_OCTAVES, _STEADY_POWER = 8, 1e-3
_BEND_PER_RADIUS = 32  # the bend is about this many times further out than the last steady radius
_LEAST_CHANGE = 1e-11  # a change under this share of f(0) has too few digits to show its power


def bending_length(function: Callable[[Floats], Floats]) -> float:
    """The scale of z on which the function bends: a power of two, which is 1 unless it is small.

    Near 0, |f(z) − f(0)| is a power of z. The bend is found from the radius at which that power
    first changes. Rounding noise changes the power too, but has no steady octaves below it.
    """
    values = function(np.r_[0.0, _RADII, -_RADII]).astype(float)
    changes = np.abs(values[1:] - values[0]).reshape(2, -1).sum(axis=0)
    with np.errstate(all="ignore"):
        is_steady = np.abs(np.diff(np.log2(changes), 2)) < _STEADY_POWER
    is_steady &= changes[:-2] > _LEAST_CHANGE * abs(values[0])
    octaves = 0
    for radius, steady in zip(_RADII, is_steady, strict=False):
        if octaves >= _STEADY_OCTAVES and not steady:
            return float(_BEND_PER_RADIUS * radius)
        octaves = octaves + 1 if steady else 0
    return 1.0
