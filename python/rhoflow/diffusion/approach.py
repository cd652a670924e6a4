"""How fast a run comes to rest."""

import math
from dataclasses import dataclass

import numpy as np

from .._base.checks import Floats
from .._base.stored import stored_as
from ..runs.run import Run, kept_states
from .diagnostics import divergence
from .energy import Energy
from .equilibrium import at_rest
from .fields import entropy_of, field_of, log_gibbs
from .gap import spectral_gap
from .grid import Grid
from .transport import wasserstein


@stored_as("diffusion.Relaxation")
@dataclass(frozen=True, repr=False, eq=False)
class Relaxation:
    """A run's approach to `equilibrium`, with an entry for each of `times`.

    Attributes:
        rate: The fitted λ in KL ∝ exp(−2λt), late in the run; NaN if too few records show a decay.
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


def relaxation(energy: Energy, grid: Grid, run: Run[Floats]) -> Relaxation:
    """For a run of any of the three solvers with `keep=True`.

    Particles count by their histogram.
    """
    field, states = field_of(energy, grid), kept_states(run)
    if not isinstance(run.final, np.ndarray):
        raise TypeError("run must come from simulate, fokker_planck or jko")
    particles = run.method == "Langevin"
    if particles:
        states = [grid.histogram(x) for x in states]
        if min(state.sum() for state in states) * grid.cell_volume < 0.999:
            raise ValueError("over a thousandth of the particles lie outside the grid; widen it")
    densities = [grid.density(state) for state in states]
    end = float(run.times[-1])
    rest = at_rest(field, densities[-1], "descent", end)
    # From the potential where there is one, since far out the density itself underflows.
    logs = (
        log_gibbs(grid, field.potential(rest, end), field.temperatures(end)[0])
        if energy._reversible
        else np.log(np.maximum(rest, 1e-300))
    )
    kl = np.array([divergence(grid, density, logs) for density in densities])
    # A histogram of n particles in m cells is about m/2n from its law.
    floor = np.count_nonzero(densities[-1]) / len(run.final) / 2 if particles else 0
    return Relaxation(
        run.times,
        np.array([field.free_energy(*pair) for pair in zip(densities, run.times, strict=True)]),
        np.array([entropy_of(grid, density) for density in densities]),
        kl,
        np.array([wasserstein(grid, density, rest) for density in densities]),
        rest,
        _rate(run.times, kl, floor),
        spectral_gap(energy, grid, guess=rest, t=end),
    )


def _rate(times: Floats, kl: Floats, floor: float) -> float:
    """From the later half of the records that stand clear of any floor that the run has reached."""
    falls = -np.diff(np.log(np.maximum(kl, 1e-300))) / np.diff(times)
    if len(falls) > 1 and falls[-1] < 0.2 * falls.max() and kl[-1] < 1e-5:
        floor = max(floor, 10 * kl[-1])
    clear = np.flatnonzero(kl > max(10 * floor, 1e-12))
    late = clear[(len(clear) - 1) // 2 :]
    return (
        -float(np.polyfit(times[late], np.log(kl[late]), 1)[0]) / 2 if len(late) > 1 else math.nan
    )
