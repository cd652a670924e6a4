"""The JKO scheme of Jordan, Kinderlehrer and Otto: ρ ← argmin F(·) + W₂²(·, ρ)/(2h)."""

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
from .energy import FreeEnergy
from .grid import DensityLike, Grid
from .grid_stepper import GridStepper
from .gridded_energy import GriddedEnergy
from .gridding import on_grid
from .transport import check_cells

_MOST_ROUNDS = 300  # of updating an interaction within one step
_LEAST_RELAXATION, _MOST_RELAXATION = 1e-3, 3.0  # the bounds of Aitken's factor


@dynamic("diffusion.jko")
def jko(
    energy: FreeEnergy,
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
    """Take proximal steps of the free energy in the Wasserstein distance W₂, up to time t.

    A step of length h = `step` takes ρ to the density that minimises F(·) + W₂²(·, ρ)/(2h), and
    `tol` bounds its residual in L¹. The energy must have no force and a single temperature. If it
    changes in time, it is read at the end of each step. The other arguments, and the `Run` that is
    returned, are as for `fokker_planck`.

    Raises:
        ArithmeticError: A step did not converge. The run so far is in its `.run`.
    """
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint))
    gridded, t = on_grid(energy, grid), check.non_negative("t", t)
    energy._require_reversible("jko")
    tol = check.tolerance(tol, 1e-9)
    start = gridded.checked_density(density)
    call.replace_arguments(density=start)
    stepper = JkoStepper(gridded, start, t, check.positive("step", step), tol)
    return drive(call, stepper, gridded.measure, start, t)


class _Committed(NamedTuple):
    density: Floats
    committed: int  # the number of steps
    chain: tuple[Floats, Floats] | None  # the quantiles' edges and masses, while they are in use


class JkoStepper(StepTimes, GridStepper):
    """Takes JKO steps, with one of the core's two solvers.

    On a line between walls it works in quantile coordinates. On other grids it uses Sinkhorn's
    method, and it changes to that for good if a step in quantiles fails.
    """

    method = "JKO"

    def __init__(
        self, gridded: GriddedEnergy, density: Floats, t: float, step: float, tol: float
    ) -> None:
        super().__init__(t, step)
        self.gridded, self.tol = gridded, tol
        self.total_density = float(density.sum())  # the core works on masses that sum to 1
        self.ahead = 0  # 1 if `at` last gave the state after the shorter final step
        self.native: _core.QuantileFlow | _core.Sinkhorn
        chain = None
        if gridded.grid._is_interval:
            chain = _core.QuantileFlow(density / self.total_density).chain()
        self.restore(_Committed(density, 0, chain)._asdict())

    def state(self) -> dict[str, Any]:
        return self.now._asdict()

    def restore(self, state: dict[str, Any]) -> None:
        self.now = _Committed(**state)
        if self.now.chain is None:
            self.native = _core.Sinkhorn(self.gridded.grid._native)
        else:
            self.native = _core.QuantileFlow(self.now.density / self.total_density)
            self.native.restore(*self.now.chain)

    def advance(self, t: float, seconds: float) -> bool:
        goal, steps = min(self.steps_to(t), self.full_steps), self.now.committed
        if steps < goal:
            density, chain = self._step((steps + 1) * self.step, self.step), None
            if isinstance(self.native, _core.QuantileFlow):
                self.native.commit()
                chain = self.native.chain()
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
            "evaluations": self.native.iterations,
            "step": self.step,
        }

    def _step(self, t: float, h: float) -> Floats:
        """Return the density after a step of length h that ends at time t.

        An interaction's potential is held fixed while the step is solved, and is then updated with
        Aitken's relaxation, until the density stops changing.
        """
        gridded, temperature = self.gridded, float(self.gridded.temperatures(t)[0])
        potential, relaxation, previous = gridded.potential(self.now.density, t), 1.0, None
        density = self._solve(h * potential, h * temperature, warm=False)
        if not gridded.interacts:
            return density
        for _ in range(_MOST_ROUNDS):
            excess = gridded.potential(density, t) - potential
            # A constant in the potential does nothing, and nor does its value where no mass is.
            variation = np.sqrt(density) * (excess - (density * excess).sum() / self.total_density)
            if previous is not None and (variation != previous).any():
                relaxation *= (
                    -(previous * (variation - previous)).sum()
                    / np.square(variation - previous).sum()
                )
                if not relaxation > 0:
                    relaxation = 1.0
                relaxation = min(max(relaxation, _LEAST_RELAXATION), _MOST_RELAXATION)
            potential, previous = potential + relaxation * excess, variation
            density, before = self._solve(h * potential, h * temperature, warm=True), density
            if np.abs(density - before).sum() <= self.tol * self.total_density * min(relaxation, 1):
                return density
        raise self._failure("the interaction did not settle")

    def _solve(self, potential: Floats, temperature: float, *, warm: bool) -> Floats:
        """Take one proximal step from the committed density, in a fixed potential.

        The potential and the temperature come multiplied by the step's length. `warm` says that
        Sinkhorn's method may start from its last solution.
        """
        if isinstance(self.native, _core.QuantileFlow):
            # The quantile solver measures lengths in cells.
            squared_width = float(self.gridded.grid.spacing[0]) ** 2
            masses = self.native.attempt(potential / squared_width, temperature / squared_width)
            if masses is not None:
                return masses * self.total_density
            self.native, warm = _core.Sinkhorn(self.gridded.grid._native), False
        masses, residual = self.native.proximal(
            self.now.density / self.total_density, potential, temperature, self.tol, warm
        )
        check_cells(self.gridded.grid, self.now.density, masses)
        if not residual <= self.tol:
            raise self._failure(f"the residual stopped at {residual:.1e}")
        return masses * self.total_density

    def _failure(self, cause: str) -> ArithmeticError:
        when = self.time_after(self.now.committed)
        return ArithmeticError(
            f"in the JKO step from t = {when:g}, {cause}; take a step under {self.step:g}"
        )
