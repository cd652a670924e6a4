"""Optimal transport between two densities on a grid."""

import itertools
import math

import numpy as np

from .. import _core
from .._base import checks as check
from .._base.checks import Floats
from .displacement import displaced
from .grid import DensityLike, Grid
from .gridded_energy import MASS_TOLERANCE

_TOLERANCE = 1e-5  # for the residual of Sinkhorn's method
_OBLONG = 1.5  # an axis is checked if the cells' widest side is this many times their width on it


def wasserstein(grid: Grid, first: DensityLike, second: DensityLike) -> float:
    """Return the Wasserstein distance W₂ between two densities on a grid.

    Their masses must agree to 1%, and each is scaled to 1. On a line between walls the result is
    exact for densities that are constant in each cell. Elsewhere it comes from Sinkhorn's
    divergence.
    """
    p, q = _masses(grid, first, second)
    if not grid._is_interval:
        return math.sqrt(2 * max(_sinkhorn(grid, p, q)[0], 0))
    masses, start, end = _quantiles(grid, p, q)
    # Across a slice the displacement runs linearly from left to right. This integrates its square.
    left, right = end - start
    return math.sqrt((masses * (left**2 + left * right + right**2)).sum() / 3)


def interpolate(grid: Grid, first: DensityLike, second: DensityLike, s: float | Floats) -> Floats:
    """Return McCann's displacement interpolation, the geodesic in W₂ between two densities.

    Under the optimal plan each bit of mass moves in a straight line, and here it has gone the share
    `s` of its way, from 0 to 1. For a list of shares, the result has a density for each. The two
    masses must agree to 1%, and the result has mass 1.
    """
    p, q = _masses(grid, first, second)
    shares = check.floats("s", s, np.float64)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError(f"s must be from 0 to 1, not {shares.tolist()}")
    if grid._is_interval:
        masses, start, end = _quantiles(grid, p, q)
        edges = np.linspace(grid.bounds[0, 0], grid.bounds[0, 1], len(p) + 1)
        levels = np.cumsum(np.column_stack([0 * masses, masses]))
        found = [
            np.diff(np.interp(edges, ((1 - each) * start + each * end).T.ravel(), levels))
            for each in shares.flat
        ]
    else:
        # Mass is moved from the nearer end, so that a small patch is never spread thin.
        forward = _sinkhorn(grid, p, q)[1] if (shares <= 0.5).any() else np.zeros(grid.shape)
        backward = _sinkhorn(grid, q, p)[1] if (shares > 0.5).any() else np.zeros(grid.shape)
        found = [
            displaced(grid, p, each * forward)
            if each <= 0.5
            else displaced(grid, q, (1 - each) * backward)
            for each in shares.flat
        ]
    return np.maximum(found, 0).reshape(*shares.shape, *grid.shape) / grid.cell_volume


def _masses(grid: Grid, first: DensityLike, second: DensityLike) -> tuple[Floats, Floats]:
    """Return the mass in each cell for both densities, scaled to sum to 1."""
    p = check.instance("grid", grid, Grid).checked_density("first", first)
    q = grid.checked_density("second", second)
    if abs(p.sum() - q.sum()) > MASS_TOLERANCE * max(p.sum(), q.sum()):
        raise ValueError(
            f"first has mass {p.sum() * grid.cell_volume:.4g} and second has mass "
            f"{q.sum() * grid.cell_volume:.4g}, but transport keeps mass; to compare their shapes, "
            "pass each through grid.density"
        )
    return p / p.sum(), q / q.sum()


def check_cells(grid: Grid, *densities: Floats) -> None:
    """Refuse oblong cells if a density has detail that is finer than their widest side.

    Sinkhorn's method blurs every axis by that side, so it would lose the detail.
    """
    widest = grid.spacing.max()
    for axis, density in itertools.product(
        np.flatnonzero(widest > _OBLONG * grid.spacing), densities
    ):
        # The Fisher information gives a width, spacing/(2√change), which for a Gaussian is its std.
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


def _sinkhorn(grid: Grid, p: Floats, q: Floats) -> tuple[float, Floats]:
    """Return Sinkhorn's divergence, about W₂²/2, and a potential whose gradient moves p to q."""
    check_cells(grid, p, q)
    divergence, potential, residual = _core.Sinkhorn(grid._native).transport(p, q, _TOLERANCE)
    if not residual <= _TOLERANCE:
        raise ArithmeticError(
            f"the transport stopped at a residual of {residual:.1e}; use fewer cells"
        )
    return divergence, potential


def _quantiles(grid: Grid, p: Floats, q: Floats) -> tuple[Floats, Floats, Floats]:
    """Cut the mass into slices on which the quantile functions of p and q are both straight.

    It returns the slices' masses, and then their two ends, (2, slices), under p and under q.
    """
    cumulative = [np.r_[0, np.minimum(masses.cumsum(), 1)] for masses in (p, q)]
    levels = np.unique(np.concatenate(cumulative).clip(max=min(c[-1] for c in cumulative)))
    ends = []
    for below in cumulative:
        cell = np.searchsorted(below, levels[:-1], side="right") - 1
        within = (np.array([levels[:-1], levels[1:]]) - below[cell]) / np.diff(below)[cell]
        ends.append(grid.bounds[0, 0] + (cell + within) * grid.spacing[0])
    return np.diff(levels), ends[0], ends[1]
