"""The kernel limit as a stepper: solved at once where that can be done, or else integrated."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from .._base.checks import Floats
from .._base.threads import one_blas_thread
from ..runs.closed_form import ClosedFormStepper
from ..runs.flows.clock import Clock
from ..runs.flows.field import CALL_WORK, Field, Solver
from ..runs.flows.refinement import FlowStepper
from ..runs.flows.route import FieldRoute
from . import rest
from .predictor import KernelPredictor
from .routes import route_for

METHOD = "kernel limit"
_EXPECTED_PRODUCTS = 1000  # with the kernel, in an integrated flow


class SolvedStepper(ClosedFormStepper[KernelPredictor, None]):
    """All its work is in one solution, which then gives the state at any time."""

    method = METHOD

    def __init__(self, start: KernelPredictor, t: float, clock: Clock, *, end_only: bool) -> None:
        self.clock, self.reading = clock, 0.0
        self.route = route_for(start, clock(t), end_only=end_only)
        super().__init__(self.route.solve())

    def at(self, t: float) -> KernelPredictor:
        self.reading = self.clock(t)
        return self.route.at(self.reading)

    def errors(self) -> dict[str, float]:
        """For the state that `at` last gave, or for the start: its error, in the units of tol."""
        return {"prediction_error": self.route.error_at(self.reading) if self.reading else 0.0}

    def stats(self) -> dict[str, Any]:
        stats = self.route.stats()
        return {"steps": stats["steps"], "evaluations": stats["steps"], **stats}


class _KernelField(Field):
    """y holds f − f₀ on the training data, and then nβ. They move at Hu/n and u, less the ridge.

    With both in the state, a velocity takes one product with H, and the predictions take none.
    """

    def __init__(self, start: KernelPredictor) -> None:
        self.predictor, self.shape = start, start.coefficients.shape
        self.size = start.coefficients.size
        self.product = start._kernel.repeated_product(start._X, start._X, uses=_EXPECTED_PRODUCTS)
        self.start, self.parts = np.zeros(2 * self.size), np.repeat([0, 1], self.size)
        self.moving = np.ones(2 * self.size, bool)
        self.predictions_grow = start.data.loss == "correlation"
        self.work = CALL_WORK / 2 + self.size * len(start.data)

    def velocity(self, y: Floats) -> Floats:
        u = self.predictor.residuals(self.predictions(y))[0]
        pushed = self.predictor._times(self.product, u) / len(u)
        return np.append(pushed, u) - self.predictor.ridge * y

    def predictions(self, y: Floats) -> Floats:
        return y[: self.size].reshape(self.shape)

    def predictor_at(self, y: Floats, reading: float) -> KernelPredictor:
        return self.predictor._at(reading, y[self.size :] / self.shape[0], y[: self.size])

    @property
    def factor_work(self) -> float:
        if self.size > rest.LARGEST:
            return math.inf
        return float(4 * self.shape[1] * CALL_WORK + 20.0 * self.size**2 + self.size**3 / 10)

    @property
    def solve_work(self) -> float:
        return CALL_WORK / 2 + float(self.size) ** 2

    def solver(self, y: Floats, velocity: Floats, shift: float) -> Solver:
        """With C the loss's curvature, f − f₀ has the Jacobian −HC/n − ridge, and nβ follows."""
        from scipy.linalg import lu_factor, lu_solve

        rows, damping = self.shape[0], shift + self.predictor.ridge
        curvatures = rest.loss_curvatures(self.predictor, self.predictions(y))
        with one_blas_thread():
            transposed = (curvatures @ self._kernel).reshape(self.size, -1) / rows
            transposed[np.diag_indices(self.size)] += damping
            factors = lu_factor(transposed.T, overwrite_a=True, check_finite=False)

        def solve(r: Floats) -> Floats:
            moved = lu_solve(factors, r[: self.size], check_finite=False)
            pulled = np.einsum("ncd,nd->nc", curvatures, moved.reshape(self.shape))
            return np.append(moved, (r[self.size :] - pulled.ravel()) / damping)

        return solve

    @cached_property
    def _kernel(self) -> Floats:
        return rest.whole_kernel(self.predictor)


def integrated(start: KernelPredictor, t: float, clock: Clock) -> FlowStepper[KernelPredictor]:
    field = _KernelField(start)
    route = FieldRoute(lambda _: field, field.predictor_at, start.tol)
    return FlowStepper(METHOD, [route], clock, t)
