"""The work that is timed. Every side gets the same arrays, and returns predictions to compare."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Descent:
    """SGD on the square loss, in cyclic order; with no batch, on all the data."""

    width: int
    samples: int
    dim: int
    activation: str = "relu"
    batch: int | None = None
    outputs: int = 1
    target: float = 2.0  # the ratio aimed for

    @property
    def flops(self) -> float:
        """In the two matrix products of one step."""
        return 4.0 * self.width * self.dim * (self.batch or self.samples)

    @property
    def steps(self) -> int:
        """Enough for a tenth of a second or so."""
        work = self.flops * (1 + (4 + self.outputs) / self.dim)
        work *= 1 if self.activation in ("relu", "tanh") else 10  # the peers are slow on these
        return max(int(2e10 / (work + 2e4)), 20)

    @property
    def step(self) -> float:
        return min(0.01 / self.dim, 50 / self.steps)

    @property
    def peers(self) -> list[str]:
        if self.batch == 1:
            return ["numba", "jax"] if self.outputs == 1 else ["jax"]
        return ["numpy", "jax"]

    def arrays(self, dtype: str) -> tuple[Array, Array, Array, Array]:
        """a (N, c), w (N, d), X (n, d) and y (n, c)."""
        rng = np.random.default_rng(0)
        a = rng.normal(size=(self.width, self.outputs))
        w = rng.normal(size=(self.width, self.dim)) / np.sqrt(self.dim)
        X = rng.normal(size=(self.samples, self.dim))
        y = np.sin(X[:, :1] + np.arange(self.outputs))
        return a.astype(dtype), w.astype(dtype), X.astype(dtype), y.astype(dtype)

    def __str__(self) -> str:
        batch = "full batch" if self.batch is None else f"batch {self.batch}"
        samples = f" n={self.samples}" if self.batch is None else ""
        outputs = f" c={self.outputs}" if self.outputs > 1 else ""
        return f"{batch}, {self.activation}, N={self.width}{samples} d={self.dim}{outputs}"


@dataclass(frozen=True)
class Flow:
    """The penguins' gradient flow with tanh, to a stated error in the final predictions."""

    width: int = 1024
    t: float = 3000.0
    error: float = 1e-3
    target: float = 20.0
    steps = 1
    flops = 0.0
    peers = ("scipy", "diffrax")

    def arrays(self, dtype: str) -> tuple[Array, Array, Array]:
        """theta (N, 6) with columns a, w, b; X (240, 2); and the classes."""
        import rhoflow as rf

        train, _ = rf.datasets.penguins().split(test=0.3, seed=0, scale=True)
        net = rf.Network.random(self.width, 2, outputs=3, bias=True, centered=True, seed=0)
        return net.theta.astype(dtype), train.X.astype(dtype), train.y

    def __str__(self) -> str:
        return f"flow to t={self.t:g}, tanh, penguins, N={self.width}"


@dataclass(frozen=True)
class Pairs:
    """The exact velocity of ReLU students against a ReLU teacher on Gaussian inputs."""

    width: int = 4096
    dim: int = 32
    target: float = 10.0
    steps = 1
    peers = ("numpy pairs", "jax pairs")

    @property
    def flops(self) -> float:
        return 4.0 * self.width**2 * self.dim

    def arrays(self, dtype: str) -> tuple[Array, Array, Array, Array]:
        """a and w of the students, and of the teacher."""
        rng = np.random.default_rng(0)
        a, w = rng.normal(size=self.width + 8), rng.normal(size=(self.width + 8, self.dim))
        a, w = a.astype(dtype), (w / np.sqrt(self.dim)).astype(dtype)
        return a[8:], w[8:], a[:8], w[:8]

    def __str__(self) -> str:
        return f"population velocity, relu, N={self.width} d={self.dim}"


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


@dataclass(frozen=True)
class Langevin:
    """Euler–Maruyama in the double well at temperature 1/2, perhaps with a Gaussian repulsion."""

    particles: int
    dim: int = 1
    pairs: bool = False
    target: float = 2.0
    step = 0.01
    flops = 0.0
    peers = ("jax langevin", "numba langevin")

    @property
    def rounds(self) -> int:
        return int(2e8 / (self.particles * self.dim * (self.particles if self.pairs else 1) + 64))

    @property
    def steps(self) -> int:
        """Times are for one particle's step."""
        return self.rounds * self.particles

    def arrays(self, dtype: str) -> tuple[Array]:
        return (np.random.default_rng(0).normal(size=(self.particles, self.dim)).astype(dtype),)

    def __str__(self) -> str:
        return (
            f"Langevin, double well{', Gaussian pairs' * self.pairs}, n={self.particles} "
            f"d={self.dim}"
        )


@dataclass(frozen=True)
class FokkerPlanck:
    """Ornstein–Uhlenbeck on [−6, 6]ᵈ to t = 1, from N(1, 1/4) on each axis, to an error in L¹."""

    cells: int
    dim: int
    error: float
    target: float = 2.0
    steps = 1
    flops = 0.0
    peers = ("py-pde", "scipy grid")

    def density(self, t: float) -> Array:
        x = (np.arange(self.cells) + 0.5) * 12 / self.cells - 6
        line = np.exp(-np.square(x - np.exp(-t)) / (2 - 1.5 * np.exp(-2 * t)))
        return math.prod(np.meshgrid(*[line / line.sum() * self.cells / 12] * self.dim))

    def error_of(self, density: Array) -> Array:
        return np.abs(density - self.density(1)).mean() * 12**self.dim

    def __str__(self) -> str:
        return f"Fokker–Planck, OU, {'×'.join([str(self.cells)] * self.dim)}"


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


Case = (
    Sources
    | Fit
    | Adaptive
    | Langevin
    | FokkerPlanck
    | Descent
    | Flow
    | Pairs
    | Kernel
    | Curvature
    | KernelFlow
)

TARGETS: list[Case] = [
    Descent(4096, 4096, 16, target=4),
    Descent(4096, 4096, 16, "tanh", target=4),
    Descent(4096, 4096, 64, target=2.2),
    Descent(4096, 4096, 64, "tanh", target=2.2),
    Descent(2048, 5000, 784, target=1),
    Descent(800, 4096, 40, batch=1, target=2.5),
    Descent(800, 4096, 320, batch=1, target=4),
    Descent(64, 4096, 8, batch=1, target=2),
    Flow(),
    Pairs(),
    Kernel(8192, 32, target=8),
    Kernel(8192, 784, target=3),
    Kernel(2048, 32, 4096, target=1.4),
    *(
        Curvature(4096, 4096, 16, activation, matrix, target=4)
        for matrix in ("hessian", "fisher")
        for activation in ("relu", "tanh")
    ),
    Langevin(200_000, target=6),
    FokkerPlanck(256, 2, 2.3e-4, target=50),
    Sources(32, 100_000, target=10),
    Sources(32, 100_000, ("fastica",)),
    Fit(16, 2000, 20, 4, target=5),
    Fit(16, 2000, 20, 8, 3, target=5),
    Adaptive(25, 19, target=3),
]

ODD_SHAPES: list[Case] = [
    Descent(1001, 777, 1, "tanh"),
    Descent(333, 3001, 3, outputs=10),
    Descent(1000, 4096, 20, "tanh", batch=32),
    Descent(512, 4096, 784, batch=32, outputs=10),
    Descent(300, 4096, 10, batch=4),
    Descent(1_000_000, 20, 8),
    Descent(20, 1_000_000, 8),
    Descent(2000, 2000, 8, "gelu"),
    Descent(2000, 2000, 8, "softplus"),
    Descent(2000, 2000, 8, "sin"),
    Descent(100_000, 4096, 2, batch=1),
    Descent(257, 4096, 3, "tanh", batch=1),
    Descent(9, 4096, 500, batch=1),
    Pairs(1501, 3, target=2),
    Pairs(777, 300, target=2),
    Kernel(3001, 1),
    Kernel(1001, 3),
    Kernel(20, 8, 1_000_000),
    Kernel(5001, 8, 20, "tanh"),
    Kernel(301, 100, 999, "tanh", outputs=10),
    Curvature(333, 3001, 3, outputs=10),
    Curvature(200_000, 20, 8),
    Curvature(20, 200_000, 8),
    Curvature(513, 2001, 300, "relu"),
    Langevin(1),
    Langevin(1001, 3),
    Langevin(50, 1000),
    Langevin(1501, 2, pairs=True),
    FokkerPlanck(1001, 1, 2e-5),
    FokkerPlanck(61, 3, 1e-2),
    Sources(3, 500_000),
    Sources(101, 20_001),
    Fit(7, 301, 3, 2),
    Fit(201, 500, 9, 5),
    Adaptive(7, 4),
    Adaptive(50, 29),
    KernelFlow(300, 5, 100),
    KernelFlow(3001, 20, 1000),
    KernelFlow(3001, 20, np.inf, 1e-6),
]
