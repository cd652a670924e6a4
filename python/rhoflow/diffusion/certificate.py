"""How far a network's law is from the global optimum of its free energy."""

import math
from typing import NamedTuple, overload

import numpy as np

from .._base import checks as check
from .._base.stored import stored_as
from ..models.layout import PerPart, per_part
from ..models.network import Network
from ..objectives import Data, objective_of
from ..training.entropy import entropy_estimate
from .boltzmann import Boltzmann
from .diagnostics import divergence
from .fields import field_of, log_gibbs
from .grid import DensityLike, Grid
from .network_energy import NetworkEnergy


@stored_as("diffusion.DualityGap")
class DualityGap(NamedTuple):
    """τ KL(ρ ‖ p_ρ), which is at least F(ρ) − min F.

    Attributes:
        kind: "certificate" on a grid, where it is exact and the minimum is over that grid's
            densities; "estimate" from particles.
        error: Of an estimate, its standard error, without the bias of the entropy. Of a
            certificate, τ times the mass that p_ρ has in the outermost cells; if that is not small,
            widen the grid.
    """

    value: float
    kind: str
    error: float


@overload
def duality_gap(energy: NetworkEnergy, grid: Grid, density: DensityLike, /) -> DualityGap: ...
@overload
def duality_gap(
    net: Network, data: Data, /, *, temperature: float, weight_decay: PerPart, seed: int = 0
) -> DualityGap: ...
def duality_gap(
    first: NetworkEnergy | Network,
    second: Grid | Data,
    density: DensityLike | None = None,
    /,
    *,
    temperature: float | None = None,
    weight_decay: PerPart = 0.0,
    seed: int = 0,
) -> DualityGap:
    """For (energy, grid, density), or for a network's particles and their data.

    Raises:
        ValueError: The Gibbs law p_ρ ∝ exp(−(Ψ/α + λ‖θ‖²/2)/τ) cannot be normalised.
    """
    if isinstance(first, NetworkEnergy) and isinstance(second, Grid) and density is not None:
        if temperature is not None or weight_decay:
            raise TypeError("a NetworkEnergy has its own temperature and weight_decay")
        return _certificate(first, second, density)
    if isinstance(first, Network) and not isinstance(second, Grid):
        return _estimate(
            first,
            second,
            check.positive("temperature", temperature),
            weight_decay,
            check.seed(seed),
        )
    raise TypeError(
        "duality_gap takes a NetworkEnergy, a grid and a density; or a Network and its data"
    )


def _certificate(energy: NetworkEnergy, grid: Grid, given: DensityLike) -> DualityGap:
    field = field_of(energy, grid)
    density, temperature = grid.density(field.start(given)), field.temperatures(0)[0]
    if energy._cools or not energy._reversible or temperature == 0:
        raise ValueError("the duality gap needs one fixed temperature above 0")
    field.check_normalisable(density)
    logs = log_gibbs(grid, field.potential(density, 0), temperature)
    inner = np.exp(logs[(slice(1, -1),) * grid.dim]).sum() * grid.cell_volume
    return DualityGap(
        float(temperature * divergence(grid, density, logs)),
        "certificate",
        float(temperature * max(1 - inner, 0)),
    )


def _estimate(
    net: Network, data: Data, temperature: float, weight_decay: PerPart, seed: int
) -> DualityGap:
    """τ KL = E_ρ[potential] − τ·entropy + τ log Z."""
    objective, net = objective_of(net, data), net.in_float64()
    law = Boltzmann(
        net,
        objective,
        temperature,
        net.layout.by_column(per_part("weight_decay", weight_decay, 0.0)),
    )
    if np.ptp(net.theta[:, ~law.moving], axis=0).any() or np.ptp(net.mass) or not law.moving.any():
        raise ValueError(
            "the estimate needs equal masses, a part that moves, and any frozen part the same for "
            "every particle"
        )
    law.check()
    points = net.theta[:, law.moving]
    entropy, spread = entropy_estimate(points)
    log_z, noise = law.log_partition(np.random.default_rng(seed))
    if not math.isfinite(entropy):
        raise ValueError(
            f"the entropy of {net.width} particles in {points.shape[1]} dimensions cannot be "
            "estimated; they are too few, or coincide"
        )
    value = law.potential(points)[0].mean() + temperature * (log_z - entropy)
    return DualityGap(float(value), "estimate", temperature * math.hypot(spread, noise))
