"""An energy on a grid: the potential that a density feels there, and its free energy."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from .._base import checks as check
from .._base.checks import Floats
from .convolution import Convolution
from .energy import Energy
from .grid import DensityLike, Grid, finite_at

Part = tuple[Floats, Floats | None, Floats]  # the potential, the force's works, the temperatures


class Field:
    """`interacts` says whether the potential depends on the density."""

    def __init__(self, energy: Energy, grid: Grid) -> None:
        self.energy, self.grid, self.interacts = energy, grid, energy._interacts
        self._external = lru_cache(3)(self._potential_at)
        self._above_lowest = lru_cache(3)(lambda t: self._external(t) - self._external(t).min())
        self._works = lru_cache(3)(self._works_at)
        self._convolved = Convolution(energy.interaction, grid)

    def start(self, given: DensityLike, name: str = "density") -> Floats:
        density = self.grid.checked_density(name, given).copy()
        mass = density.sum() * self.grid.cell_volume
        if self.interacts and abs(mass - 1) > 1e-2:
            raise ValueError(
                f"{name} has mass {mass:.4g}, but an interaction needs 1; see grid.density"
            )
        return density

    def temperatures(self, t: float) -> Floats:
        return np.asarray(self.energy._temperatures(np.array([t]), self.grid.dim)[0])

    def potential(self, density: Floats, t: float) -> Floats:
        """V + W∗ρ, the first variation of all but the entropy, less the least of V.

        A large constant would take digits from every sum, and loosen every tolerance.
        """
        external: Floats = self._above_lowest(t * self.energy.potential.timed)
        return external + self._convolved(density, t) if self.interacts else external

    def part(self, density: Floats, t: float) -> Part:
        """What determines the Fokker–Planck operator."""
        works = self._works(t * self.energy.force.timed) if self.energy.force._parts else None
        return self.potential(density, t), works, self.temperatures(t)

    def internal_energy(self, density: Floats, t: float) -> float:
        heights = self._external(t * self.energy.potential.timed)
        if self.interacts:
            heights = heights + self._convolved(density, t) / 2
        return integral(self.grid, density, heights)

    def free_energy(self, density: Floats, t: float) -> float:
        return self._balance(density, t)["free_energy"]

    def measure(self, density: Floats, t: float) -> dict[str, Any]:
        return self._balance(density, t) | self.grid._moments(density)

    def check_normalisable(self, density: Floats) -> None:
        """In a box, a Gibbs law always is."""

    def _balance(self, density: Floats, t: float) -> dict[str, float]:
        energy, entropy = self.internal_energy(density, t), entropy_of(self.grid, density)
        free = energy - float(self.temperatures(t).mean()) * entropy
        return {"free_energy": free, "energy": energy, "entropy": entropy}

    def _potential_at(self, t: float) -> Floats:
        points = self.grid.points
        values = self.energy.potential._evaluate(points, t, slopes=False)[0]
        return finite_at("potential", values, points).reshape(self.grid.shape)

    def _works_at(self, t: float) -> Floats:
        """The force along each axis at each cell's upper face, times the spacing."""
        works = np.empty((self.grid.dim, len(self.grid.points)))
        for axis, width in enumerate(self.grid.spacing):
            faces = self.grid.points + np.eye(self.grid.dim)[axis] * width / 2
            slopes = self.energy.force._evaluate(faces, t, slopes=True)[1][:, axis]
            if not self.grid.periodic[axis]:  # nothing crosses the wall
                slopes[faces[:, axis] > self.grid.bounds[axis, 1] - width / 2] = 0
            works[axis] = -width * finite_at("force", slopes, faces)
        return works


def field_of(energy: Energy, grid: Grid) -> Field:
    check.instance("energy", energy, Energy)
    size = float(np.ptp(check.instance("grid", grid, Grid).bounds, axis=1).min())
    energy._check_dim("the grid", grid.dim, size / 8)
    kind: type[Field] = getattr(energy, "_field", Field)
    return kind(energy, grid)


def integral(grid: Grid, density: Floats, values: Floats) -> float:
    return float((density * values).sum()) * grid.cell_volume


def entropy_of(grid: Grid, density: Floats) -> float:
    return -integral(grid, density, np.log(np.maximum(density, 1e-300)))


def log_gibbs(grid: Grid, potential: Floats, temperature: float) -> Floats:
    logs = (potential.min() - potential) / temperature
    return np.asarray(logs - math.log(np.exp(logs).sum() * grid.cell_volume))
