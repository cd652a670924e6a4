"""A network's free energy, for the solvers on a grid: its particles are the grid's points."""

from typing import Any

import numpy as np

from .._base import checks as check
from .._base.checks import Floats
from .._base.schedules import OfTime
from .._base.stored import stored_as
from ..analysis.quantities import against_a
from ..models.layout import PerPart, per_part
from ..models.network import Network
from ..objectives import Data, objective_of
from .boltzmann import Boltzmann
from .energy import Energy
from .fields import Field, integral
from .grid import DensityLike, Grid


class _NetworkField(Field):
    energy: "NetworkEnergy"

    def __init__(self, energy: "NetworkEnergy", grid: Grid) -> None:
        super().__init__(energy, grid)
        self.objective, self.cells = objective_of(energy.net, energy.data), energy._on(grid)
        squares = energy._decay * np.square(self.cells.theta)
        self.penalty: Floats = squares.sum(axis=1).reshape(grid.shape) / 2

    def potential(self, density: Floats, t: float) -> Floats:
        """Ψ/α + λ‖θ‖²/2"""
        net = self._network(density)
        along_a = self.objective.velocity(net)[:, net.layout.columns["a"]]
        return self.penalty + against_a(net.theta, along_a).reshape(density.shape)

    def internal_energy(self, density: Floats, t: float) -> float:
        loss = self.objective.score(self._network(density))["loss"]
        return loss / self.cells.alpha**2 + integral(self.grid, density, self.penalty)

    def measure(self, density: Floats, t: float) -> dict[str, Any]:
        return self.objective.score(self._network(density)) | super().measure(density, t)

    def check_normalisable(self, density: Floats) -> None:
        heat = float(self.temperatures(0).mean())
        Boltzmann(
            self._network(density).replace(trainable=self.energy.net.trainable),
            self.objective,
            heat,
            self.energy._decay,
        ).check()

    def _network(self, density: Floats) -> Network:
        return self.cells.moved_to(self.cells.theta, density.ravel() * self.grid.cell_volume)


@stored_as("diffusion.NetworkEnergy")
class NetworkEnergy(Energy):
    """F = L/α² + (λ/2) E‖θ‖² + τ ∫ ρ log ρ, as `rf.langevin` descends it.

    The grid's axes are the columns of `net.theta` that are trainable, of which there may be up to
    three. A frozen part must be the same for every particle. Otherwise `net` gives only its kind of
    unit and α.
    """

    _field = _NetworkField
    net: Network
    data: Data
    weight_decay: PerPart

    def __init__(
        self, net: Network, data: Data, *, temperature: OfTime, weight_decay: PerPart = 0.0
    ) -> None:
        super().__init__(None, temperature=temperature)
        objective_of(net, data)
        self._set(net=net.in_float64(), data=data, weight_decay=weight_decay)
        if np.ptp(net.theta[:, ~self.net.layout.trainable_columns], axis=0).any():
            raise ValueError("on a grid, a frozen part must be the same for every particle")
        if (
            not 0 < self.net.layout.trainable_columns.sum() <= 3
            or not np.isfinite(self._decay).all()
        ):
            raise ValueError(
                "a grid takes 1 to 3 trainable numbers for each particle, not "
                f"{self.net.layout.trainable_columns.sum()}; see rf.langevin"
            )

    def network(self, grid: Grid, density: DensityLike) -> Network:
        """The network whose particles are the grid's points, with the density's masses."""
        self._check_dim("the grid", check.instance("grid", grid, Grid).dim, 1.0)
        masses = grid.checked_density("density", density).ravel() * grid.cell_volume
        return self._on(grid).replace(mass=masses, trainable=self.net.trainable)

    def __repr__(self) -> str:
        return (
            f"NetworkEnergy({self.net!r}, {self.data!r}, temperature={self.temperature!r}, "
            f"weight_decay={self.weight_decay!r})"
        )

    @property
    def _interacts(self) -> bool:
        return True

    @property
    def _decay(self) -> Floats:
        return np.asarray(
            self.net.layout.by_column(per_part("weight_decay", self.weight_decay, 0.0))
            * self.net.layout.trainable_columns
        )

    def _check_dim(self, name: str, dim: int, size: float) -> None:
        if dim != (count := self.net.layout.trainable_columns.sum()):
            raise ValueError(f"{name} has {dim} axes, but a particle has {count} trainable numbers")

    def _on(self, grid: Grid) -> Network:
        """Only v_a is needed of it, and that is cheaper with the rest frozen."""
        theta = np.tile(self.net.theta[0], (len(grid.points), 1))
        theta[:, self.net.layout.trainable_columns] = grid.points
        return self.net.replace(theta=theta, mass=None, trainable="a")
