"""A density's free energy and entropy, and its divergence from another."""

import math

import numpy as np

from .._base import checks as check
from .energy import FreeEnergy
from .grid import DensityLike, Grid
from .gridded_energy import divergence, entropy_of
from .gridding import on_grid


def free_energy(energy: FreeEnergy, grid: Grid, density: DensityLike, *, t: float = 0.0) -> float:
    """Return the free energy F(ρ) of a density on a grid.

    An energy that changes is read at time t. Temperatures that differ by axis count by their mean.
    """
    gridded = on_grid(energy, grid)
    return gridded.free_energy(gridded.checked_density(density), check.real("t", t))


def entropy(grid: Grid, density: DensityLike) -> float:
    """Return the entropy −∫ ρ log ρ of a density on a grid."""
    return entropy_of(grid, check.instance("grid", grid, Grid).checked_density("density", density))


def kl_divergence(grid: Grid, density: DensityLike, reference: DensityLike) -> float:
    """Return the Kullback–Leibler divergence ∫ ρ log(ρ/reference), with both scaled to mass 1.

    It is inf if the density has mass where the reference has none.
    """
    p = check.instance("grid", grid, Grid).density(grid.checked_density("density", density))
    q = grid.density(grid.checked_density("reference", reference))
    return math.inf if p[q == 0].any() else divergence(grid, p, np.log(np.where(q > 0, q, 1)))
