"""Estimates the curvature that limits SGD's step, at the weights that a run has reached."""

import math
from functools import cached_property

import numpy as np

from .. import _core
from .._base.checks import Floats
from ..models.network import Network
from .sgd_settings import SgdSettings
from .stiffness import (
    CurvatureProbe,
    largest_samples,
    share_of_one_sample,
    top_eigenvalue,
    weighted_sample,
)


class StabilityGauge:
    """Measures the curvature on a fixed, weighted subset of the samples.

    The subset includes the samples with the largest inputs and, in a regression, those with
    the largest targets, since they are the first to make a step unstable.
    """

    def __init__(self, settings: SgdSettings) -> None:
        data, self.settings = settings.data.probe_sample, settings
        chosen, weights = largest_samples(data, np.einsum("nk,nk->n", data.X, data.X))
        if data.loss.is_regression:
            by_target = largest_samples(data, np.square(data.y).reshape(len(data), -1).sum(axis=1))
            chosen, weights = np.r_[chosen, by_target[0]], np.r_[weights, by_target[1]] / 2
        chosen, places = np.unique(chosen, return_inverse=True)
        self.samples, self.sample_weights = data.subset(chosen), np.bincount(places, weights)
        self.weight_factors = data.weight_factors[chosen]
        self.x = self.samples.X.astype(float)
        squares, (_, w_rate, b_rate) = np.square(self.x).sum(axis=1), settings.motion.rates
        self.input_size = math.sqrt(self.sample_weights @ squares)
        self.norms_squared = w_rate * squares + b_rate  # the diagonal of `gram`

    @cached_property
    def gram(self) -> Floats:
        """x·x′ + 1 for each pair of samples, as the rates of w and b weigh the two terms."""
        _, w_rate, b_rate = self.settings.motion.rates
        return w_rate * _core.product(self.x, self.x.T) + b_rate

    def sizes(self, net: Network) -> Floats:
        """The largest output weight, and an estimate of the largest pre-activation."""
        bias = 0.0 if net.b is None else np.abs(net.b).max()
        return np.array([np.abs(net.a).max(), np.abs(net.w).max() * self.input_size + bias], float)

    def curvature(self, net: Network, step: float) -> float:
        """The largest curvature that a batch may meet, just after one such step."""
        batch, rates = self.settings.batch, self.settings.motion.rates
        if not net.activation.ridge:
            return CurvatureProbe(net, self.samples, rates).curvature(batch, 0.0)
        particles, shares = weighted_sample(np.einsum("ik,ik->i", net.theta, net.theta) * net.mass)
        masses, sigma = shares * net.width * net.mass[particles], net.activation
        a_squared = np.square(net.a_matrix[particles], dtype=float).sum(axis=1)
        z = np.einsum("nk,ik->ni", self.x, net.w[particles].astype(float))
        if net.b is not None:
            z += net.b[particles]
        loss, y = self.samples.loss, self.samples.targets_for(net)
        f = net.predict_unchecked(self.samples.X).astype(float).reshape(len(z), -1)
        residuals = np.linalg.norm(loss.evaluate(f, y, None).residuals, axis=1)

        # A sample moves its own pre-activations by step·u·a·σ′·‖x‖²/α, over the size of the batch.
        # The curvature is taken with each z moved that far away from 0.
        own_share = share_of_one_sample(self.samples, batch)
        z_step = own_share * step * self.weight_factors * residuals * self.norms_squared / net.alpha
        z += np.copysign(np.outer(z_step, np.sqrt(a_squared)) * sigma(z, 1), z)
        values, slopes = sigma(z) * np.sqrt(masses), sigma(z, 1) * np.sqrt(masses * a_squared)
        # Under a loss with an exponential tail ℓ″ is at most |u|, which falls as the run goes on.
        loss_curvature = loss.stiffness(f, y).curvature
        if loss.has_exponential_tail:
            loss_curvature = min(loss_curvature, 4 * residuals.max())

        # A batch of B samples sees the top eigenvalue of the tangent kernel's mean, and 1/B of a
        # single sample's own H(x, x).
        outer, inner = (np.einsum("ni,ni->n", part, part) for part in (values, slopes))
        curvature = (
            own_share
            * (self.weight_factors * (rates[0] * outer + inner * self.norms_squared)).max()
        )
        if own_share < 1:
            kernel = rates[0] * _core.product(values, values.T)
            kernel += _core.product(slopes, slopes.T) * self.gram
            roots = np.sqrt(self.sample_weights)
            curvature += (1 - own_share) * math.sqrt(
                top_eigenvalue(kernel * np.outer(roots, roots))
            )
        return float(loss_curvature * curvature)
