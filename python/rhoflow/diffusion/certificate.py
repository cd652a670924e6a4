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
from .gibbs_law import NetworkGibbsLaw
from .grid import DensityLike, Grid
from .gridded_energy import divergence, log_gibbs
from .gridding import on_grid
from .network_energy import NetworkEnergy


@stored_as("diffusion.DualityGap")
class DualityGap(NamedTuple):
    """The duality gap τ KL(ρ ‖ p_ρ), where p_ρ is the Gibbs law of the potential that ρ makes.

    Attributes:
        value: The gap, which is at least F(ρ) − min F.
        kind: "certificate" on a grid, where the value is exact and the minimum is over that grid's
            densities, or "estimate" from particles.
        error: For an estimate, its standard error, which leaves out the bias of the entropy. For a
            certificate, τ times the mass that p_ρ has in the outermost cells. If that is not small,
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
    """Bound how far a network's free energy is above its global minimum.

    `duality_gap(energy, grid, density)` gives a certificate for a density on a grid, with a
    `NetworkEnergy`. `duality_gap(net, data, temperature=τ, weight_decay=λ)` gives an estimate from
    a network's particles, and `seed` fixes the sampling that this needs.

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
    """Compute τ KL(ρ ‖ p_ρ) as a sum over the cells."""
    gridded = on_grid(energy, grid)
    density, temperature = grid.density(gridded.checked_density(given)), gridded.temperatures(0)[0]
    if energy._temperature_varies or not energy._reversible or temperature == 0:
        raise ValueError("the duality gap needs one fixed temperature above 0")
    gridded.check_normalisable(density)
    logs = log_gibbs(grid, gridded.potential(density, 0), temperature)
    inner_mass = np.exp(logs[(slice(1, -1),) * grid.dim]).sum() * grid.cell_volume
    return DualityGap(
        float(temperature * divergence(grid, density, logs)),
        "certificate",
        float(temperature * max(1 - inner_mass, 0)),
    )


def _estimate(
    net: Network, data: Data, temperature: float, weight_decay: PerPart, seed: int
) -> DualityGap:
    """Estimate τ KL(ρ ‖ p_ρ) = E_ρ[Ψ/α + λ‖θ‖²/2] − τ·entropy + τ log Z from the particles."""
    objective, net = objective_of(net, data), net.in_float64()
    law = NetworkGibbsLaw(
        net,
        objective,
        temperature,
        net.layout.by_column(per_part("weight_decay", weight_decay, 0.0)),
    )
    frozen_differ = np.ptp(net.theta[:, ~law.trainable], axis=0).any()
    if frozen_differ or np.ptp(net.mass) or not law.trainable.any():
        raise ValueError(
            "the estimate needs equal masses, a part that moves, and any frozen part the same for "
            "every particle"
        )
    law.check_normalisable()
    points = net.theta[:, law.trainable]
    entropy, entropy_error = entropy_estimate(points)
    log_z, log_z_error = law.log_partition(np.random.default_rng(seed))
    if not math.isfinite(entropy):
        raise ValueError(
            f"the entropy of {net.width} particles in {points.shape[1]} dimensions cannot be "
            "estimated; they are too few, or coincide"
        )
    value = law.potential(points)[0].mean() + temperature * (log_z - entropy)
    return DualityGap(
        float(value), "estimate", temperature * math.hypot(entropy_error, log_z_error)
    )
