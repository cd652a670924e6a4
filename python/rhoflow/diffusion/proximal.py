"""Jordan, Kinderlehrer and Otto's scheme: ρ ← argmin F(·) + W₂²(·, ρ)/(2h)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base import checks as check
from .._base.checks import Floats
from ..runs.call import Call
from ..runs.driver import drive
from ..runs.dynamic import dynamic
from ..runs.fixed_steps import StepTimes
from ..runs.options import Observers, RunOptions
from ..runs.run import Run
from ..runs.saving.archive import PathLike
from .energy import Energy
from .fields import Field, field_of
from .grid import DensityLike, Grid
from .grid_stepper import GridStepper
from .transport import check_cells

_MOST_ROUNDS = 300


@dynamic("diffusion.jko")
def jko(
    energy: Energy,
    grid: Grid,
    density: DensityLike,
    t: float,
    *,
    step: float,
    tol: float = 1e-6,
    record: int | ArrayLike = 21,
    observe: Observers[Floats] | None = None,
    until: Callable[[Floats], Any] | None = None,
    keep: bool = False,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
) -> Run[Floats]:
    """Take proximal steps of the free energy in the distance W₂, up to time t.

    The arguments and records are `fokker_planck`'s. The energy must be a gradient's, with one
    temperature, and is read at the end of each step. `tol` is each step's residual, in L¹.

    Raises:
        ArithmeticError: A step did not converge. The run so far is in its `.run`.
    """
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint))
    field, t = field_of(energy, grid), check.non_negative("t", t)
    energy._require_reversible("jko")
    tol = check.tolerance(tol, 1e-9)
    start = field.start(density)
    call.replace_arguments(density=start)
    stepper = Proximal(field, start, t, check.positive("step", step), tol)
    return drive(call, stepper, field.measure, start, t)


class _Committed(NamedTuple):
    density: Floats
    committed: int  # the number of steps
    chain: tuple[Floats, Floats] | None  # the quantiles' edges and masses, while they are in use


class Proximal(StepTimes, GridStepper):
    """In quantile coordinates on a line, while it can; otherwise by Sinkhorn's method."""

    method = "JKO"

    def __init__(self, field: Field, density: Floats, t: float, step: float, tol: float) -> None:
        super().__init__(t, step)
        self.field, self.tol, self.sum, self.ahead = field, tol, float(density.sum()), 0
        self.core: _core.QuantileFlow | _core.Sinkhorn
        on_a_line = field.grid.periodic == (False,)
        chain = _core.QuantileFlow(density / self.sum).chain() if on_a_line else None
        self.restore(_Committed(density, 0, chain)._asdict())

    def state(self) -> dict[str, Any]:
        return self.now._asdict()

    def restore(self, state: dict[str, Any]) -> None:
        self.now = _Committed(**state)
        if self.now.chain is None:
            self.core = _core.Sinkhorn(self.field.grid._native)
        else:
            self.core = _core.QuantileFlow(self.now.density / self.sum)
            self.core.restore(*self.now.chain)

    def advance(self, t: float, seconds: float) -> bool:
        goal, steps = min(self.steps_to(t), self.full_steps), self.now.committed
        if steps < goal:
            density, chain = self._step((steps + 1) * self.step, self.step), None
            if isinstance(self.core, _core.QuantileFlow):
                self.core.commit()
                chain = self.core.chain()
            self.now = _Committed(density, steps + 1, chain)
        return self.now.committed >= goal

    def at(self, t: float) -> Floats:
        self.ahead = self.steps_to(t) - self.now.committed
        if self.ahead == 0:
            return self.now.density
        return self._step(t, self.step * self.share_of_step(self.total))

    def progress(self) -> float:
        return self.now.committed / max(self.total, 1)

    def stats(self) -> dict[str, Any]:
        return {
            "steps": self.now.committed + self.ahead,
            "evaluations": self.core.iterations,
            "step": self.step,
        }

    def _step(self, t: float, h: float) -> Floats:
        """An interaction is held fixed and updated, with Aitken's relaxation, until it agrees."""
        field, temperature = self.field, float(self.field.temperatures(t)[0])
        potential, relaxation, last = field.potential(self.now.density, t), 1.0, None
        density = self._solve(h * potential, h * temperature, again=False)
        for _ in range(_MOST_ROUNDS if field.interacts else 0):
            excess = field.potential(density, t) - potential
            # Only its variation over the mass matters.
            felt = np.sqrt(density) * (excess - (density * excess).sum() / self.sum)
            if last is not None and (felt != last).any():
                relaxation *= -(last * (felt - last)).sum() / np.square(felt - last).sum()
                relaxation = min(max(relaxation, 1e-3), 3.0) if relaxation > 0 else 1.0
            potential, last = potential + relaxation * excess, felt
            density, before = self._solve(h * potential, h * temperature, again=True), density
            if np.abs(density - before).sum() <= self.tol * self.sum * min(relaxation, 1):
                return density
        if field.interacts:
            raise self._failure("the interaction did not settle")
        return density

    def _solve(self, potential: Floats, temperature: float, *, again: bool) -> Floats:
        if isinstance(self.core, _core.QuantileFlow):
            cell = float(self.field.grid.spacing[0]) ** 2
            masses = self.core.attempt(potential / cell, temperature / cell)
            if masses is not None:
                return masses * self.sum
            self.core, again = _core.Sinkhorn(self.field.grid._native), False
        masses, residual = self.core.proximal(
            self.now.density / self.sum, potential, temperature, self.tol, again
        )
        check_cells(self.field.grid, self.now.density, masses)
        if not residual <= self.tol:
            raise self._failure(f"the residual stopped at {residual:.1e}")
        return masses * self.sum

    def _failure(self, cause: str) -> ArithmeticError:
        when = self.time_after(self.now.committed)
        return ArithmeticError(
            f"in the JKO step from t = {when:g}, {cause}; take a step under {self.step:g}"
        )
