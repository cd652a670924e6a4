"""Natural gradient as an optimiser: Levenberg and Marquardt's method, with Nielsen's damping."""

import math
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.arrays import rms
from .._base.blow_up import has_blown_up
from .._base.checks import Floats
from .._base.immutable import changed
from ..data.dataset import Dataset
from ..models.activations import FitError, Unit
from ..models.network import Network
from ..objectives import Data, objective_of
from ..runs.stepper import Finished, Stepper
from .problem import Problem, kernel_scale
from .solvers import Solver, System
from .steppers import METHOD

_MOST_CHORDS, _MOST_SECANTS = 8, 20
_LEAST_DAMPING, _MOST_DAMPING = 1e-12, 1e12  # times the kernel's scale


class _Iterate(NamedTuple):
    net: Network  # in float64
    loss: float
    steps: int
    damping: float  # for the first try of the next iteration
    iterating_pays: bool  # the solver's choice of route, which it carries from step to step


class LevenbergMarquardt(Stepper[Network]):
    """Each iteration lowers the loss.

    It works with a in units of its own size, or of the size that the targets call for, and with
    each input near 1. One damping then suits every part, whatever the data's units.
    """

    method = METHOD

    def __init__(
        self,
        net: Network,
        data: Data,
        solver: Solver,
        damping: float | None,
        tol: float,
        max_steps: int,
    ) -> None:
        self.start, self.solver, exact = net, solver, net.in_float64()
        self.input_units, self.data = _with_plain_inputs(net, data)
        self.objective = objective_of(exact, self.data)
        self.tol, self.max_steps, self.converged = tol, max_steps, False
        balanced = self._balanced(exact)[0]
        self.scale = kernel_scale(balanced, self.data)
        self.enough = tol * _variance(data, self.objective.scale)
        first_damping = damping or self.scale / 100
        self.now = _Iterate(exact, self._loss(balanced), 0, first_damping, solver.iterating_pays)

    def snap(self, t: float) -> float:
        return float(round(t))

    def advance(self, t: float, seconds: float) -> bool:
        if self.now.steps < t and not self._step():
            raise Finished(self.now.steps, self.at(self.now.steps))
        return self.now.steps >= t

    def at(self, t: float) -> Network:
        return self.start.moved_to(self.now.net.theta.astype(self.start.dtype))

    def state(self) -> dict[str, Any]:
        return self.now._asdict()

    def restore(self, state: dict[str, Any]) -> None:
        # A saved network lacks any Python function that the start has.
        self.now = _Iterate(**state)._replace(net=self.now.net.moved_to(state["net"].theta))
        self.solver.iterating_pays = self.now.iterating_pays

    def progress(self) -> float:
        return self.now.steps / max(self.max_steps, 1)

    def stats(self) -> dict[str, Any]:
        # Rounding to float32 may undo the fit.
        rounded = 0.0
        if self.start.dtype != np.float64:
            rounded = self._loss(self._balanced(self.at(0).in_float64())[0])
        converged = (self.converged or self._fits()) and rounded <= 2 * max(
            self.now.loss, self.enough
        )
        return {
            "steps": self.now.steps,
            "evaluations": self.now.steps,
            "damping": self.now.damping,
            "converged": converged,
            "route": self.solver.route,
            "products": self.solver.products,
        }

    def advice(self) -> str:
        return "The weights overflow; use float64."

    def _fits(self) -> bool:
        return self.now.loss <= self.enough

    def _loss(self, net: Network) -> float:
        try:
            return self.objective.score(net)["loss"]
        except (FitError, OverflowError):
            return math.inf

    def _balanced(self, net: Network) -> tuple[Network, Floats]:
        """The same function in the working units, and the unit of each column of theta."""
        unit = 1.0
        if "a" in net.trainable:
            size = max(rms(net.a), self.objective.scale / net.alpha)
            unit = 2.0 ** round(math.log2(size))
        units = net.layout.by_column((unit, 1.0, 1.0))
        units[net.layout.columns["w"]] /= self.input_units
        return changed(net, theta=net.theta / units, alpha=net.alpha * unit), units

    def _tried(self, net: Network, step: Floats) -> tuple[Network, float]:
        moved = net.moved_to(net.theta + step)
        return moved, math.inf if has_blown_up(moved.theta) else self._loss(moved)

    def _step(self) -> bool:
        """Returns whether it found a lower loss."""
        net, units = self._balanced(self.now.net)
        problem = Problem(net, self.data)
        # Along the plain flow, the loss falls at the rate α²‖v‖². Where that is next to nothing, a
        # flat direction may still lead down, so every damping gets a try.
        flat = (
            net.alpha**2 * np.square(problem.velocity).sum()
            <= self.tol * self.now.loss * self.scale
        )
        damping, growth = _LEAST_DAMPING * self.scale if flat else self.now.damping, 2.0
        if self._takes_secants(problem) and not flat:
            # While the damping is large and the network changes fast, a rough matrix does as well.
            problem.thin(max(problem.size, 256) << min(self.now.steps, 30))
        system, wanted = self.solver.system(problem), self.now.loss * (1 - self.tol * flat)
        while not self._fits() and damping < _MOST_DAMPING * self.scale:
            with np.errstate(all="ignore"):
                theta, loss, agreement = self._attempt(system, damping)
            if loss < wanted:
                shrinking = max(1 / 5, 1 - (2 * min(agreement, 1) - 1) ** 3)
                self.now = _Iterate(
                    self.now.net.moved_to(theta * units),
                    loss,
                    self.now.steps + 1,
                    max(damping * shrinking, _LEAST_DAMPING * self.scale),
                    self.solver.iterating_pays,
                )
                return True
            damping, growth = damping * growth, 2 * growth
        self.converged = bool(flat)
        return False

    @staticmethod
    def _takes_secants(problem: Problem) -> bool:
        return problem.rows is not None and not isinstance(problem.net.activation, Unit)

    def _attempt(self, system: System, damping: float) -> tuple[Floats, float, float]:
        """Where it gets to, the loss there, and its gain over what the matrix foretold.

        While a factorisation is at hand, further steps cost little. They bend the natural step
        along a curved valley.
        """
        problem, x = system.problem, system.solve(damping)
        factor = system.factor(damping) if problem.rows else None
        if factor is not None and system.dense == "parameters" and self._takes_secants(problem):
            return self._secant_steps(problem, factor)
        trial, loss = self._tried(problem.net, problem.unpacked(x))
        for _ in range(_MOST_CHORDS if factor is not None and math.isfinite(loss) else 0):
            chord = system.solve(damping, problem.residuals_of(trial))
            further = self._tried(trial, problem.unpacked(chord))
            if not further[1] < loss:
                break
            trial, loss = further
        foretold = problem.net.alpha**2 / 2 * (x * (problem.velocity + damping * x)).sum()
        return trial.theta, loss, float((self.now.loss - loss) / foretold)

    def _secant_steps(self, problem: Problem, factor: Floats) -> tuple[Floats, float, float]:
        net, rows = problem.net, problem.objective.velocity_source(problem.net)
        assert isinstance(rows, _core.Data)
        columns = np.flatnonzero(problem.moving).tolist()
        try:
            theta, agreement = net.with_native_activation(
                lambda sigma: _core.quasi_newton(
                    net.native, sigma, rows, factor.T, columns, _MOST_SECANTS, self.enough
                )
            )
        except (FitError, OverflowError):
            return net.theta, math.inf, 0.0
        return theta, self._loss(net.moved_to(theta)), agreement


def _with_plain_inputs(net: Network, data: Data) -> tuple[Floats | float, Data]:
    """A unit for each input, and the data in those. An input of a size near 1 is left alone."""
    if not (isinstance(data, Dataset) and net.activation.ridge and "w" in net.trainable):
        return 1.0, data
    largest = np.maximum(data.X.max(axis=0), -data.X.min(axis=0)).astype(float)
    sizes = np.sqrt(np.einsum("nk,nk->k", data.X, data.X, dtype=float) / len(data))
    sizes = np.maximum(sizes, largest / 6)  # or an input that is rarely lit would be huge
    is_odd = (sizes > 0) & np.isfinite(sizes) & ((sizes < 1 / 2) | (sizes > 2))
    if not is_odd.any():
        return 1.0, data
    units = np.where(is_odd, sizes, 1.0)
    return units, changed(data, X=data.X / units)


def _variance(data: Data, scale: float) -> float:
    """Of the targets, but no less than their rounding leaves room for."""
    if data.loss != "square":
        return 1.0
    return max(float(data.probe_sample.y.var(axis=0, dtype=float).mean()), 1e-16 * scale**2)
