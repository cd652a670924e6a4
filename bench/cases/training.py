"""Steps and flows of a network."""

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

    def __post_init__(self) -> None:
        """Only rhoflow also finds the loss on all the data, twice; in ten epochs that is slight."""
        if self.batch:
            rows = min(self.samples, self.steps // 10 * self.batch)
            object.__setattr__(self, "samples", rows)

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
class Recipe(Descent):
    """Full-batch descent with one output, by "SAM", by "Muon" or with "dropout".

    Each side returns how far some of the weights have moved.
    """

    method: str = "SAM"
    target: float = 3.0
    radius = 0.05
    beta = 0.95
    dropout = 0.1

    @property
    def steps(self) -> int:
        return 20 if self.flops > 1e8 else 2000

    @property
    def step(self) -> float:
        """Short enough that Muon does not begin to oscillate, which would magnify rounding."""
        return 0.02 / self.steps

    @property
    def peers(self) -> list[str]:
        return ["jax recipe", "torch recipe"]

    def moved(self, a: Any, w: Any) -> Array:
        """The change in the first particles, from their last a (N, 1) and w (N, d)."""
        first_a, first_w = self.starts
        return np.c_[np.asarray(a[:8]) - first_a, np.asarray(w[:8]) - first_w]

    @cached_property
    def starts(self) -> tuple[Array, Array]:
        a, w, _, _ = self.arrays("float64")
        return a[:8], w[:8]

    def __str__(self) -> str:
        return f"{self.method}, {self.activation}, N={self.width} n={self.samples} d={self.dim}"


@dataclass(frozen=True)
class Grokking:
    """Addition modulo a prime, from half of all one-hot pairs, by z² units and full-batch AdamW.

    The loss is the square loss on one-hot targets. Each side returns its last theta.
    """

    prime: int = 97
    width: int = 500
    target: float = 2.0
    steps = 40
    step = 0.01
    decay = 0.1
    peers = ("torch grokking",)

    @property
    def samples(self) -> int:
        return self.prime**2 // 2

    @property
    def flops(self) -> float:
        """In the outer layer's three matrix products of one step."""
        return 6.0 * self.width * self.prime * self.samples

    def arrays(self, dtype: str) -> tuple[Array, Array, Array, Array]:
        """a (N, p), w (N, 2p), X (n, 2p) and y (n, p)."""
        rng, one_hot = np.random.default_rng(0), np.eye(self.prime, dtype=dtype)
        left, right = np.divmod(rng.permutation(self.prime**2)[: self.samples], self.prime)
        a = rng.normal(size=(self.width, self.prime))
        w = rng.normal(size=(self.width, 2 * self.prime))
        X, y = np.hstack([one_hot[left], one_hot[right]]), one_hot[(left + right) % self.prime]
        return a.astype(dtype), w.astype(dtype), X, y

    def __str__(self) -> str:
        return f"grokking, AdamW, z², one-hot pairs mod {self.prime}, N={self.width}"


@dataclass(frozen=True)
class Flow:
    """The penguins' gradient flow with tanh, to a stated error in the final predictions."""

    width: int = 1024
    t: float = 3000.0
    error: float = 1e-3
    target: float = 3.0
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
