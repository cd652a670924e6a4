"""Puts an `Energy` or a `NetworkEnergy` on a grid."""

from functools import lru_cache
from typing import Any

import numpy as np

from .._base import checks as check
from .._base.checks import Floats
from ..analysis.quantities import against_a
from ..models.network import Network
from ..objectives import objective_of
from .convolution import Convolution
from .energy import Energy, FreeEnergy
from .gibbs_law import NetworkGibbsLaw
from .grid import Grid, finite_at
from .gridded_energy import CACHED_TIMES, GriddedEnergy, integral
from .network_energy import NetworkEnergy


def on_grid(energy: FreeEnergy, grid: Grid) -> GriddedEnergy:
    """Check a user's energy and grid against each other, and return the energy on that grid."""
    if not isinstance(energy, NetworkEnergy):
        energy = check.instance("energy", energy, Energy)
    shortest_side = float(np.ptp(check.instance("grid", grid, Grid).bounds, axis=1).min())
    energy._check_dim("the grid", grid.dim, shortest_side / 8)
    if isinstance(energy, NetworkEnergy):
        return _GriddedNetwork(energy, grid)
    return _GriddedPotentials(energy, grid)


class _GriddedPotentials(GriddedEnergy):
    """An `Energy` on a grid. V is evaluated at the cells' centres, and W∗ρ comes from an FFT."""

    def __init__(self, energy: Energy, grid: Grid) -> None:
        super().__init__(energy, grid)
        self._external = lru_cache(CACHED_TIMES)(self._external_at)
        self._above_lowest = lru_cache(CACHED_TIMES)(
            lambda t: self._external(t) - self._external(t).min()
        )
        self._convolved = Convolution(energy.interaction, grid)

    def potential(self, density: Floats, t: float) -> Floats:
        """Return V − min V + W∗ρ.

        A large constant in V would take digits from every sum, and loosen every tolerance.
        """
        external: Floats = self._above_lowest(t if self.energy.potential.timed else 0.0)
        return external + self._convolved(density, t) if self.interacts else external

    def internal_energy(self, density: Floats, t: float) -> float:
        """Return ∫ (V + ½ W∗ρ) dρ."""
        heights = self._external(t if self.energy.potential.timed else 0.0)
        if self.interacts:
            heights = heights + self._convolved(density, t) / 2
        return integral(self.grid, density, heights)

    def check_normalisable(self, density: Floats) -> None:
        """The law lives in the grid's box, where its mass is always finite."""

    def _external_at(self, t: float) -> Floats:
        points = self.grid.points
        values = self.energy.potential._values(points, t)
        return finite_at("potential", values, points).reshape(self.grid.shape)


class _GriddedNetwork(GriddedEnergy):
    """A `NetworkEnergy` on a grid. A density is a network with one particle in each cell."""

    energy: NetworkEnergy

    def __init__(self, energy: NetworkEnergy, grid: Grid) -> None:
        super().__init__(energy, grid)
        self.objective = objective_of(energy.net, energy.data)
        self.cells = energy._network_of_cells(grid)
        squares = energy._decay * np.square(self.cells.theta)
        self.penalty: Floats = squares.sum(axis=1).reshape(grid.shape) / 2

    def potential(self, density: Floats, t: float) -> Floats:
        """Return Ψ/α + λ‖θ‖²/2. Since Ψ is linear in a, the velocity of a is enough to give it."""
        net = self._network(density)
        along_a = self.objective.velocity(net)[:, net.layout.columns["a"]]
        return self.penalty + against_a(net.theta, along_a).reshape(density.shape)

    def internal_energy(self, density: Floats, t: float) -> float:
        """Return L/α² + (λ/2) ∫ ‖θ‖² dρ."""
        loss = self.objective.score(self._network(density))["loss"]
        return loss / self.cells.alpha**2 + integral(self.grid, density, self.penalty)

    def measure(self, density: Floats, t: float) -> dict[str, Any]:
        """Return the network's loss and other scores, and then what every density records."""
        return self.objective.score(self._network(density)) | super().measure(density, t)

    def check_normalisable(self, density: Floats) -> None:
        """The box stands for the whole of parameter space, so the law is checked beyond it."""
        net = self._network(density).replace(trainable=self.energy.net.trainable)
        temperature = float(self.temperatures(0).mean())
        NetworkGibbsLaw(net, self.objective, temperature, self.energy._decay).check_normalisable()

    def _network(self, density: Floats) -> Network:
        return self.cells.moved_to(self.cells.theta, density.ravel() * self.grid.cell_volume)
