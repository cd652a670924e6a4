"""`fokker_planck`, which follows a density on a grid."""

import math
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Floats
from ..runs.call import Call
from ..runs.driver import drive
from ..runs.dynamic import dynamic
from ..runs.options import Observers, RunOptions
from ..runs.run import Run
from ..runs.saving.archive import PathLike
from .energy import FreeEnergy
from .grid import DensityLike, Grid
from .grid_stepper import GridStepper
from .gridding import on_grid
from .propagators import LinearPropagator, MagnusPropagator


@dynamic("diffusion.fokker_planck")
def fokker_planck(
    energy: FreeEnergy,
    grid: Grid,
    density: DensityLike,
    t: float,
    *,
    tol: float = 1e-6,
    max_step: float | None = None,
    record: int | ArrayLike = 21,
    observe: Observers[Floats] | None = None,
    until: Callable[[Floats], Any] | None = None,
    keep: bool = False,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
) -> Run[Floats]:
    """Solve the Fokker–Planck equation ∂ρ = ∇·(ρ (∇V + ∇W∗ρ − force)) + ∇·(τ∇ρ) up to time t.

    It returns a `Run` whose states are densities of the grid's shape. They keep their mass and are
    never negative. The run records "free_energy", "energy", "entropy", and each axis's "mean" and
    "variance".

    Args:
        energy: An `Energy`, which holds V, W, τ and any force, or a `NetworkEnergy`.
        grid: The cells on which the density lives.
        density: The density at the start: values of the grid's shape, or a function of
            `grid.points`.
        t: The end time.
        tol: The L¹ error of the time stepping that is aimed for. If the energy has no interaction
            and does not change in time, that error is only rounding, whatever `tol` is.
        max_step: The longest step. An energy that changes in time is sampled every t/1000 at
            time t, so this is needed only for a pulse that is shorter still.
        record: A count of records, both ends included, or their times.
        observe: {name: function of the density}, each giving a number or an array at each record.
        until: A function of the density. The run ends at the first record where it is true.
        keep: Whether to store the density at each record, in `run.states`.
        progress: Whether to show a bar. By default long work does, in a terminal or a notebook.
        checkpoint: A file to save to as the run goes. The same call again goes on from it.
    """
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint))
    gridded, t = on_grid(energy, grid), check.non_negative("t", t)
    tol = check.tolerance(tol, 1e-12)
    start = gridded.checked_density(density)
    call.replace_arguments(density=start)
    longest = math.inf if max_step is None else check.positive("max_step", max_step)
    stepper: GridStepper
    if gridded.interacts or energy._timed:
        stepper = MagnusPropagator(gridded, start, t, tol, longest)
    else:
        stepper = LinearPropagator(gridded, start, t)
    return drive(call, stepper, gridded.measure, start, t)
