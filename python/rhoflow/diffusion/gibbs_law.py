"""A network's Gibbs law, p(θ) ∝ exp(−(Ψ(θ; ρ)/α + λ‖θ‖²/2)/τ), over its trainable columns."""

import math

import numpy as np

from .._base.arrays import thinned
from .._base.checks import Floats
from ..analysis.quantities import probe
from ..models.network import Network
from ..objectives import Objective

_STARTS = 512  # the points from which a search for low values begins
_DESCENT_STEPS = 300
_MOST_WELLS = 8
# The law counts as normalisable if, this many times farther out than the particles or the weight
# decay's own law reach, the potential is everywhere so many τ above its value at 0.
_FAR_OUT, _LEAST_RISE = 300, 50
_ROUNDS, _DRAWS = 3, 2**15  # of importance sampling, and the draws in each round
_FREEDOM = 8.0  # a Student law's degrees of freedom beyond the dimension; its tails cover the law's


class NetworkGibbsLaw:
    """The law at which a particle would come to rest if the network's residual were frozen.

    The private methods work in scaled coordinates, in which each column is divided by a length of
    its own, and the potential by τ.

    Args:
        net: The network ρ. The frozen columns of every point are those of its first particle.
        objective: Its loss on the data.
        temperature: τ.
        decay: The weight decay λ of each column.

    Attributes:
        trainable: A mask of the trainable columns.
        lengths: Each trainable column's length: the particles' spread or √(τ/λ), whichever is less.
        particles: The network's particles, in scaled coordinates.
        stiffness: The weight decay's curvature in each scaled coordinate.
    """

    def __init__(
        self, net: Network, objective: Objective, temperature: float, decay: Floats
    ) -> None:
        self.net, self.objective, self.temperature, self.decay = net, objective, temperature, decay
        self.trainable = net.layout.trainable_columns
        with np.errstate(divide="ignore"):
            decay_lengths = np.sqrt(temperature / decay[self.trainable])
        spreads = net.theta[:, self.trainable].std(axis=0)
        lengths = np.minimum(np.where(spreads > 0, spreads, np.inf), decay_lengths)
        self.lengths = np.where(np.isfinite(lengths), lengths, 1.0)
        self.particles = net.theta[:, self.trainable] / self.lengths
        self.stiffness = np.square(self.lengths / decay_lengths)

    def potential(self, points: Floats) -> tuple[Floats, Floats]:
        """Return Ψ/α + λ‖θ‖²/2 and its gradient, at points (n, trainable columns)."""
        theta = np.tile(self.net.theta[0], (len(points), 1))
        theta[:, self.trainable] = points
        psi, velocities = probe(self.net, self.objective, theta)
        decay = self.decay[self.trainable]
        penalty = (decay * points**2).sum(axis=1) / 2
        return psi / self.net.alpha + penalty, decay * points - velocities[:, self.trainable]

    def check_normalisable(self) -> None:
        """Raise a ValueError if a direction is found in which the potential does not rise."""
        if self.net.activation.is_bounded:  # Ψ grows at most linearly, so any decay outgrows it
            rises = bool(self.stiffness.all())
        else:
            size = max(np.abs(self.particles).max(), 1 / math.sqrt(self.stiffness.min() or 1))
            at_origin = self._scaled(np.zeros((1, len(self.stiffness))))[0][0]
            rises = self._lowest_on_sphere(_FAR_OUT * size) > at_origin + _LEAST_RISE
        if not rises:
            raise ValueError(
                "the Gibbs law cannot be normalised: far out, Ψ/α + λ‖θ‖²/2 does not rise in every "
                "direction. Raise weight_decay, or use a bounded activation with some"
            )

    def log_partition(self, rng: np.random.Generator) -> tuple[float, float]:
        """Return log Z and its standard error, by importance sampling.

        Half the draws come from a Student law that each round refits, starting from the particles.
        The rest come from around the potential's minima, which may lie far from any particle.
        """
        from scipy.special import logsumexp
        from scipy.stats import multivariate_t

        points = self.particles
        weights, freedom = np.full(len(points), 1 / len(points)), _FREEDOM + points.shape[1]
        wells = [multivariate_t(*well, df=freedom, seed=rng) for well in self._wells()]
        counts = np.array([len(wells), *[1] * len(wells)]) * (_DRAWS // (2 * len(wells)))
        for _ in range(_ROUNDS):
            mean = weights @ points
            covariance = (weights * (points - mean).T) @ (points - mean)
            # The fewer points carry the weight, the more the covariance is widened.
            size = np.trace(covariance) / len(mean) + 1e-6
            covariance += np.eye(len(mean)) * size * (weights**2).sum() * len(mean)
            laws = [multivariate_t(mean, covariance, df=freedom, seed=rng), *wells]
            points = np.vstack(
                [law.rvs(n).reshape(n, -1) for law, n in zip(laws, counts, strict=True)]
            )
            proposal = logsumexp([law.logpdf(points) for law in laws], axis=0, b=counts[:, None])
            logs = -self._scaled(points)[0] - proposal
            weights = np.exp(logs - logsumexp(logs))
        log_z = float(logsumexp(logs) + np.log(self.lengths).sum())
        return log_z, math.sqrt(max((weights**2).sum() - 1 / len(weights), 0))

    def _scaled(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the potential over τ and its gradient, in scaled coordinates."""
        values, slopes = self.potential(points * self.lengths)
        return values / self.temperature, slopes * self.lengths / self.temperature

    def _descended(self) -> tuple[Floats, Floats]:
        """Return where gradient descent takes some of the particles, and the potential there.

        Each point has a step of its own: Barzilai and Borwein's after a success, and a shorter one
        after a failure.
        """
        points = thinned(self.particles, _STARTS).copy()
        (values, slopes), steps = self._scaled(points), np.ones(len(points))
        for _ in range(_DESCENT_STEPS):
            moves = -steps[:, None] * slopes
            new_values, new_slopes = self._scaled(points + moves)
            lower, bends = new_values < values, (moves * (new_slopes - slopes)).sum(axis=1)
            with np.errstate(all="ignore"):
                longer = np.where(
                    bends > 0, np.minimum((moves**2).sum(axis=1) / bends, 30 * steps), 3 * steps
                )
            steps = np.where(lower, longer, steps / 4)
            points[lower] = (points + moves)[lower]
            values[lower] = new_values[lower]
            slopes[lower] = new_slopes[lower]
        return points, values

    def _wells(self) -> list[tuple[Floats, Floats]]:
        """Return the lowest minima that descent finds, each with its inverse Hessian."""
        points, values = self._descended()
        wells: list[tuple[Floats, Floats]] = []
        least_curvature = self.stiffness.min() / 4 or 1 / np.square(self.particles).mean()
        while len(wells) < _MOST_WELLS and np.isfinite(values).any():
            point = points[values.argmin()]
            curvatures, axes = np.linalg.eigh(self._hessian(point))
            variances = 1 / np.clip(curvatures, least_curvature, 1e8 * least_curvature)
            wells.append((point, axes * variances @ axes.T))
            # Points within two standard deviations of it are in the same well.
            values[(np.square((points - point) @ axes) / variances).sum(axis=1) < 4] = np.inf
        return wells

    def _hessian(self, point: Floats) -> Floats:
        """Return the Hessian at a minimum, from differences on the scale of its well.

        That scale is not known at first, so each round takes it from the round before.
        """
        widths = np.ones(len(point))
        for _ in range(3):
            shifts = 0.3 * np.diag(widths)
            changes = self._scaled(point + shifts)[1] - self._scaled(point - shifts)[1]
            hessian = changes / (0.6 * widths[:, None])
            widths = np.maximum(hessian.diagonal(), 1.0) ** -0.5
        return np.asarray((hessian + hessian.T) / 2)

    def _lowest_on_sphere(self, radius: float) -> float:
        """Return the least value that descent along the sphere finds, from random directions."""
        points = np.random.default_rng(0).normal(size=(_STARTS, self.trainable.sum()))
        lowest = math.inf
        for angle in np.geomspace(0.5, 0.01, 40):
            points /= np.linalg.norm(points, axis=1, keepdims=True)
            values, slopes = self._scaled(radius * points)
            if not np.isfinite(values).all():
                return -math.inf
            slopes -= points * (slopes * points).sum(axis=1, keepdims=True)
            points -= angle * slopes / (np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300)
            lowest = min(lowest, float(values.min()))
        return lowest
