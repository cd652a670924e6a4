"""How fast a run approaches its equilibrium."""

import math
from dataclasses import dataclass

import numpy as np

from .._base.checks import Floats
from .._base.stored import stored_as
from ..runs.run import Run, kept_states
from .energy import FreeEnergy
from .equilibrium import at_rest
from .gap import spectral_gap
from .grid import Grid
from .gridded_energy import TINY, divergence, entropy_of, log_gibbs
from .gridding import on_grid
from .transport import wasserstein

_LEAST_INSIDE = 0.999  # the share of the particles that must lie on the grid
_CLEARANCE = 10  # a KL divergence is fitted only if it is this many times its floor
_ROUNDING = 1e-12  # a smaller KL divergence is never fitted
# A run has reached the floor of its own error if the divergence is this small, and falls at under
# this share of its fastest rate.
_SMALL_KL, _STALLED = 1e-5, 0.2


@stored_as("diffusion.Relaxation")
@dataclass(frozen=True, repr=False, eq=False)
class Relaxation:
    """A run's approach to equilibrium, as `relaxation` measures it.

    Attributes:
        times: The times of the run's records. The next four have an entry for each.
        free_energy: F(ρ).
        entropy: −∫ ρ log ρ.
        kl: The Kullback–Leibler divergence of ρ from the equilibrium.
        wasserstein: The distance W₂ between ρ and the equilibrium.
        equilibrium: The stationary density that is found from the run's last state.
        rate: The λ in KL ∝ exp(−2λt), fitted late in the run. It is NaN if too few records show a
            decay.
        gap: The spectral gap, which the rate tends to unless the start lacks the slowest mode.
    """

    times: Floats
    free_energy: Floats
    entropy: Floats
    kl: Floats
    wasserstein: Floats
    equilibrium: Floats
    rate: float
    gap: float

    def __repr__(self) -> str:
        return (
            f"Relaxation(KL {self.kl[0]:.3g} → {self.kl[-1]:.3g}, W₂ {self.wasserstein[0]:.3g} → "
            f"{self.wasserstein[-1]:.3g}, rate={self.rate:.6g}, gap={self.gap:.6g})"
        )


def relaxation(energy: FreeEnergy, grid: Grid, run: Run[Floats]) -> Relaxation:
    """Measure how a run approaches equilibrium, and compare its rate with the spectral gap.

    Args:
        energy: The energy that the run followed.
        grid: The grid on which it is measured. Particles count by their histogram on it.
        run: A run of `simulate`, `fokker_planck` or `jko`, made with `keep=True`.
    """
    gridded, states = on_grid(energy, grid), kept_states(run)
    if not isinstance(run.final, np.ndarray):
        raise TypeError("run must come from simulate, fokker_planck or jko")
    of_particles = run.method == "Langevin"
    if of_particles:
        states = [grid.histogram(x) for x in states]
        if min(state.sum() for state in states) * grid.cell_volume < _LEAST_INSIDE:
            raise ValueError("over a thousandth of the particles lie outside the grid; widen it")
    densities = [grid.density(state) for state in states]
    end = float(run.times[-1])
    rest = at_rest(gridded, densities[-1], "descent", end)
    # Far out the equilibrium underflows, so its log comes from its potential, if it has one.
    logs = (
        log_gibbs(grid, gridded.potential(rest, end), gridded.temperatures(end)[0])
        if energy._reversible
        else np.log(np.maximum(rest, TINY))
    )
    kl = np.array([divergence(grid, density, logs) for density in densities])
    # The histogram of n particles in m cells has a KL divergence of about m/2n from their law.
    floor = np.count_nonzero(densities[-1]) / len(run.final) / 2 if of_particles else 0
    return Relaxation(
        run.times,
        np.array([gridded.free_energy(*pair) for pair in zip(densities, run.times, strict=True)]),
        np.array([entropy_of(grid, density) for density in densities]),
        kl,
        np.array([wasserstein(grid, density, rest) for density in densities]),
        rest,
        _rate(run.times, kl, floor),
        spectral_gap(energy, grid, guess=rest, t=end),
    )


def _rate(times: Floats, kl: Floats, floor: float) -> float:
    """Fit λ in KL ∝ exp(−2λt) to the later half of the records that are well above the floor.

    The floor is the divergence that sampling or the solver's error leaves however long the run is.
    """
    falls = -np.diff(np.log(np.maximum(kl, TINY))) / np.diff(times)
    if len(falls) > 1 and falls[-1] < _STALLED * falls.max() and kl[-1] < _SMALL_KL:
        floor = max(floor, _CLEARANCE * kl[-1])
    clear = np.flatnonzero(kl > max(_CLEARANCE * floor, _ROUNDING))
    late = clear[(len(clear) - 1) // 2 :]
    if len(late) < 2:
        return math.nan
    return -float(np.polyfit(times[late], np.log(kl[late]), 1)[0]) / 2
