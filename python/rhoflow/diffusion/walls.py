"""Walls that mirror particles, wrap them round or stop them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.checks import Floats
from .energy import Energy
from .grid import as_box

_SEAM_LINES, _SEAM_POINTS = 8, 9  # lines across a periodic axis on which V is read, and its points


class Walls(NamedTuple):
    """The walls on each axis. One that is absent lies at infinity.

    Attributes:
        sides: The low and the high wall, (d, 2), which mirror particles or wrap them round.
        wraps: Whether each axis is periodic, (d,).
        exits: The low and the high wall that absorb particles, (d, 2).
    """

    sides: Floats
    wraps: NDArray[np.bool_]
    exits: Floats

    def periods(self) -> Floats:
        """Return the length of each periodic axis, and 0 for the others."""
        return np.where(self.wraps, self.sides[:, 1] - self.sides[:, 0], 0)

    def any_finite(self) -> bool:
        """Whether there is any wall at all."""
        return bool(np.isfinite(self.sides).any() or np.isfinite(self.exits).any())

    def table(self) -> Floats:
        """Return them as the core takes them, with a row of five numbers for each axis."""
        return np.column_stack([self.sides, self.wraps, self.exits])


def walls_of(
    x: Floats, reflect: ArrayLike | None, periodic: ArrayLike | None, absorb: ArrayLike | None
) -> Walls:
    """Check the boxes that `simulate` was given, and that the particles x start inside them."""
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
    return Walls(sides, wraps, exits)


def check_seams(energy: Energy, x: Floats, walls: Walls) -> None:
    """Refuse a potential that jumps where a periodic axis wraps round.

    A particle feels only the gradient, so it would miss a jump that a density on a grid feels.
    Between absorbing walls no particle reaches the seam.
    """
    for axis in np.flatnonzero(walls.wraps & np.isinf(walls.exits[:, 0])):
        lines = np.repeat(x[:_SEAM_LINES, None], _SEAM_POINTS, axis=1).astype(float)
        lines[..., axis] = np.linspace(walls.sides[axis, 0], walls.sides[axis, 1], _SEAM_POINTS)
        values = energy.potential(lines.reshape(-1, x.shape[1])).reshape(-1, _SEAM_POINTS)
        jumps = np.abs(values[:, 0] - values[:, -1])
        if (jumps > 1e-3 * np.ptp(values) + 1e-12 * np.abs(values).max()).any():
            raise ValueError(
                f"the potential differs at the two ends of periodic axis {axis}; give a tilt as "
                "force="
            )
