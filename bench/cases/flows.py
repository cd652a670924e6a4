"""Gradient flows of the square loss that are hard to integrate: stiff ones, and ReLU's."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .training import Array


@dataclass(frozen=True)
class FlowToAnError:
    """A flow whose final predictions every side must find to within `error`.

    Each side tries a ladder of settings, cheapest first, and is timed at the first that will do.
    """

    width: int
    samples: int
    dim: int
    t: float = 10.0
    error: float = 1e-6
    target: float = 2.0
    weight_decay: float = 0.0
    activation: ClassVar[str]
    steps = 1
    flops = 0.0

    def arrays(self, dtype: str) -> tuple[Array, Array, Array, Array]:
        """a (N,), w (N, d), X (n, d) and y (n,). They are in float64, whatever is asked for."""
        rng = np.random.default_rng(0)
        X = rng.normal(size=(self.samples, self.dim))
        y = self.labels(X, rng)
        w = rng.normal(size=(self.width, self.dim)) / np.sqrt(self.dim)
        return rng.normal(size=self.width), w, X, y

    def labels(self, X: Array, rng: np.random.Generator) -> Array:
        raise NotImplementedError

    def distance(self, found: Array, answer: Array) -> float:
        """The error in the units of `tol`: its root mean square over that of the targets."""
        return float(np.linalg.norm(found - answer) / np.linalg.norm(self.arrays("float64")[3]))

    def __str__(self) -> str:
        shape = f"N={self.width} n={self.samples} d={self.dim}"
        return f"flow to t={self.t:g} within {self.error:g}, {self.activation}, {shape}"


@dataclass(frozen=True)
class StiffFlow(FlowToAnError):
    """tanh students, with N(d + 1) parameters, learn a tanh teacher whose labels may be noisy."""

    t: float = 1e9
    error: float = 1e-5
    teachers: int = 3
    noise: float = 0.0
    activation = "tanh"
    peers = ("lsoda", "bdf")

    def labels(self, X: Array, rng: np.random.Generator) -> Array:
        w = rng.normal(size=(self.teachers, self.dim)) / np.sqrt(self.dim)
        a = rng.normal(size=self.teachers) / np.sqrt(self.teachers)
        return np.tanh(X @ w.T) @ a + self.noise * rng.normal(size=len(X))

    def __str__(self) -> str:
        return f"stiff {super().__str__()}"


@dataclass(frozen=True)
class KinkedFlow(FlowToAnError):
    """ReLU units fit a smooth function that they cannot represent, so many slide along kinks."""

    activation = "relu"
    peers = ("euler",)

    def arrays(self, dtype: str) -> tuple[Array, Array, Array, Array]:
        """The start is balanced, |a| = ‖w‖, and the flow keeps it so.

        Neither a nor w then reaches 0, where the limit of Euler's method need not be unique.
        """
        a, w, X, y = super().arrays(dtype)
        return np.sign(a) * np.linalg.norm(w, axis=1), w, X, y

    def labels(self, X: Array, rng: np.random.Generator) -> Array:
        return np.sin(2 * X[:, 0]) + X[:, -1] ** 2 / 2
