"""A density's free energy and entropy, and its divergence from another."""

import math

import numpy as np

from .._base import checks as check
from .._base.checks import Floats
from .energy import Energy
from .fields import entropy_of, field_of, integral
from .grid import DensityLike, Grid


def free_energy(energy: Energy, grid: Grid, density: DensityLike, *, t: float = 0.0) -> float:
    """F(ρ), at time t if the energy changes.

    Temperatures that differ by axis count by their mean.
    """
    field = field_of(energy, grid)
    return field.free_energy(field.start(density), check.real("t", t))


def entropy(grid: Grid, density: DensityLike) -> float:
    """−∫ ρ log ρ"""
    return entropy_of(grid, check.instance("grid", grid, Grid).checked_density("density", density))


def kl_divergence(grid: Grid, density: DensityLike, reference: DensityLike) -> float:
    """∫ ρ log(ρ/reference), with each scaled to mass 1.

    It is inf if ρ has mass where that has none.
    """
    p = check.instance("grid", grid, Grid).density(grid.checked_density("density", density))
    q = grid.density(grid.checked_density("reference", reference))
    return math.inf if p[q == 0].any() else divergence(grid, p, np.log(np.where(q > 0, q, 1)))


def divergence(grid: Grid, density: Floats, log_reference: Floats) -> float:
    return max(integral(grid, density, np.log(np.maximum(density, 1e-300)) - log_reference), 0.0)
