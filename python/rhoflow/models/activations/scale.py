"""The length in z on which a function first bends, for functions written in small units."""

from collections.abc import Callable

import numpy as np

from ..._base.checks import Floats

_RADII = 2.0 ** np.arange(-60, -5)
_STEADY_OCTAVES, _STEADY_POWER = 8, 1e-3
_BEND_PER_RADIUS = 32  # from where a power of z stops fitting to about where the function bends


def bending_length(function: Callable[[Floats], Floats]) -> float:
    """A power of two, or 1 unless the function bends much sooner than that.

    Near 0, |f(z) − f(0)| is a power of z. The length is where that power first changes. Rounding
    noise changes it too, but has no steady octaves below it.
    """
    values = function(np.r_[0.0, _RADII, -_RADII]).astype(float)
    changes = np.abs(values[1:] - values[0]).reshape(2, -1).sum(axis=0)
    with np.errstate(all="ignore"):
        is_steady = np.abs(np.diff(np.log2(changes), 2)) < _STEADY_POWER
    is_steady &= changes[:-2] > 1e-11 * abs(values[0])
    octaves = 0
    for radius, steady in zip(_RADII, is_steady, strict=False):
        if octaves >= _STEADY_OCTAVES and not steady:
            return float(_BEND_PER_RADIUS * radius)
        octaves = octaves + 1 if steady else 0
    return 1.0
