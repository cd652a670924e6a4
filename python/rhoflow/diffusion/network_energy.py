"""A network's free energy, for the solvers on a grid. The grid's points are its particles."""

import numpy as np

from .._base import checks as check
from .._base.checks import Floats
from .._base.schedules import OfTime
from .._base.stored import stored_as
from ..models.layout import PerPart, per_part
from ..models.network import Network
from ..objectives import Data, objective_of
from .energy import FreeEnergy
from .grid import MOST_AXES, DensityLike, Grid
from .potential import Sum


@stored_as("diffusion.NetworkEnergy")
class NetworkEnergy(FreeEnergy):
    """The free energy F = L/α² + (λ/2) E‖θ‖² + τ ∫ ρ log ρ that `rf.langevin` descends.

    Every solver on a grid takes it in place of an `Energy`. The grid's axes are the trainable
    columns of `net.theta`, of which there may be up to three.

    Args:
        net: It gives the activation, α and the frozen parts, which must be the same for every
            particle. The values in its trainable columns are not used.
        data: The data on which the loss L is taken.
        temperature: τ, as a number or a function of t.
        weight_decay: λ, for all parts or for each.
    """

    net: Network
    data: Data
    weight_decay: PerPart

    def __init__(
        self, net: Network, data: Data, *, temperature: OfTime, weight_decay: PerPart = 0.0
    ) -> None:
        super().__init__(Sum(), Sum(), Sum(), temperature)
        objective_of(net, data)  # checks that they suit each other
        self._set(net=net.in_float64(), data=data, weight_decay=weight_decay)
        trainable = self.net.layout.trainable_columns
        if np.ptp(net.theta[:, ~trainable], axis=0).any():
            raise ValueError("on a grid, a frozen part must be the same for every particle")
        if not 0 < trainable.sum() <= MOST_AXES or not np.isfinite(self._decay).all():
            raise ValueError(
                f"a grid takes 1 to {MOST_AXES} trainable numbers for each particle, not "
                f"{trainable.sum()}; see rf.langevin"
            )

    def network(self, grid: Grid, density: DensityLike) -> Network:
        """Return the network whose particles are the grid's points, with the density's masses."""
        self._check_dim("the grid", check.instance("grid", grid, Grid).dim, 1.0)
        masses = grid.checked_density("density", density).ravel() * grid.cell_volume
        return self._network_of_cells(grid).replace(mass=masses, trainable=self.net.trainable)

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
        """The weight decay of each column, which is 0 for a frozen one."""
        return np.asarray(
            self.net.layout.by_column(per_part("weight_decay", self.weight_decay, 0.0))
            * self.net.layout.trainable_columns
        )

    def _check_dim(self, name: str, dim: int, size: float) -> None:
        if dim != (count := self.net.layout.trainable_columns.sum()):
            raise ValueError(f"{name} has {dim} axes, but a particle has {count} trainable numbers")

    def _network_of_cells(self, grid: Grid) -> Network:
        """Return a network with a particle at each cell's centre.

        Only the velocity of a is needed from it, and that is cheaper with w and b frozen.
        """
        theta = np.tile(self.net.theta[0], (len(grid.points), 1))
        theta[:, self.net.layout.trainable_columns] = grid.points
        return self.net.replace(theta=theta, mass=None, trainable="a")
