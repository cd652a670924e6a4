"""The kernel limit's equilibrium under a ridge, for a smooth convex loss: u(f₀ + Hβ) = ridge·nβ.

That is the minimiser of L + (ridge/2) βᵀHβ, which is convex, so Newton's method finds it.
"""

import math
from collections.abc import Generator

import numpy as np

from .._base.arrays import rms
from .._base.checks import Floats
from .._base.differences import derivative
from .linear_flow import Path
from .predictor import KernelPredictor

MOST_UNKNOWNS = 3000  # samples times outputs, up to which a dense Newton system is solved
_MOST_STEPS = 300
# A step needs no line search if it moves the predictions by under this share of the loss's length.
_SAFE_MOVE = 0.1


class NewtonSolver:
    """Finds the equilibrium of the flow from `start` by Newton's method, with a line search.

    Attributes:
        steps: The number of Newton steps so far.
        error: The root mean square change in the predictions that the last full step called for,
            relative to their scale.
    """

    route = "Newton"

    def __init__(self, start: KernelPredictor) -> None:
        self.start, self.steps, self.error = start, 0, math.inf

    def solve(self) -> Generator[float, None, Path]:
        """Iterate, yielding a guess at the share done. The path is good only at 0 and t = inf."""
        start, (samples, outputs) = self.start, self.start.coefficients.shape
        H = kernel_with_outputs(start)
        beta, change = np.zeros((samples, outputs)), np.zeros((samples, outputs))
        while self.error > start.tol / 100 and self.steps < _MOST_STEPS:
            self.steps += 1
            excess = start.residuals(change)[0] - start.ridge * samples * beta
            jacobian = (loss_curvatures(start, change) @ H).reshape(beta.size, -1)
            jacobian[np.diag_indices(beta.size)] += start.ridge * samples
            step = np.linalg.solve(jacobian, excess.ravel()).reshape(beta.shape)
            move = H @ step.ravel()
            self.error, length = rms(move) / (start.data.target_scale or 1.0), 1.0
            before = self._objective(beta, change)
            while (
                rms(move) * length > _SAFE_MOVE * start.data.loss_length
                and self._objective(beta + length * step, change + length * move) > before
            ):
                length /= 2
            beta, change = beta + length * step, change + length * move
            yield 1 - 0.9**self.steps
        return lambda t: (beta, change) if t else (0 * beta, 0 * change)

    def _objective(self, beta: Floats, change: Floats) -> float:
        penalty = self.start.ridge / 2 * float((beta * change).sum())
        return self.start.residuals(change)[1]["loss"] + penalty


def has_dense_jacobian(start: KernelPredictor) -> bool:
    """Whether each sample has a curvature of its own, and their system is small enough to solve."""
    data = start.data
    return start.coefficients.size <= MOST_UNKNOWNS and not (
        data.loss.kinked or data.couples_samples
    )


def kernel_with_outputs(start: KernelPredictor) -> Floats:
    """H on the training data, with an entry for every pair of outputs: (n, c, n·c)."""
    samples, outputs = start.coefficients.shape
    H = start._kernel.matrix(start._X, start._X)
    identity = np.eye(outputs // start._kernel.coupled_outputs)
    return np.kron(H, identity).reshape(samples, outputs, -1)


def loss_curvatures(start: KernelPredictor, change: Floats) -> Floats:
    """The Hessian ∂²ℓ/∂f² for each sample, (n, c, c), at f = f₀ + change, by differences."""

    def column(axis: Floats) -> Floats:
        return derivative(lambda h: start.residuals(change - h * axis)[0], start.data.loss_length)

    return np.stack([column(axis) for axis in np.eye(change.shape[1])], axis=2)
