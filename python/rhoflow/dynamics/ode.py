"""A small, smooth equation dy/dt = F(y) as a stepper, by SciPy's method of order eight."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _checks as check
from .._checks import Floats
from .stepper import BlowUp, Stepper


class OdeStepper(Stepper[Floats]):
    """F may give NaN outside its domain, and the step is then shortened. `view` makes y a state.

    `units` gives for a state the size of each entry of y that `tol` is relative to, or else that
    is 1 + |y|.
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
        self.method, self.end, self.shape, self.hint = method, t, start.shape, advice
        self.slope, self.tol, self.view = slope, check.tolerance(tol, 1e-13), view
        self.units = units
        self.restore({"y": start.ravel(), "time": 0.0, "size": None, "steps": 0})

    def state(self) -> dict[str, Any]:
        """From before the last step, which has to be taken again for its interpolant."""
        return self.kept

    def restore(self, state: dict[str, Any]) -> None:
        from scipy.integrate import DOP853

        with np.errstate(all="ignore"):
            self.solver = DOP853(
                lambda _, y: self.slope(y.reshape(self.shape)).ravel(),
                state["time"],
                state["y"],
                np.inf,
                rtol=self.tol / 4,
                atol=self._allowed(state["y"]),
                first_step=state["size"],
            )
        if not np.isfinite(self.solver.f).all():
            raise ValueError("the gradient is not finite at the start")
        if self.units:
            self.solver.rtol = 2.0**-52  # only what rounding y takes
        self.solver.nfev = state.get("evaluations", self.solver.nfev)
        self.kept, self.steps = state, state["steps"]
        self.between: Any = None

    def advance(self, t: float, budget: float) -> bool:
        solver, deadline = self.solver, time.perf_counter() + budget
        while solver.t < t and time.perf_counter() < deadline:
            counts = {"steps": self.steps, "evaluations": solver.nfev}
            self.kept = {"y": solver.y, "time": solver.t, "size": solver.h_abs, **counts}
            with np.errstate(all="ignore"):
                solver.atol = self._allowed(solver.y)
                solver.step()
            if solver.status == "failed":
                raise BlowUp(solver.t, self.view(solver.y.reshape(self.shape)))
            self.steps, self.between = self.steps + 1, None
        return bool(solver.t >= t)

    def at(self, t: float) -> Floats:
        with np.errstate(all="ignore"):
            self.between = self.between or self.solver.dense_output()
        return self.view(self.between(t).reshape(self.shape))

    def progress(self) -> float:
        return min(float(self.solver.t) / self.end, 1.0) if self.end else 1.0

    def stats(self) -> dict[str, Any]:
        return {"steps": self.steps, "evaluations": self.solver.nfev}

    def advice(self) -> str:
        return self.hint

    def _allowed(self, y: Floats) -> Floats | float:
        """The absolute error of a step from y."""
        return self.tol / 4 * (self.units(self.view(y.reshape(self.shape))) if self.units else 1.0)
