"""Optimal transport between two densities on a grid. Their masses must agree, and count as 1."""

import itertools
import math

import numpy as np

from .. import _core
from .._base import checks as check
from .._base.checks import Floats
from .grid import DensityLike, Grid, lattice

_TOLERANCE, _POINTS_A_CELL = 1e-5, 3
_MASS_GAP = 1e-2  # as much as sampling a density at the centres, or cutting its tails, may lose


def wasserstein(grid: Grid, first: DensityLike, second: DensityLike) -> float:
    """W₂. On a line it is exact for densities that are constant in each cell."""
    p, q = _masses(grid, first, second)
    if grid.periodic != (False,):
        return math.sqrt(2 * max(_transport(grid, p, q)[0], 0))
    masses, start, end = _quantiles(grid, p, q)
    left, right = end - start
    return math.sqrt((masses * (left**2 + left * right + right**2)).sum() / 3)


def interpolate(grid: Grid, first: DensityLike, second: DensityLike, s: float | Floats) -> Floats:
    """McCann's displacement interpolation: each bit of mass goes the share s of its straight way.

    `s` is from 0 to 1. For a list of them, the result has a density for each.
    """
    p, q = _masses(grid, first, second)
    shares = check.floats("s", s, np.float64)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError(f"s must be from 0 to 1, not {shares.tolist()}")
    if grid.periodic == (False,):
        masses, start, end = _quantiles(grid, p, q)
        edges = np.linspace(grid.bounds[0, 0], grid.bounds[0, 1], len(p) + 1)
        levels = np.cumsum(np.column_stack([0 * masses, masses]))
        found = [
            np.diff(np.interp(edges, ((1 - each) * start + each * end).T.ravel(), levels))
            for each in shares.flat
        ]
    else:
        # From the nearer end, so that a small patch is never spread thin.
        ways = [
            _transport(grid, *pair)[1] if wanted.any() else p
            for pair, wanted in (((p, q), shares <= 0.5), ((q, p), shares > 0.5))
        ]
        found = [
            _pushed(grid, p, each * ways[0])
            if each <= 0.5
            else _pushed(grid, q, (1 - each) * ways[1])
            for each in shares.flat
        ]
    return np.maximum(found, 0).reshape(*shares.shape, *grid.shape) / grid.cell_volume


def _masses(grid: Grid, first: DensityLike, second: DensityLike) -> tuple[Floats, Floats]:
    p = check.instance("grid", grid, Grid).checked_density("first", first)
    q = grid.checked_density("second", second)
    if abs(p.sum() - q.sum()) > _MASS_GAP * max(p.sum(), q.sum()):
        raise ValueError(
            f"first has mass {p.sum() * grid.cell_volume:.4g} and second has mass "
            f"{q.sum() * grid.cell_volume:.4g}, but transport keeps mass; to compare their shapes, "
            "pass each through grid.density"
        )
    return p / p.sum(), q / q.sum()


def check_cells(grid: Grid, *densities: Floats) -> None:
    """Sinkhorn's method sees no finer than the widest side of a cell, on any axis."""
    widest = grid.spacing.max()
    for axis, density in itertools.product(np.flatnonzero(widest > 1.5 * grid.spacing), densities):
        # A width, from the Fisher information: the std of a Gaussian.
        change = np.square(np.diff(np.sqrt(density), axis=axis)).sum() / density.sum()
        if grid.spacing[axis] < 3 * widest * math.sqrt(change):
            square = tuple(
                np.ceil(np.array(grid.shape) * grid.spacing / grid.spacing.min() - 1e-9)
                .astype(int)
                .tolist()
            )
            raise ValueError(
                f"on axis {axis} a density is finer than the cells' widest side, {widest:g}, which "
                f"transport cannot follow; use square cells, as the shape {square} has"
            )


def _transport(grid: Grid, p: Floats, q: Floats) -> tuple[float, Floats]:
    check_cells(grid, p, q)
    divergence, potential, residual = _core.Sinkhorn(grid._native).transport(p, q, _TOLERANCE)
    if not residual <= _TOLERANCE:
        raise ArithmeticError(
            f"the transport stopped at a residual of {residual:.1e}; use fewer cells"
        )
    return divergence, potential


def _quantiles(grid: Grid, p: Floats, q: Floats) -> tuple[Floats, Floats, Floats]:
    """Slices of mass on which both quantile functions are straight, with their ends under each."""
    cumulative = [np.r_[0, np.minimum(masses.cumsum(), 1)] for masses in (p, q)]
    levels = np.unique(np.concatenate(cumulative).clip(max=min(c[-1] for c in cumulative)))
    ends = []
    for below in cumulative:
        cell = np.searchsorted(below, levels[:-1], side="right") - 1
        within = (np.array([levels[:-1], levels[1:]]) - below[cell]) / np.diff(below)[cell]
        ends.append(grid.bounds[0, 0] + (cell + within) * grid.spacing[0])
    return np.diff(levels), ends[0], ends[1]


def _pushed(grid: Grid, masses: Floats, potential: Floats) -> Floats:
    """Along the potential's gradient: each cell moves as a few small boxes."""
    from scipy import ndimage

    if not potential.any():
        return masses
    shape, wraps = np.array(grid.shape), np.array(grid.periodic)
    for axis in range(grid.dim):  # two more cells on each side
        widths = [(2 * (axis == other),) * 2 for other in range(grid.dim)]
        potential = (
            np.pad(potential, widths, "wrap")
            if wraps[axis]
            else np.pad(potential, widths, "reflect", reflect_type="odd")
        )
    moves = [
        np.gradient(potential, axis=axis) / width**2 for axis, width in enumerate(grid.spacing)
    ]
    bends = [np.gradient(move, axis=axis) for axis, move in enumerate(moves)]
    cells, total = np.argwhere(masses > 1e-16), np.zeros(masses.size)
    offsets = lattice([(np.arange(_POINTS_A_CELL) + 0.5) / _POINTS_A_CELL - 0.5] * grid.dim)
    weights = np.array(
        [
            ndimage.map_coordinates(masses, (cells + offset).T, order=1, mode="nearest")
            for offset in offsets
        ]
    )
    weights *= masses[*cells.T] / weights.sum(axis=0)
    for offset, weight in zip(offsets, weights, strict=True):
        start = cells + offset
        stretch = 1 + np.column_stack([bend[*(cells + 2).T] for bend in bends])
        end = start + np.column_stack(
            [ndimage.map_coordinates(move, start.T + 2, order=1) for move in moves]
        )
        below, sides = np.floor(end), np.clip(stretch / _POINTS_A_CELL, 0.01, 1)
        above = np.clip(0.5 + (end - below - 0.5) / sides, 0, 1)
        for corner in itertools.product((0, 1), repeat=grid.dim):
            target = (below + corner).astype(int)
            target = np.where(wraps, target % shape, target.clip(0, shape - 1))
            share = (1 - np.abs(above - corner)).prod(axis=1)
            total += np.bincount(
                np.ravel_multi_index(tuple(target.T), grid.shape), weight * share, masses.size
            )
    return total.reshape(grid.shape)
