"""Natural gradient and ICA."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .training import Array, Descent


@dataclass(frozen=True)
class Sources:
    """ICA of mixed Laplace sources, to the optimum of the likelihood with φ = tanh."""

    channels: int
    samples: int
    peers: tuple[str, ...] = ("picard",)
    target: float = 2.0
    steps = 1
    flops = 0.0

    @cached_property
    def data(self) -> Array:
        rng = np.random.default_rng(0)
        return rng.laplace(size=(self.samples, self.channels)) @ rng.normal(
            size=(self.channels,) * 2
        )

    @property
    def error(self) -> float:
        """FastICA has an optimum of its own, nearby."""
        return 1e-6 if self.peers == ("picard",) else 1.0

    def error_of(self, unmixing: Array) -> Array:
        """The largest entry of the relative gradient."""
        y = (self.data - self.data.mean(axis=0)) @ unmixing.T
        return np.abs(np.tanh(y).T @ y / len(y) - np.eye(self.channels)).max()

    def __str__(self) -> str:
        return f"ICA, {self.channels} sources, n={self.samples}"


@dataclass(frozen=True)
class Fit:
    """A tanh student of a narrower tanh teacher, from a random start to a training loss of 10⁻⁶."""

    width: int
    samples: int
    dim: int
    teachers: int
    gain: float = 1.0  # on the teachers' weights
    target: float = 2.0
    error = 1e-6
    steps = 1
    flops = 0.0
    peers = ("adam", "l-bfgs", "levenberg-marquardt")

    def arrays(self, dtype: str) -> tuple[Array, Array, Array]:
        """theta (N, 1 + d), X and y."""
        a, w, X, _ = Descent(self.width + self.teachers, self.samples, self.dim).arrays(dtype)
        return (
            np.hstack([a, w])[: self.width],
            X,
            np.tanh(self.gain * X @ w[self.width :].T).mean(axis=1),
        )

    def error_of(self, theta: Array) -> Array:
        _, X, y = self.arrays("float64")
        return np.square(np.tanh(X @ theta[:, 1:].T) @ theta[:, 0] / self.width - y).mean() / 2

    def __str__(self) -> str:
        return (
            f"natural gradient to L=10⁻⁶, {self.teachers} teachers of gain {self.gain:g}, "
            f"N={self.width} "
            f"n={self.samples} d={self.dim}"
        )


@dataclass(frozen=True)
class Adaptive:
    """Online steps with a running inverse of the Fisher matrix, on one row over and over."""

    width: int
    dim: int
    target: float = 2.0
    steps = 4000
    flops = 0.0
    step, forgetting, damping = 1e-4, 1e-3, 1e-2
    peers = ("numpy adaptive",)

    def arrays(self, dtype: str) -> tuple[Array, Array, Array, Array]:
        return Descent(self.width, 1, self.dim).arrays(dtype)

    def __str__(self) -> str:
        return f"adaptive natural gradient, P={self.width * (self.dim + 1)}"
