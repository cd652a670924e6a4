"""A network's Gibbs law, p(θ) ∝ exp(−(Ψ(θ; ρ)/α + λ‖θ‖²/2)/τ), over its trainable numbers."""

import math

import numpy as np

from .._checks import Floats
from ..activations import PiecewiseLinear, Radial
from ..network import Network
from ..objectives import Objective
from ..quantities import probe

_BOUNDED = ("tanh", "erf", "sigmoid", "sin")
_DIRECTIONS, _DRAWS, _FREEDOM = 512, 2**15, 8.0


class Boltzmann:
    """`decay` has λ for each column. Frozen columns are as in the network's first particle."""

    def __init__(
        self, net: Network, objective: Objective, temperature: float, decay: Floats
    ) -> None:
        self.net, self.objective, self.temperature, self.decay = net, objective, temperature, decay
        self.moving = net._by_column(net._rates()) > 0

    def potential(self, points: Floats) -> tuple[Floats, Floats]:
        """Ψ/α + λ‖θ‖²/2 and its gradient."""
        theta = np.tile(self.net.theta[0], (len(points), 1))
        theta[:, self.moving] = points
        psi, velocities = probe(self.net, self.objective, theta)
        decay = self.decay[self.moving]
        return psi / self.net.alpha + (decay * points**2).sum(
            axis=1
        ) / 2, decay * points - velocities[:, self.moving]

    def check(self) -> None:
        """The potential must rise in every direction. This looks for one in which it does not."""
        sigma, decays = self.net.activation, self.decay[self.moving]
        if isinstance(sigma, (PiecewiseLinear, Radial)) or (
            isinstance(sigma, str) and sigma in _BOUNDED
        ):
            rises = bool(decays.all())
        else:
            size = max(
                np.abs(self.net.theta).max(), math.sqrt(self.temperature / (decays.min() or 1))
            )
            rises = (
                self._lowest_on_sphere(300 * size)
                > self.potential(np.zeros((1, len(decays))))[0][0] + 50 * self.temperature
            )
        if not rises:
            raise ValueError(
                "the Gibbs law cannot be normalised: far out, Ψ/α + λ‖θ‖²/2 does not rise in every "
                "direction. Raise weight_decay, or use a bounded activation with some"
            )

    def log_partition(self, rng: np.random.Generator) -> tuple[float, float]:
        """log Z and its standard error, by importance sampling from a Student law like the particles'."""
        from scipy.special import logsumexp
        from scipy.stats import multivariate_t

        points = self.net.theta[:, self.moving]
        weights = np.full(len(points), 1 / len(points))
        for _ in range(3):  # each round refits the proposal to the weighted draws
            mean = weights @ points
            spread = (weights * (points - mean).T) @ (points - mean)
            spread += (
                np.eye(len(mean))
                * (np.trace(spread) / len(mean) or self.temperature)
                * (weights**2).sum()
                * len(mean)
            )
            proposal = multivariate_t(mean, spread, df=_FREEDOM + len(mean), seed=rng)
            points = proposal.rvs(_DRAWS).reshape(_DRAWS, -1)
            logs = -self.potential(points)[0] / self.temperature - proposal.logpdf(points)
            weights = np.exp(logs - logsumexp(logs))
        return float(logsumexp(logs)) - math.log(_DRAWS), math.sqrt(
            max((weights**2).sum() - 1 / _DRAWS, 0)
        )

    def _lowest_on_sphere(self, radius: float) -> float:
        points, lowest = (
            np.random.default_rng(0).normal(size=(_DIRECTIONS, self.moving.sum())),
            math.inf,
        )
        for turn in np.geomspace(0.5, 0.01, 40):
            points /= np.linalg.norm(points, axis=1, keepdims=True)
            values, slopes = self.potential(radius * points)
            if not np.isfinite(values).all():
                return -math.inf
            slopes -= points * (slopes * points).sum(axis=1, keepdims=True)
            points -= turn * slopes / (np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300)
            lowest = min(lowest, float(values.min()))
        return lowest
