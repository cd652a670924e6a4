"""A small, smooth equation dy/dt = F(y) as a stepper, by SciPy's method of order eight."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._checks import Floats
from .driver import BlowUp


class OdeStepper:
    """F may give NaN outside its domain, and the step is then shortened. `view` makes y a state."""

    def __init__(
        self,
        method: str,
        slope: Callable[[Floats], Floats],
        start: Floats,
        t: float,
        tol: float,
        advice: str,
        view: Callable[[Floats], Floats] = np.asarray,
    ) -> None:
        from scipy.integrate import DOP853

        if not 1e-13 <= tol < 1:
            raise ValueError(f"tol must be from 1e-13 to below 1, not {tol:g}")
        self.method, self.end, self.shape, self.hint, self.steps = method, t, start.shape, advice, 0
        with np.errstate(all="ignore"):
            self.solver = DOP853(
                lambda _, y: slope(y.reshape(self.shape)).ravel(),
                0.0,
                start.ravel(),
                np.inf,
                rtol=tol / 4,
                atol=tol / 4,
            )
        if not np.isfinite(self.solver.f).all():
            raise ValueError("the gradient is not finite at the start")
        self.view = view
        self.between: Any = None

    def snap(self, t: float) -> float:
        return t

    def advance(self, t: float, budget: float) -> bool:
        solver, deadline = self.solver, time.perf_counter() + budget
        while solver.t < t and time.perf_counter() < deadline:
            with np.errstate(all="ignore"):
                solver.step()
            if solver.status == "failed":
                raise BlowUp(solver.t, self.view(solver.y.reshape(self.shape)))
            self.steps, self.between = self.steps + 1, None
        return bool(solver.t >= t)

    def at(self, t: float) -> Floats:
        with np.errstate(all="ignore"):
            self.between = self.between or self.solver.dense_output()
        return self.view(self.between(t).reshape(self.shape))

    def state(self) -> dict[str, NDArray[Any]]:
        return {
            "y": self.solver.y,
            "time": np.array(self.solver.t),
            "size": np.array(self.solver.h_abs),
        }

    def progress(self) -> float:
        return min(float(self.solver.t) / self.end, 1.0) if self.end else 1.0

    def stats(self) -> dict[str, Any]:
        return {"steps": self.steps, "evaluations": self.solver.nfev}

    def ran_away(self, first_loss: float, last_loss: float) -> bool:
        return False

    def advice(self) -> str:
        return self.hint
