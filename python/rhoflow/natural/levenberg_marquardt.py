"""Natural gradient with no end time: the Levenberg–Marquardt method, with Nielsen's damping."""

import math
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.arrays import rms
from .._base.blow_up import has_blown_up
from .._base.checks import Floats
from .._base.immutable import changed
from ..data.dataset import Dataset
from ..models.activations import FitError
from ..models.network import Network
from ..objectives import Data, objective_of
from ..objectives.on_dataset import NativeObjective
from ..runs.stepper import Finished, Stepper
from .problem import Problem, kernel_scale
from .solvers import Solver, System
from .steppers import METHOD

# An iteration reuses its factorisation for further steps. Chord steps solve the same system for the
# new residuals. Secant steps are those of L-BFGS, with the factorised matrix as its first Hessian.
_MOST_CHORDS, _MOST_SECANTS = 8, 20
_LEAST_DAMPING, _MOST_DAMPING = 1e-12, 1e12  # in units of the kernel's scale
_LEAST_MATRIX_SAMPLES = 256  # for the first iteration's matrix; each later one takes twice as many


class _Iterate(NamedTuple):
    """The state after an iteration. Its fields are stored names."""

    net: Network  # in float64
    loss: float
    steps: int
    damping: float  # for the first try of the next iteration
    iterating_pays: bool  # the solver's choice of route, which it carries from step to step


class LevenbergMarquardt(Stepper[Network]):
    """Takes natural steps, each with a damping that is raised until the step lowers the loss.

    Time counts iterations. It works with a in units of its own size, or of the size that the
    targets call for, and with each input near 1. One damping then suits every part, whatever the
    data's units.

    Args:
        net: The start.
        data: A data set, or a population with exact formulas.
        solver: Solves for each natural step.
        damping: The first damping. With None or 0, it is a hundredth of the kernel's scale.
        tol: The loss at which to stop, over the targets' variance. Where the gradient has vanished,
            it is also the least relative fall in the loss that counts as progress.
        max_steps: The most iterations to take.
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
        self.input_units, self.data = _with_scaled_inputs(net, data)
        self.objective = objective_of(exact, self.data)
        self.tol, self.max_steps, self.converged = tol, max_steps, False
        scaled = self._in_working_units(exact)[0]
        self.scale = kernel_scale(scaled, self.data)
        self.target_loss = tol * _target_variance(data, self.objective.scale)
        first_damping = damping or self.scale / 100
        self.current = _Iterate(exact, self._loss(scaled), 0, first_damping, solver.iterating_pays)

    def snap(self, t: float) -> float:
        return float(round(t))

    def advance(self, t: float, seconds: float) -> bool:
        if self.current.steps < t and not self._step():
            raise Finished(self.current.steps, self.at(self.current.steps))
        return self.current.steps >= t

    def at(self, t: float) -> Network:
        return self.start.moved_to(self.current.net.theta.astype(self.start.dtype))

    def state(self) -> dict[str, Any]:
        return self.current._asdict()

    def restore(self, state: dict[str, Any]) -> None:
        # A saved network lacks any Python function that the start has.
        self.current = _Iterate(**state)._replace(net=self.current.net.moved_to(state["net"].theta))
        self.solver.iterating_pays = self.current.iterating_pays

    def progress(self) -> float:
        return self.current.steps / max(self.max_steps, 1)

    def stats(self) -> dict[str, Any]:
        # Rounding to float32 may undo the fit.
        rounded = 0.0
        if self.start.dtype != np.float64:
            rounded = self._loss(self._in_working_units(self.at(0).in_float64())[0])
        survives_rounding = rounded <= 2 * max(self.current.loss, self.target_loss)
        converged = (self.converged or self._fits()) and survives_rounding
        return {
            "steps": self.current.steps,
            "evaluations": self.current.steps,
            "damping": self.current.damping,
            "converged": converged,
            "route": self.solver.route,
            "products": self.solver.products,
        }

    def advice(self) -> str:
        return "The weights overflow; use float64."

    def _fits(self) -> bool:
        return self.current.loss <= self.target_loss

    def _loss(self, net: Network) -> float:
        """The loss of a network that is in working units, or inf if it cannot be evaluated."""
        try:
            return self.objective.score(net)["loss"]
        except (FitError, OverflowError):
            return math.inf

    def _in_working_units(self, net: Network) -> tuple[Network, Floats]:
        """The network that computes the same function in working units, and each column's unit."""
        unit = 1.0
        if "a" in net.trainable:
            size = max(rms(net.a), self.objective.scale / net.alpha)
            unit = 2.0 ** round(math.log2(size))
        units = net.layout.by_column((unit, 1.0, 1.0))
        units[net.layout.columns["w"]] /= self.input_units
        return changed(net, theta=net.theta / units, alpha=net.alpha * unit), units

    def _tried(self, net: Network, step: Floats) -> tuple[Network, float]:
        """The network after this step, and its loss."""
        moved = net.moved_to(net.theta + step)
        return moved, math.inf if has_blown_up(moved.theta) else self._loss(moved)

    def _step(self) -> bool:
        """Take one iteration, and return whether it found a lower loss."""
        net, units = self._in_working_units(self.current.net)
        problem = Problem(net, self.data)
        # Along the plain flow, the loss falls at the rate α²‖v‖². Where that is next to nothing, a
        # flat direction may still lead down, so every damping gets a try.
        is_flat = (
            net.alpha**2 * np.square(problem.velocity).sum()
            <= self.tol * self.current.loss * self.scale
        )
        damping, growth = _LEAST_DAMPING * self.scale if is_flat else self.current.damping, 2.0
        if self._takes_secants(problem) and not is_flat:
            # While the damping is large and the network changes fast, a rough matrix does as well.
            problem.thin(max(problem.size, _LEAST_MATRIX_SAMPLES) << min(self.current.steps, 30))
        system = self.solver.system(problem)
        wanted = self.current.loss * (1 - self.tol) if is_flat else self.current.loss
        while not self._fits() and damping < _MOST_DAMPING * self.scale:
            with np.errstate(all="ignore"):
                theta, loss, agreement = self._attempt(system, damping)
            if loss < wanted:
                # Nielsen's rule lowers the damping if the quadratic model predicted the fall well.
                shrinking = max(1 / 5, 1 - (2 * min(agreement, 1) - 1) ** 3)
                self.current = _Iterate(
                    self.current.net.moved_to(theta * units),
                    loss,
                    self.current.steps + 1,
                    max(damping * shrinking, _LEAST_DAMPING * self.scale),
                    self.solver.iterating_pays,
                )
                return True
            damping, growth = damping * growth, 2 * growth
        self.converged = bool(is_flat)
        return False

    @staticmethod
    def _takes_secants(problem: Problem) -> bool:
        """Whether the core can take L-BFGS steps, for which it must run the whole objective."""
        return isinstance(problem.objective, NativeObjective)

    def _attempt(self, system: System, damping: float) -> tuple[Floats, float, float]:
        """Try the natural step for this damping, and any further steps that help.

        While a factorisation is at hand, further steps cost little. They bend the natural step
        along a curved valley.

        Returns:
            The theta that is reached, the loss there, and the agreement, which is the fall in the
            loss over the fall that the quadratic model predicted.
        """
        problem, x = system.problem, system.solve(damping)
        factor = None if problem.dataset is None else system.factor(damping)
        if factor is not None and system.dense == "parameters" and self._takes_secants(problem):
            return self._secant_steps(problem, factor)
        trial, loss = self._tried(problem.net, problem.unpacked(x))
        if factor is not None and math.isfinite(loss):
            trial, loss = self._chord_steps(system, damping, trial, loss)
        predicted_drop = problem.net.alpha**2 / 2 * (x * (problem.velocity + damping * x)).sum()
        return trial.theta, loss, float((self.current.loss - loss) / predicted_drop)

    def _chord_steps(
        self, system: System, damping: float, net: Network, loss: float
    ) -> tuple[Network, float]:
        """Step on from `net` with the same Jacobian for as long as that lowers the loss."""
        problem = system.problem
        for _ in range(_MOST_CHORDS):
            chord = system.solve(damping, problem.residuals_of(net))
            trial, trial_loss = self._tried(net, problem.unpacked(chord))
            if not trial_loss < loss:
                break
            net, loss = trial, trial_loss
        return net, loss

    def _secant_steps(self, problem: Problem, factor: Floats) -> tuple[Floats, float, float]:
        """Take L-BFGS steps in the core, the first being the natural step; see `_attempt`."""
        net, source = problem.net, problem.objective.velocity_source(problem.net)
        assert isinstance(source, _core.Data)
        columns = np.flatnonzero(problem.trainable_columns).tolist()
        try:
            theta, agreement = net.with_native_activation(
                lambda sigma: _core.quasi_newton(
                    net.native, sigma, source, factor.T, columns, _MOST_SECANTS, self.target_loss
                )
            )
        except (FitError, OverflowError):
            return net.theta, math.inf, 0.0
        return theta, self._loss(net.moved_to(theta)), agreement


def _with_scaled_inputs(net: Network, data: Data) -> tuple[Floats | float, Data]:
    """A unit for each input, and the data in those units. Inputs of a size near 1 are unchanged."""
    if not (isinstance(data, Dataset) and net.activation.ridge and "w" in net.trainable):
        return 1.0, data
    largest = np.maximum(data.X.max(axis=0), -data.X.min(axis=0)).astype(float)
    sizes = np.sqrt(np.einsum("nk,nk->k", data.X, data.X, dtype=float) / len(data))
    sizes = np.maximum(sizes, largest / 6)  # or an input that is nearly always 0 would become huge
    needs_scaling = (sizes > 0) & np.isfinite(sizes) & ((sizes < 1 / 2) | (sizes > 2))
    if not needs_scaling.any():
        return 1.0, data
    units = np.where(needs_scaling, sizes, 1.0)
    return units, changed(data, X=data.X / units)


def _target_variance(data: Data, scale: float) -> float:
    """Twice the loss, for each output, of predicting the targets' mean; or 1 for a classification.

    Under the square loss that is the targets' variance. It is kept above their rounding.
    """
    if not data.loss.is_regression:
        return 1.0
    probe = data.probe_sample
    y, weights = probe.y.astype(float).reshape(len(probe), -1), probe.relative_weights
    means = np.tile(np.average(y, 0, weights), (len(y), 1))
    losses = (data.loss.evaluate(f, y, weights).loss for f in (means, y + 1e-8 * scale))
    return 2 * max(losses) / y.shape[1]
