"""Schedules ξ(t) with their exact integrals. The flow at t is the plain flow at ∫₀ᵗ ξ."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class SquareWave:
    """ξ is `height` for the share `duty` of each period, and 0 for the rest."""

    period: float
    duty: float
    height: float

    def __call__(self, t):
        return self.height * (t % self.period < self.duty * self.period)

    def integral(self, t):
        periods, rest = np.divmod(t, self.period)
        pulse = self.duty * self.period
        return self.height * (periods * pulse + np.minimum(rest, pulse))


@dataclass(frozen=True)
class Staircase:
    """ξ is levels[k] after k of the jumps."""

    jumps: tuple
    levels: tuple

    def __call__(self, t):
        return np.array(self.levels)[np.searchsorted(self.jumps, t)]

    def integral(self, t):
        edges = np.minimum(np.array([0, *self.jumps, np.inf]), np.asarray(t)[..., None])
        return np.diff(edges) @ self.levels


@dataclass(frozen=True)
class PowerLaw:
    """ξ = (1 + t)^(−power), for a power below 1."""

    power: float

    def __call__(self, t):
        return (1 + t) ** -self.power

    def integral(self, t):
        return np.expm1((1 - self.power) * np.log1p(t)) / (1 - self.power)
