"""Where the kernel limit comes to rest under a ridge, for any loss: u(f₀ + Hβ) = ridge·nβ.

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

LARGEST = 3000  # rows times outputs
_MOST_STEPS = 300


class Rest:
    route = "Newton"

    def __init__(self, start: KernelPredictor) -> None:
        self.start, self.steps, self.error = start, 0, math.inf

    def solve(self) -> Generator[float, None, Path]:
        start, (rows, outputs) = self.start, self.start.coefficients.shape
        H = whole_kernel(start)
        beta, moved = np.zeros((rows, outputs)), np.zeros((rows, outputs))
        while self.error > start.tol / 100 and self.steps < _MOST_STEPS:
            self.steps += 1
            excess = start.residuals(moved)[0] - start.ridge * rows * beta
            jacobian = (loss_curvatures(start, moved) @ H).reshape(beta.size, -1)
            jacobian[np.diag_indices(beta.size)] += start.ridge * rows
            step = np.linalg.solve(jacobian, excess.ravel()).reshape(beta.shape)
            move = H @ step.ravel()
            self.error, length = rms(move), 1.0
            before = self._objective(beta, moved)
            while (
                self.error * length > 0.1
                and self._objective(beta + length * step, moved + length * move) > before
            ):
                length /= 2
            beta, moved = beta + length * step, moved + length * move
            yield 1 - 0.9**self.steps
        return lambda t: (beta, moved) if t else (0 * beta, 0 * moved)

    def _objective(self, beta: Floats, moved: Floats) -> float:
        penalty = self.start.ridge / 2 * float((beta * moved).sum())
        return self.start.residuals(moved)[1]["loss"] + penalty


def whole_kernel(start: KernelPredictor) -> Floats:
    """H on the training data, with an entry for every pair of outputs: (n, c, n·c)."""
    rows, outputs = start.coefficients.shape
    H = start._kernel.matrix(start._X, start._X)
    return np.kron(H, np.eye(outputs // start._kernel.coupled)).reshape(rows, outputs, -1)


def loss_curvatures(start: KernelPredictor, moved: Floats) -> Floats:
    """∂²ℓ/∂f² for each row, (n, c, c), where f = f₀ + moved."""

    def column(axis: Floats) -> Floats:
        return derivative(lambda h: start.residuals(moved - h * axis)[0], 1.0)

    return np.stack([column(axis) for axis in np.eye(moved.shape[1])], axis=2)
