"""Moves a grid's masses along a transport map, and shares them out among the cells again."""

import itertools

import numpy as np

from .._base.checks import Floats
from .grid import Grid, lattice

_BOXES_A_SIDE = 3  # a cell is cut into this many boxes along each axis
_MARGIN = 2  # the cells added on each side of the potential, for its two derivatives
_LEAST_MASS = 1e-16  # a cell with less is left out


def displaced(grid: Grid, masses: Floats, potential: Floats) -> Floats:
    """Return the cells' masses after each point x has moved to x + ∇potential(x).

    Each cell moves as a few small boxes, which the map stretches as well as shifts.
    """
    from scipy import ndimage

    if not potential.any():
        return masses
    shape, wraps = np.array(grid.shape), np.array(grid.periodic)
    for axis in range(grid.dim):
        widths = [(_MARGIN, _MARGIN) if other == axis else (0, 0) for other in range(grid.dim)]
        potential = (
            np.pad(potential, widths, "wrap")
            if wraps[axis]
            else np.pad(potential, widths, "reflect", reflect_type="odd")
        )
    # The moves are in cells, and their derivatives say how much each box is stretched.
    moves = [
        np.gradient(potential, axis=axis) / width**2 for axis, width in enumerate(grid.spacing)
    ]
    bends = [np.gradient(move, axis=axis) for axis, move in enumerate(moves)]
    cells, total = np.argwhere(masses > _LEAST_MASS), np.zeros(masses.size)
    offsets = lattice([(np.arange(_BOXES_A_SIDE) + 0.5) / _BOXES_A_SIDE - 0.5] * grid.dim)
    # A cell's boxes share its mass in proportion to the interpolated density.
    weights = np.array(
        [
            ndimage.map_coordinates(masses, (cells + offset).T, order=1, mode="nearest")
            for offset in offsets
        ]
    )
    weights *= masses[*cells.T] / weights.sum(axis=0)
    for offset, weight in zip(offsets, weights, strict=True):
        start = cells + offset
        stretch = 1 + np.column_stack([bend[*(cells + _MARGIN).T] for bend in bends])
        end = start + np.column_stack(
            [ndimage.map_coordinates(move, start.T + _MARGIN, order=1) for move in moves]
        )
        below, sides = np.floor(end), np.clip(stretch / _BOXES_A_SIDE, 0.01, 1)
        # On each axis, this share of a box lands in the upper of the two cells that it may touch.
        above = np.clip(0.5 + (end - below - 0.5) / sides, 0, 1)
        for corner in itertools.product((0, 1), repeat=grid.dim):
            target = (below + corner).astype(int)
            target = np.where(wraps, target % shape, target.clip(0, shape - 1))
            share = (1 - np.abs(above - corner)).prod(axis=1)
            total += np.bincount(
                np.ravel_multi_index(tuple(target.T), grid.shape), weight * share, masses.size
            )
    return total.reshape(grid.shape)
