"""Walls that mirror particles, wrap them round or stop them."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .._base.checks import Floats
from .energy import Energy
from .grid import as_box


def walls_of(
    x: Floats, reflect: ArrayLike | None, periodic: ArrayLike | None, absorb: ArrayLike | None
) -> Floats:
    """As `Walkers` takes them, with a row for each axis."""
    dim = x.shape[1]

    def box(name: str, given: ArrayLike | None) -> Floats:
        sides = np.array([[-math.inf, math.inf]]) if given is None else as_box(name, given)
        if len(sides) not in (1, dim):
            raise ValueError(f"x0 has {dim} axes, but {name} has {len(sides)}")
        return np.broadcast_to(sides, (dim, 2))

    mirrors = box("reflect", reflect)
    rings = box("periodic", periodic)
    exits = box("absorb", absorb)
    wraps = np.isfinite(rings[:, 0]) | np.isfinite(rings[:, 1])
    if not np.isfinite(rings[wraps]).all() or np.isfinite(mirrors[wraps]).any():
        raise ValueError("a periodic axis needs two finite ends, and cannot reflect as well")
    if (np.isfinite(exits[wraps]).sum(axis=1) == 1).any():
        raise ValueError("on a periodic axis absorb needs both sides, since particles come round")
    sides = np.where(wraps[:, None], rings, mirrors)
    if np.isfinite(sides).any():
        rounded = sides.astype(x.dtype)
        outside = ((x < rounded[:, 0]) | (x > rounded[:, 1])).any(axis=1)
        if outside.any():
            row = outside.argmax()
            raise ValueError(
                f"x0 must lie within the walls {sides.tolist()}, but row {row} is {x[row].tolist()}"
            )
    return np.column_stack([sides, wraps, exits])


def check_seams(energy: Energy, x: Floats, walls: Floats) -> None:
    """A particle cannot feel a jump in V where a periodic axis wraps round, though a grid would."""
    for axis in np.flatnonzero(walls[:, 2] * np.isinf(walls[:, 3])):
        line = np.repeat(x[:8, None], 9, axis=1).astype(float)
        line[..., axis] = np.linspace(walls[axis, 0], walls[axis, 1], 9)
        values = energy.potential(line.reshape(-1, x.shape[1])).reshape(-1, 9)
        jumps = np.abs(values[:, 0] - values[:, -1])
        if (jumps > 1e-3 * np.ptp(values) + 1e-12 * np.abs(values).max()).any():
            raise ValueError(
                f"the potential differs at the two ends of periodic axis {axis}; give a tilt as "
                "force="
            )
