"""The Fokker–Planck equation on a grid."""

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
from .energy import Energy
from .fields import field_of
from .grid import DensityLike, Grid
from .propagators import LinearPropagator, MagnusPropagator


@dynamic("diffusion.fokker_planck")
def fokker_planck(
    energy: Energy,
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
    """Solve ∂ρ = ∇·(ρ (∇V + ∇W∗ρ − force)) + ∇·(τ∇ρ) up to time t.

    The density keeps its mass and is never negative. It records "free_energy", "energy", "entropy",
    and each axis's "mean" and "variance".

    Args:
        energy: V, W, τ and any force; or a `NetworkEnergy`.
        grid: The cells.
        density: The start: values of the grid's shape, or a function of `grid.points`.
        t: The end time.
        tol: The error in time that is aimed for, in L¹. Without an interaction or a change in time,
            there is only rounding.
        max_step: The longest step. An energy that changes in time is sampled every t/1000 at
            time t, so this is needed only for a pulse that is shorter still.
        record: A count of records, both ends included, or their times.
        observe: {name: function of the density}, each giving a number or an array at each record.
        until: A function of the density. The run ends at the first record where it is true.
        keep: Store the density at each record, in `run.states`.
        progress: Show a bar. By default, on long work in a terminal or a notebook.
        checkpoint: A file to save to as the run goes. The same call again goes on from it.
    """
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint))
    field, t = field_of(energy, grid), check.non_negative("t", t)
    tol = check.tolerance(tol, 1e-12)
    start = field.start(density)
    call.replace_arguments(density=start)
    longest = math.inf if max_step is None else check.positive("max_step", max_step)
    stepper = (
        MagnusPropagator(field, start, t, tol, longest)
        if field.interacts or energy._timed
        else LinearPropagator(field, start, t)
    )
    return drive(call, stepper, field.measure, start, t)
