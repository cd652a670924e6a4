"""Kernels and curvature."""

from dataclasses import dataclass

import numpy as np

from .training import Array, Descent


@dataclass(frozen=True)
class Kernel:
    """The tangent kernel of the inputs with themselves; with no width, at infinite width."""

    samples: int
    dim: int
    width: int | None = None
    activation: str = "relu"
    outputs: int = 1
    target: float = 2.0
    steps = 1
    peers = ("numpy kernel", "jax kernel")

    @property
    def flops(self) -> float:
        """In the symmetric products."""
        return float(self.samples**2 * (self.dim + (self.width or 0) * (1 + self.outputs**2)))

    def arrays(self, dtype: str) -> tuple[Array, Array, Array]:
        """a (N, c), w (N, d) and X (n, d)."""
        return Descent(self.width or 1, self.samples, self.dim, outputs=self.outputs).arrays(dtype)[
            :3
        ]

    def __str__(self) -> str:
        outputs = f" c={self.outputs}" if self.outputs > 1 else ""
        return (
            f"NTK, {self.activation}, N={self.width or '∞'} n={self.samples} d={self.dim}{outputs}"
        )


@dataclass(frozen=True)
class Curvature:
    """Products of the square loss's Hessian, or Fisher matrix, with one direction."""

    width: int
    samples: int
    dim: int
    activation: str = "tanh"
    matrix: str = "hessian"
    outputs: int = 1
    target: float = 2.0
    steps = 10
    peers = ("numpy curvature", "jax curvature")

    @property
    def flops(self) -> float:
        return 6.0 * self.width * self.samples * self.dim

    def arrays(self, dtype: str) -> tuple[Array, Array, Array, Array, Array]:
        """a, w, X, y, and the direction (N, c + d)."""
        problem = Descent(self.width, self.samples, self.dim, outputs=self.outputs).arrays(dtype)
        direction = np.random.default_rng(1).normal(size=(self.width, self.outputs + self.dim))
        return *problem, direction.astype(dtype)

    def __str__(self) -> str:
        outputs = f" c={self.outputs}" if self.outputs > 1 else ""
        shape = f"N={self.width} n={self.samples} d={self.dim}{outputs}"
        return f"{self.matrix.title()} product, {self.activation}, {shape}"


@dataclass(frozen=True)
class KernelFlow:
    """Test predictions of the infinite ReLU network's kernel limit, at the end time."""

    samples: int
    dim: int
    t: float
    ridge: float = 0.0
    target: float = 2.0
    steps = 1
    flops = 0.0
    peers = ("numpy kernel flow",)

    def arrays(self, dtype: str) -> tuple[Array, Array, Array]:
        """X, y, and 500 test inputs."""
        X, y = Descent(1, self.samples + 500, self.dim).arrays(dtype)[2:]
        return X[500:], y[500:, 0], X[:500]

    def __str__(self) -> str:
        return f"kernel flow to t={self.t:g}, ridge={self.ridge:g}, n={self.samples} d={self.dim}"
