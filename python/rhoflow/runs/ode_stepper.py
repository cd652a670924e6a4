"""A small, smooth equation dy/dt = F(y) as a stepper, by SciPy's method of order eight."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._base import checks as check
from .._base.checks import Floats
from .stepper import BlowUp, Stepper

_LEAST_TOL = 1e-13  # SciPy's solvers do not go below about 100 times the precision
_TOL_MARGIN = 4  # the solver's tolerances are tol divided by this


class _StepStart(NamedTuple):
    """Where the last step began. A resumed run takes that step again, for its interpolant."""

    y: Floats
    time: float
    size: float | None  # of the step that is to be tried; None lets the solver choose
    steps: int
    evaluations: int | None = None  # None before the solver has made any


class OdeStepper(Stepper[Floats]):
    """Integrates dy/dt = F(y) by the Dormand–Prince method, with each step's error within `tol`.

    Args:
        method: The dynamic's name.
        slope: The function F. It may give NaN outside its domain, and the step is then shortened.
        start: y at time 0.
        t: The end time.
        tol: The error allowed in a step, relative to `units`.
        advice: What to do about a blow-up.
        view: Turns y into the state that the user sees.
        units: Gives for a state the size of each entry of y. By default that is 1 + |y|.
    """

    def __init__(
        self,
        method: str,
        slope: Callable[[Floats], Floats],
        start: Floats,
        t: float,
        tol: float,
        advice: str,
        view: Callable[[Floats], Floats] = np.asarray,
        *,
        units: Callable[[Floats], Floats] | None = None,
    ) -> None:
        self.method, self._end, self._shape, self._advice = method, t, start.shape, advice
        self._slope, self._view, self._units = slope, view, units
        self._tol = check.tolerance(tol, _LEAST_TOL)
        self._interpolant: Any = None
        self._begin_at(_StepStart(start.ravel(), 0.0, None, 0))

    def advance(self, t: float, seconds: float) -> bool:
        if self.time_reached() < t:
            self._take_step()
        return self.time_reached() >= t

    def at(self, t: float) -> Floats:
        return self._shown(self.interpolant()(t))

    def state(self) -> dict[str, Any]:
        return self._committed._asdict()

    def restore(self, state: dict[str, Any]) -> None:
        self._begin_at(_StepStart(**state))

    def progress(self) -> float:
        return min(self.time_reached() / self._end, 1.0) if self._end > 0 else 1.0

    def stats(self) -> dict[str, Any]:
        return {"steps": self._steps, "evaluations": self.solver.nfev}

    def advice(self) -> str:
        return self._advice

    def time_reached(self) -> float:
        """The time at the end of the last step."""
        return float(self.solver.t)

    def interpolant(self) -> Any:
        """The function that gives y within the last step."""
        if self._interpolant is None:
            with np.errstate(all="ignore"):
                self._interpolant = self.solver.dense_output()
        return self._interpolant

    def _begin_at(self, start: _StepStart) -> None:
        """Make a new solver whose first step begins there."""
        from scipy.integrate import DOP853

        with np.errstate(all="ignore"):
            self.solver = DOP853(
                lambda _, y: self._slope(y.reshape(self._shape)).ravel(),
                start.time,
                start.y,
                np.inf,
                rtol=self._tol / _TOL_MARGIN,
                atol=self._allowed_error(start.y),
                first_step=start.size,
            )
        if not np.isfinite(self.solver.f).all():
            raise ValueError("the gradient is not finite at the start")
        if self._units is not None:  # the units set the tolerance, and rtol only covers rounding
            self.solver.rtol = 2.0**-52
        if start.evaluations is not None:
            self.solver.nfev = start.evaluations
        self._committed, self._steps = start, start.steps
        self._interpolant = None

    def _take_step(self) -> None:
        solver = self.solver
        self._committed = _StepStart(solver.y, solver.t, solver.h_abs, self._steps, solver.nfev)
        with np.errstate(all="ignore"):
            solver.atol = self._allowed_error(solver.y)
            solver.step()
        if solver.status == "failed":
            raise BlowUp(solver.t, self._shown(solver.y))
        self._steps, self._interpolant = self._steps + 1, None

    def _shown(self, y: Floats) -> Floats:
        return self._view(y.reshape(self._shape))

    def _allowed_error(self, y: Floats) -> Floats | float:
        """The absolute error that a step from y may make in each entry."""
        units = 1.0 if self._units is None else self._units(self._shown(y))
        return self._tol / _TOL_MARGIN * units
