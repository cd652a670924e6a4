"""An estimate, before a run, of the largest curvature that SGD will meet.

The curvature (N/α²) Hess L is ℓ″ times the tangent kernel, plus a term in the residual. Both grow
as the weights do, and large targets make them grow a great deal. So the estimate is the largest
over the start and over copies of it with grown weights. The copies grow until their predictions
have moved as far as training must move them.

Products here use einsum, since idle BLAS threads would go on spinning into the run that follows.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Floats
from .._base.power_iteration import dominant_eigenvalues
from ..data.dataset import Dataset
from ..data.losses.interface import Stiffness
from ..models.activations import Radial, Unit
from ..models.network import Network

# A subset has this many random members and this many of the largest, so its cost is bounded.
_SAMPLED, _LARGEST = 96, 16
# The grown copies add a variance to the weights, which rises by this factor from one to the next.
_GROWTH_FACTOR, _MOST_COPIES = 3, 60


class CurvatureProbe:
    """Estimates the curvature from weighted subsets of the particles and of the samples.

    Args:
        net: The start.
        data: The samples.
        rates: The rates of a, w and b.

    Attributes:
        input_size: The root mean square length of an input.
        top_moment: The top eigenvalue of E[x xᵀ], for the inputs as the rates weigh them.
        loss_curvature, residual, needed_change: The loss's `Stiffness` at the start.
    """

    def __init__(self, net: Network, data: Dataset, rates: tuple[float, ...]) -> None:
        self.net, self.data, self.rates = net, data, rates
        samples, self.sample_weights = largest_samples(data, np.einsum("nk,nk->n", data.X, data.X))
        self.weight_factors = data.weight_factors[samples]
        particles, shares = weighted_sample(np.einsum("ik,ik->i", net.theta, net.theta) * net.mass)
        self.masses = shares * net.width * net.mass[particles]

        x = data.X[samples].astype(np.float64)
        self.x, self.w = x, net.w[particles].astype(np.float64)
        self.b = 0.0 if net.b is None else net.b[particles]
        outer = net.a[particles].reshape(len(particles), -1).astype(np.float64)
        self.a_squared = np.square(outer).sum(axis=1)
        self.input_size = math.sqrt(self.sample_weights @ np.square(x).sum(axis=1))

        # The inputs as the rates weigh them, with a column for the bias.
        x = np.column_stack([x * math.sqrt(rates[1]), np.full(len(x), math.sqrt(rates[2]))])
        self.norms_squared = np.square(x).sum(axis=1)
        self.top_moment = top_eigenvalue(x * np.sqrt(self.sample_weights)[:, None])

        with np.errstate(all="ignore"):
            stiffness = loss_stiffness(net, data.subset(samples))
        self.loss_curvature, self.residual, self.needed_change = stiffness

    def curvature(self, batch: int | None, diffusion: float) -> float:
        """The largest curvature over the start and its grown copies.

        Args:
            batch: The number of samples in a step, or None for all.
            diffusion: Noise adds this, times a weight's rate, to the variance of each weight. The
                `growth` of a copy is an added variance of the same kind.
        """
        sigma, alpha = self.net.activation, self.net.alpha
        if not sigma.ridge:
            return self._non_ridge_curvature()
        outer_rate, first_z = self.rates[0], np.einsum("nk,ik->ni", self.x, self.w) + self.b
        # Half of the units move up in z and half down. This pattern splits the even particles and
        # the odd ones alike, so it does not follow the signs of a in a centred network.
        signs = np.resize([1.0, -1.0, -1.0, 1.0], len(self.masses))
        z_noise = np.sqrt(diffusion * self.norms_squared)[:, None]
        start = np.sqrt(self.a_squared) * sigma(first_z)
        largest = growth = 0.0
        for _ in range(_MOST_COPIES):
            a_squared = self.a_squared + outer_rate * (growth + diffusion)
            z = first_z + (math.sqrt(growth * self.top_moment) + z_noise) * signs
            values = sigma(z)
            slopes, second_derivatives = np.abs(sigma(z, 1)), np.abs(sigma(z, 2))
            largest = max(
                largest, self._curvature_at(batch, a_squared, values, slopes, second_derivatives)
            )
            moved = self.sample_weights @ self._particle_mean(
                np.square(np.sqrt(a_squared) * values - start)
            )
            if not alpha * math.sqrt(moved) < self.needed_change or self.top_moment == 0:
                break
            first_growth, last_growth = self._growth_range()
            if growth > last_growth:  # a bounded σ with a frozen a may never get there
                break
            growth = max(_GROWTH_FACTOR * growth, first_growth)
        return largest

    def _growth_range(self) -> tuple[float, float]:
        """A growth that moves z and the predictions a little, and one that moves both very far."""
        unit_z, needed_a = 1 / self.top_moment, self.needed_change / self.net.alpha
        if self.rates[0] == 0:
            present_a = math.sqrt(self.masses @ self.a_squared)
            needed_z = needed_a / present_a if present_a else 1.0
            return 0.1 * unit_z * min(1.0, needed_z), 1e3 * unit_z * (1 + needed_z) ** 2
        unit_a = needed_a**2 / self.rates[0]
        return 0.1 * min(unit_z, math.sqrt(unit_z * unit_a)), 1e3 * (unit_z + unit_a)

    def _non_ridge_curvature(self) -> float:
        """An estimate from the largest φ and ∇φ, which takes ∇²φ to be as large as ‖∇φ‖²/φ."""
        unit, (outer_rate, inner_rate, _) = self.net.activation, self.rates
        if isinstance(unit, Unit):
            value = float(np.abs(unit.unit_values(self.x, self.w)).max()) or 1.0
            slope = float(np.linalg.norm(unit.inner_gradients(self.x, self.w), axis=2).max())
        else:
            assert isinstance(unit, Radial)
            value, slope = 1.0, 1 / unit.scale
        # Only some of the units reach each sample, so a must grow by a few times the residual.
        growth = (2 * self.needed_change / (self.net.alpha * value)) ** 2 if outer_rate > 0 else 0.0
        a_squared = float(self.masses @ self.a_squared) + growth
        kernel = outer_rate * value**2 + inner_rate * a_squared * slope**2
        bending = (
            math.sqrt(outer_rate * inner_rate) * slope
            + inner_rate * math.sqrt(a_squared) * slope**2 / value
        )
        heaviest = float(self.weight_factors.max())
        return heaviest * (self.loss_curvature * kernel + self.residual * bending / self.net.alpha)

    def _curvature_at(
        self,
        batch: int | None,
        a_squared: Floats,
        values: Floats,
        slopes: Floats,
        second_derivatives: Floats,
    ) -> float:
        """The curvature of one copy, from its ‖a‖² and its σ, |σ′| and |σ″| at each sample."""
        outer = self.rates[0] * self._particle_mean(np.square(values))
        inner = self._particle_mean(a_squared * np.square(slopes))
        # A batch of B samples sees the top eigenvalue of the tangent kernel's mean, and 1/B of a
        # single sample's own H(x, x).
        own_share = share_of_one_sample(self.data, batch)
        kernel = own_share * (self.weight_factors * (outer + inner * self.norms_squared)).max() + (
            1 - own_share
        ) * (self.sample_weights @ outer + inner.max() * self.top_moment)
        # The term in the residual has a block that mixes a with w, and a block of w with itself.
        moment = (
            own_share * (self.weight_factors * self.norms_squared).max()
            + (1 - own_share) * self.top_moment
        )
        mixed = math.sqrt(self.rates[0] * moment * self._particle_mean(np.square(slopes)).max())
        bending = moment * self._particle_mean(np.sqrt(a_squared) * second_derivatives).max()
        return float(
            self.loss_curvature * kernel + self.residual * (mixed + bending) / self.net.alpha
        )

    def _particle_mean(self, values: Floats) -> Floats:
        """The mean of `values`, (samples, particles), over the particles' masses."""
        return np.asarray(np.einsum("ni,i->n", values, self.masses))


def loss_stiffness(net: Network, samples: Dataset) -> Stiffness:
    """The sizes of the loss's derivatives at the network's predictions on these samples."""
    f = net.predict_unchecked(samples.X).astype(np.float64).reshape(len(samples), -1)
    return samples.loss.stiffness(f, samples.targets_for(net))


def share_of_one_sample(data: Dataset, batch: int | None) -> float:
    """The share of a step's curvature that a single sample of weight 1 may have."""
    if data.couples_samples:
        return 1.0
    return 0.0 if batch is None else 1 / batch


def largest_samples(data: Dataset, sizes: Floats) -> tuple[NDArray[np.intp], Floats]:
    """A `weighted_sample` of the data set, in which each sample also counts by its own weight."""
    if data.relative_weights is None:
        return weighted_sample(sizes)
    counted = np.flatnonzero(data.relative_weights)
    weights = data.relative_weights[counted]
    chosen, shares = weighted_sample(sizes[counted] * weights)
    return counted[chosen], shares * weights[chosen] * len(counted) / len(data)


def weighted_sample(sizes: Floats) -> tuple[NDArray[np.intp], Floats]:
    """A subset of items with these sizes: its indices, and weights that sum to 1.

    The largest items are always included, and each stands for itself alone. A fixed random choice
    of the others stands for all the rest.
    """
    count = len(sizes)
    if count <= _SAMPLED + _LARGEST:
        return np.arange(count), np.full(count, 1 / count)
    order = np.argpartition(sizes, count - _LARGEST)
    rest = np.random.default_rng(0).choice(count - _LARGEST, _SAMPLED, replace=False)
    weights = np.r_[np.full(_SAMPLED, (count - _LARGEST) / _SAMPLED), np.ones(_LARGEST)]
    return np.r_[order[rest], order[-_LARGEST:]], weights / count


def top_eigenvalue(x: Floats) -> float:
    """The largest eigenvalue of xᵀx, by power iteration from the longest row of x."""

    def product(direction: Floats) -> Floats:
        return np.asarray(np.einsum("nk,mn->mk", x, np.einsum("nk,mk->mn", x, direction)))

    longest_row = x[np.square(x).sum(axis=1).argmax()]
    return float(dominant_eigenvalues(product, longest_row[None], steps=12)[0])
