"""A network's Gibbs law, p(θ) ∝ exp(−(Ψ(θ; ρ)/α + λ‖θ‖²/2)/τ), over its trainable numbers."""

import math

import numpy as np

from .._base.arrays import thinned
from .._base.checks import Floats
from ..analysis.quantities import probe
from ..models.network import Network
from ..objectives import Objective

_DIRECTIONS, _WELLS, _DRAWS, _FREEDOM = 512, 8, 2**15, 8.0


class Boltzmann:
    """`decay` has λ for each column. Frozen columns are as in the network's first particle.

    The searches work with each column in a unit of its own, and with energies in units of τ.
    """

    def __init__(
        self, net: Network, objective: Objective, temperature: float, decay: Floats
    ) -> None:
        self.net, self.objective, self.temperature, self.decay = net, objective, temperature, decay
        self.moving = net.layout.trainable_columns
        with np.errstate(divide="ignore"):
            decayed = np.sqrt(temperature / decay[self.moving])
        spreads = net.theta[:, self.moving].std(axis=0)
        units = np.minimum(np.where(spreads > 0, spreads, np.inf), decayed)
        self.units = np.where(np.isfinite(units), units, 1.0)
        self.particles = net.theta[:, self.moving] / self.units
        self.stiffness = np.square(self.units / decayed)  # of the weight decay

    def potential(self, points: Floats) -> tuple[Floats, Floats]:
        """Ψ/α + λ‖θ‖²/2 and its gradient."""
        theta = np.tile(self.net.theta[0], (len(points), 1))
        theta[:, self.moving] = points
        psi, velocities = probe(self.net, self.objective, theta)
        decay = self.decay[self.moving]
        penalty = (decay * points**2).sum(axis=1) / 2
        return psi / self.net.alpha + penalty, decay * points - velocities[:, self.moving]

    def _scaled(self, points: Floats) -> tuple[Floats, Floats]:
        """`potential`, in the units of the searches."""
        values, slopes = self.potential(points * self.units)
        return values / self.temperature, slopes * self.units / self.temperature

    def check(self) -> None:
        """The potential must rise in every direction. This looks for one in which it does not."""
        decays = self.stiffness
        if self.net.activation.is_bounded:
            rises = bool(decays.all())
        else:
            size = max(np.abs(self.particles).max(), 1 / math.sqrt(decays.min() or 1))
            at_origin = self._scaled(np.zeros((1, len(decays))))[0][0]
            rises = self._lowest_on_sphere(300 * size) > at_origin + 50
        if not rises:
            raise ValueError(
                "the Gibbs law cannot be normalised: far out, Ψ/α + λ‖θ‖²/2 does not rise in every "
                "direction. Raise weight_decay, or use a bounded activation with some"
            )

    def log_partition(self, rng: np.random.Generator) -> tuple[float, float]:
        """log Z and its standard error, by importance sampling.

        Half the draws come from a Student law that each round refits, starting from the particles.
        The rest come from around the potential's minima, which may lie far from any particle.
        """
        from scipy.special import logsumexp
        from scipy.stats import multivariate_t

        points = self.particles
        weights, freedom = np.full(len(points), 1 / len(points)), _FREEDOM + points.shape[1]
        wells = [multivariate_t(*well, df=freedom, seed=rng) for well in self._wells(points)]
        for _ in range(3):
            mean = weights @ points
            spread = (weights * (points - mean).T) @ (points - mean)
            size = np.trace(spread) / len(mean) + 1e-6
            spread += np.eye(len(mean)) * size * (weights**2).sum() * len(mean)
            parts = [multivariate_t(mean, spread, df=freedom, seed=rng), *wells]
            counts = np.array([len(wells), *[1] * len(wells)]) * (_DRAWS // (2 * len(wells)))
            points = np.vstack(
                [part.rvs(n).reshape(n, -1) for part, n in zip(parts, counts, strict=True)]
            )
            proposal = logsumexp([part.logpdf(points) for part in parts], axis=0, b=counts[:, None])
            logs = -self._scaled(points)[0] - proposal
            weights = np.exp(logs - logsumexp(logs))
        log_z = float(logsumexp(logs) + np.log(self.units).sum())
        return log_z, math.sqrt(max((weights**2).sum() - 1 / len(weights), 0))

    def _wells(self, particles: Floats) -> list[tuple[Floats, Floats]]:
        """The lowest minima found from some particles, each with the covariance of its parabola."""
        points = thinned(particles, _DIRECTIONS).copy()
        (values, slopes), steps = self._scaled(points), np.ones(len(points))
        for _ in range(300):  # descent, with Barzilai and Borwein's step for each point
            moves = -steps[:, None] * slopes
            trial, after = self._scaled(points + moves)
            lower, bends = trial < values, (moves * (after - slopes)).sum(axis=1)
            with np.errstate(all="ignore"):
                longer = np.where(
                    bends > 0, np.minimum((moves**2).sum(axis=1) / bends, 30 * steps), 3 * steps
                )
            steps = np.where(lower, longer, steps / 4)
            points[lower] = (points + moves)[lower]
            values[lower] = trial[lower]
            slopes[lower] = after[lower]

        wells: list[tuple[Floats, Floats]] = []
        least = self.stiffness.min() / 4 or 1 / np.square(particles).mean()
        while len(wells) < _WELLS and np.isfinite(values).any():
            point, widths = points[values.argmin()], np.ones(points.shape[1])
            for _ in range(3):  # differences on the scale of the well, as the last round found it
                shifts = 0.3 * np.diag(widths)
                changes = self._scaled(point + shifts)[1] - self._scaled(point - shifts)[1]
                hessian = changes / (0.6 * widths[:, None])
                widths = np.maximum(hessian.diagonal(), 1.0) ** -0.5
            bends, axes = np.linalg.eigh((hessian + hessian.T) / 2)
            variances = 1 / np.clip(bends, least, 1e8 * least)
            wells.append((point, axes * variances @ axes.T))
            values[(np.square((points - point) @ axes) / variances).sum(axis=1) < 4] = np.inf
        return wells

    def _lowest_on_sphere(self, radius: float) -> float:
        points = np.random.default_rng(0).normal(size=(_DIRECTIONS, self.moving.sum()))
        lowest = math.inf
        for turn in np.geomspace(0.5, 0.01, 40):
            points /= np.linalg.norm(points, axis=1, keepdims=True)
            values, slopes = self._scaled(radius * points)
            if not np.isfinite(values).all():
                return -math.inf
            slopes -= points * (slopes * points).sum(axis=1, keepdims=True)
            points -= turn * slopes / (np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300)
            lowest = min(lowest, float(values.min()))
        return lowest
