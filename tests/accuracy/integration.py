"""Steps of SciPy's LSODA, within a budget, and the solution of a smooth flow."""

import numpy as np
from scipy.integrate import LSODA

from .complex_step import jacobian

# The budget is a count, not a time, so that a slow machine finds the same references.
MOST_EVALUATIONS = 30_000
# Weights keep their relative accuracy down to this size, which is far below the smallest start.
SMALLEST_WEIGHT = 1e-20
# A flow has blown up once a weight is this large. Linear growth to t = 10¹⁰ stays below it.
LARGEST_WEIGHT = 1e12


class OutOfReach(Exception):
    """The solver cannot vouch for the flow beyond this point. The message says why."""


class Integrator:
    """Integrates one problem's equations at one relative tolerance, in one stretch or in many."""

    def __init__(self, equations, rtol):
        self.equations, self.rtol, self.evaluations = equations, rtol, 0
        problem = equations.problem
        # An absolute error in log m is a relative error in m.
        self.atol = rtol * equations.pack(
            np.full(problem.a.shape, SMALLEST_WEIGHT),
            np.full(problem.inner.shape, SMALLEST_WEIGHT),
            np.ones((equations.width, 1)),
        )

    def spend(self, evaluations=1):
        self.evaluations += evaluations
        if self.evaluations > MOST_EVALUATIONS:
            raise OutOfReach("budget")

    def steps(self, state, duration):
        """Yield the solver after each of its steps from the state, on a clock that starts at 0."""
        solver = LSODA(
            self._velocity, 0, state, duration, rtol=self.rtol, atol=self.atol, jac=self._jacobian
        )
        while solver.status == "running":
            solver.step()
            if solver.status == "failed":
                raise OutOfReach("solver failed")
            a, inner, _ = self.equations.unpack(solver.y)
            if not (np.abs(a).max() < LARGEST_WEIGHT and np.abs(inner).max() < LARGEST_WEIGHT):
                raise OutOfReach("blow-up")
            yield solver

    def state_at(self, solver, time):
        """The state at a time within the solver's last step.

        An implicit step longer than the time scale of an instability damps it, so the solver
        can sit on a saddle at every tolerance. That is refused here, as no comparison shows it.
        """
        state = solver.dense_output()(time)
        if solver.njev:
            matrix = self._jacobian(time, state)
            if not np.isfinite(matrix).all():
                raise OutOfReach("solver failed")
            if np.linalg.eigvals(matrix).real.max() * solver.step_size > 1:
                raise OutOfReach("unresolved saddle")
        return state

    def _velocity(self, _, state):
        self.spend()
        # At rest the velocity is rounding noise, which limits the steps along flat directions.
        # Extended precision, where the processor has it, lets them grow 2,000 times longer.
        return self.equations.velocity(state.astype(np.longdouble)).astype(float)

    def _jacobian(self, _, state):
        self.spend()
        return jacobian(self.equations.velocity, state)


def smooth_flow(equations, times, rtol):
    """Yield the state at each of the increasing times, or raise `OutOfReach` on the way."""
    integrator, waiting = Integrator(equations, rtol), list(times)
    for solver in integrator.steps(equations.start(), times[-1]):
        while waiting and waiting[0] <= solver.t:
            yield integrator.state_at(solver, waiting.pop(0))
