"""Particles and grids."""

import math
from dataclasses import dataclass

import numpy as np

from .training import Array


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
