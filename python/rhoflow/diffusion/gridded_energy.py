"""The interface of a free energy on a grid, and the integrals that it is made of."""

import math
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._base.checks import Floats
from .energy import FreeEnergy
from .grid import DensityLike, Grid, finite_at

CACHED_TIMES = 3  # a step reads the energy at its start, its middle and its end
TINY = 1e-300  # stands in for 0 under a logarithm
MASS_TOLERANCE = 1e-2  # as much as sampling a density at the centres, or cutting its tails, loses


class Coefficients(NamedTuple):
    """What determines the Fokker–Planck operator at one moment, in the order that the core takes.

    Attributes:
        potential: The potential in each cell, with the grid's shape.
        works: The force's work from each cell to the next along each axis, (dim, cells), or None.
        temperatures: The temperature on each axis.
    """

    potential: Floats
    works: Floats | None
    temperatures: Floats


class GriddedEnergy(ABC):
    """A free energy evaluated on the cells of a grid. `gridding.on_grid` makes one.

    Densities and potentials are arrays of the grid's shape, and t is the time.

    Attributes:
        interacts: Whether the potential depends on the density.
    """

    def __init__(self, energy: FreeEnergy, grid: Grid) -> None:
        self.energy, self.grid, self.interacts = energy, grid, energy._interacts
        self._works = lru_cache(CACHED_TIMES)(self._works_at)

    @abstractmethod
    def potential(self, density: Floats, t: float) -> Floats:
        """Return the internal energy's first variation at this density, up to a constant."""

    @abstractmethod
    def internal_energy(self, density: Floats, t: float) -> float:
        """Return the free energy of this density without its term τ ∫ ρ log ρ."""

    @abstractmethod
    def check_normalisable(self, density: Floats) -> None:
        """Raise a ValueError if the Gibbs law of this density's potential has infinite mass."""

    def checked_density(self, given: DensityLike) -> Floats:
        """Return a copy of a user's density. With an interaction its mass must be near 1."""
        density = self.grid.checked_density("density", given).copy()
        mass = density.sum() * self.grid.cell_volume
        if self.interacts and abs(mass - 1) > MASS_TOLERANCE:
            raise ValueError(
                f"density has mass {mass:.4g}, but an interaction needs 1; see grid.density"
            )
        return density

    def temperatures(self, t: float) -> Floats:
        """Return the temperature on each axis."""
        return np.asarray(self.energy._temperatures(np.array([t]), self.grid.dim)[0])

    def coefficients(self, density: Floats, t: float) -> Coefficients:
        """Return the coefficients of the Fokker–Planck operator that this density feels."""
        works = None
        if self.energy._has_force:
            works = self._works(t if self.energy.force.timed else 0.0)
        return Coefficients(self.potential(density, t), works, self.temperatures(t))

    def free_energy(self, density: Floats, t: float) -> float:
        """Return F(ρ). Temperatures that differ by axis count by their mean."""
        return self._energies(density, t)["free_energy"]

    def measure(self, density: Floats, t: float) -> dict[str, Any]:
        """Return what a run records: the energies, the entropy, and the means and variances."""
        return self._energies(density, t) | self.grid._moments(density)

    def _energies(self, density: Floats, t: float) -> dict[str, float]:
        energy, entropy = self.internal_energy(density, t), entropy_of(self.grid, density)
        free = energy - float(self.temperatures(t).mean()) * entropy
        return {"free_energy": free, "energy": energy, "entropy": entropy}

    def _works_at(self, t: float) -> Floats:
        """Return the force along each axis at each cell's upper face, times the cell's width."""
        works = np.empty((self.grid.dim, len(self.grid.points)))
        for axis, width in enumerate(self.grid.spacing):
            faces = self.grid.points + np.eye(self.grid.dim)[axis] * width / 2
            slopes = self.energy.force._gradients(faces, t)[:, axis]
            if not self.grid.periodic[axis]:  # nothing crosses the wall
                slopes[faces[:, axis] > self.grid.bounds[axis, 1] - width / 2] = 0
            works[axis] = -width * finite_at("force", slopes, faces)
        return works


def integral(grid: Grid, density: Floats, values: Floats) -> float:
    """Return ∫ values dρ, by the midpoint rule."""
    return float((density * values).sum()) * grid.cell_volume


def entropy_of(grid: Grid, density: Floats) -> float:
    """Return −∫ ρ log ρ."""
    return -integral(grid, density, np.log(np.maximum(density, TINY)))


def divergence(grid: Grid, density: Floats, log_reference: Floats) -> float:
    """Return the Kullback–Leibler divergence ∫ ρ log(ρ/q) from log q. It is never negative."""
    return max(integral(grid, density, np.log(np.maximum(density, TINY)) - log_reference), 0.0)


def log_gibbs(grid: Grid, potential: Floats, temperature: float) -> Floats:
    """Return the logarithm of the Gibbs density exp(−potential/τ)/Z, whose mass is 1."""
    logs = (potential.min() - potential) / temperature
    return np.asarray(logs - math.log(np.exp(logs).sum() * grid.cell_volume))
