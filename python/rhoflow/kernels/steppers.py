"""The kernel limit as a stepper: solved at once where that can be done, or else integrated."""

import copy
import math
from functools import cached_property
from typing import Any

import numpy as np

from .._base.checks import Floats
from .._base.immutable import from_attributes
from .._base.threads import one_blas_thread
from ..runs.closed_form import ClosedFormStepper
from ..runs.flows.clock import Clock
from ..runs.flows.field import CALL_WORK, Field, Solver
from ..runs.flows.refinement import FlowStepper
from ..runs.flows.route import FieldRoute
from . import equilibrium
from .predictor import KernelPredictor
from .routes import route_for

METHOD = "kernel limit"
_EXPECTED_PRODUCTS = 1000  # a guess at the products with H that an integrated flow will take


class SolvedStepper(ClosedFormStepper[KernelPredictor, None]):
    """Solves the whole flow once, by the route that `route_for` picks, and reads off states."""

    method = METHOD

    def __init__(self, start: KernelPredictor, t: float, clock: Clock, *, end_only: bool) -> None:
        self.clock, self.reading = clock, 0.0
        self.route = route_for(start, clock(t), end_only=end_only)
        super().__init__(self.route.solve())

    def at(self, t: float) -> KernelPredictor:
        self.reading = self.clock(t)
        return self.route.at(self.reading)

    def errors(self) -> dict[str, float]:
        """The estimated error of the state that `at` last gave, or else of the start."""
        return {"prediction_error": self.route.error_at(self.reading) if self.reading else 0.0}

    def stats(self) -> dict[str, Any]:
        stats = self.route.stats()
        return {"steps": stats["steps"], "evaluations": stats["steps"], **stats}


class _KernelField(Field):
    """The kernel limit as an ODE for y, which holds f − f₀ on the training data and then nβ.

    The two halves move at Hu/n and at u, each less the ridge times itself. With both in the state,
    a velocity takes one product with H, and the predictions take none.
    """

    def __init__(self, start: KernelPredictor) -> None:
        self.predictor, self.shape = start, start.coefficients.shape
        self.size = start.coefficients.size
        self.product = start._kernel.repeated_product(start._X, start._X, uses=_EXPECTED_PRODUCTS)
        self.start, self.parts = np.zeros(2 * self.size), np.repeat([0, 1], self.size)
        self.moving = np.ones(2 * self.size, bool)
        self.scale = start.data.target_scale or 1.0
        self.predictions_grow = not start.data.loss.is_bounded_below
        self.work = CALL_WORK / 2 + self.size * len(start.data)

    def for_accuracy(self, accuracy: float) -> "_KernelField":
        """The field for a path of this accuracy, which rounds off any kink of the loss."""
        start = self.predictor
        if not start.data.loss.kinked:
            return self
        field, data = copy.copy(self), start.data.for_flow(accuracy)
        field.predictor = from_attributes(KernelPredictor, vars(start) | {"data": data})
        return field

    def velocity(self, y: Floats) -> Floats:
        u = self.predictor.residuals(self.predictions(y))[0]
        f_velocity = self.predictor._apply(self.product, u) / len(u)
        return np.append(f_velocity, u) - self.predictor.ridge * y

    def predictions(self, y: Floats) -> Floats:
        return y[: self.size].reshape(self.shape)

    def predictor_at(self, y: Floats, reading: float) -> KernelPredictor:
        return self.predictor._at(reading, y[self.size :] / self.shape[0], y[: self.size])

    @property
    def factor_work(self) -> float:
        if not equilibrium.has_dense_jacobian(self.predictor):
            return math.inf
        return float(4 * self.shape[1] * CALL_WORK + 20.0 * self.size**2 + self.size**3 / 10)

    @property
    def solve_work(self) -> float:
        return CALL_WORK / 2 + float(self.size) ** 2

    def solver(self, y: Floats, velocity: Floats, shift: float) -> Solver:
        """Factorise shift·I − ∂velocity/∂y, for an implicit step.

        With C the loss's curvature, the half f − f₀ has the Jacobian −HC/n − ridge. Only that block
        is factorised, and the half nβ follows from it by substitution.
        """
        from scipy.linalg import lu_factor, lu_solve

        samples, damping = self.shape[0], shift + self.predictor.ridge
        curvatures = equilibrium.loss_curvatures(self.predictor, self.predictions(y))
        with one_blas_thread():
            transposed = (curvatures @ self._kernel).reshape(self.size, -1) / samples
            transposed[np.diag_indices(self.size)] += damping
            factors = lu_factor(transposed.T, overwrite_a=True, check_finite=False)

        def solve(r: Floats) -> Floats:
            change = lu_solve(factors, r[: self.size], check_finite=False)
            residual_drop = np.einsum("ncd,nd->nc", curvatures, change.reshape(self.shape))
            return np.append(change, (r[self.size :] - residual_drop.ravel()) / damping)

        return solve

    @cached_property
    def _kernel(self) -> Floats:
        return equilibrium.kernel_with_outputs(self.predictor)


def integrating_stepper(
    start: KernelPredictor, t: float, clock: Clock
) -> FlowStepper[KernelPredictor]:
    """A stepper that integrates the flow numerically, for a loss that has no closed form."""
    field = _KernelField(start)
    route = FieldRoute(field.for_accuracy, field.predictor_at, start.tol)
    return FlowStepper(METHOD, [route], clock, t)
