"""The square and correlation losses on a mixture of centred Gaussians, without sampling.

With y the labels and f the predictions, the square loss is ½E‖y‖² − E[y·f] + ½E‖f‖². Each term, and
the velocity, is a sum of expectations over pairs of units, which `gaussian.pairs` gives.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .. import _core
from .._base.checks import Floats
from ..data.populations import Population
from ..models.network import Network
from ..models.particles import Particles, ParticlesT
from .gaussian import pairs
from .gaussian.changes import changes_of
from .gaussian.interface import PairForce
from .gaussian.links import Link
from .gaussian.units import Units
from .interface import Derivative, Forces, LinearMap, Objective


class Component(NamedTuple):
    """One Gaussian of a mixture of inputs, with the function that labels its samples.

    Attributes:
        probability: The share of the samples that come from it.
        variances: The variance of x along each axis, (d,).
        target: A teacher network or a link function. The label is its value plus noise.
    """

    probability: float
    variances: Floats
    target: Network | Link


class GaussianForces(Forces[ParticlesT]):
    """The loss and the velocity on a Gaussian mixture, for networks and for reduced states.

    Args:
        data: The population, which names the loss.
        components: The Gaussians of the mixture.
        noise: The standard deviation of the labels' noise.
        axes: A matrix whose columns are the axes of the components' variances, or None for the
            coordinate axes.
    """

    def __init__(
        self,
        data: Population,
        components: list[Component],
        noise: float,
        axes: Floats | None = None,
    ) -> None:
        self.data, self.components, self.noise, self.axes = data, components, noise, axes
        self.scale = (math.sqrt(self.label_mean_square) or 1.0) if data.loss.is_quadratic else 1.0
        self.predictions_grow = data.loss.is_linear

    @cached_property
    def label_mean_square(self) -> float:
        """E‖y‖², with the labels' noise."""
        total = 0.0
        for probability, variances, target in self.components:
            if isinstance(target, Link):
                total += probability * (target.mean_square + self.noise**2)
            else:
                teacher = self._sources(target, np.float64)
                square = (
                    teacher.weights
                    * pairs.pair_force(teacher, teacher, variances, bias=False).value
                ).sum()
                total += probability * (square + self.noise**2 * (target.outputs or 1))
        return max(float(total), 0.0)

    def score(self, net: Particles) -> dict[str, float]:
        # This is in float64 always, since the three terms of L cancel as it falls.
        units, own = self._units(net, np.float64), self._sources(net, np.float64)
        weights = net.alpha * net.mass[:, None] * units.weights
        label_term = float((weights * self._force(units, None, bias=False).value).sum())
        if self.data.loss.is_linear:
            return {"loss": 1 - label_term}
        own_term = float((weights * self._force(units, own, bias=False).value).sum())
        return {"loss": max(self.label_mean_square / 2 - label_term + own_term / 2, 0.0)}

    def flow_velocity(self, net: Particles, blur: float) -> Floats:
        return self._velocity(net, net.theta, blur)

    def _velocity(self, net: Particles, theta: Floats, blur: float) -> Floats:
        """The velocity that the labels and the particles of `net` give to each row of `theta`."""
        targets = net.moved_to(theta.view())
        units, bias = self._units(targets, net.dtype), net.b is not None and "b" in net.trainable
        units = units._replace(blur=blur)
        feels_itself = self.data.loss.is_quadratic and net.mass.any()
        own = self._sources(net, net.dtype) if feels_itself else None
        force = self._force(units, None, bias=bias, minus=own)
        columns = force if net.has_bias else (force.value, force.w)
        return self._as_velocity(net, np.column_stack(columns))

    def _as_velocity(self, net: Particles, force: Floats) -> Floats:
        """Turn a pair force's columns into a velocity, in the coordinates and shape of theta.

        The array is overwritten. It may have a column for b that `net` lacks, which is dropped.
        """
        if self.axes is not None:
            columns = net.layout.columns["w"]
            force[:, columns] = _core.product(force[:, columns], self.axes.T)
        force /= net.alpha
        return force[:, : net.theta.shape[1]].astype(net.dtype, order="C", copy=False)

    def _force(
        self, units: Units, sources: Units | None, *, bias: bool, minus: Units | None = None
    ) -> PairForce:
        """The pair force on the units, averaged over the components of the mixture.

        It comes from `sources`, or from the labels if that is None. The force of the sources
        `minus`, if there are any, is subtracted.
        """
        forces = []
        for probability, variances, target in self.components:
            other = sources or self._labels(target, units.w.dtype)
            found = (
                pairs.pair_force(units, other, variances, bias=bias)
                if minus is None
                else pairs.pair_force_of_difference(units, other, minus, variances, bias=bias)
            )
            forces.append(
                found if probability == 1 else PairForce(*(probability * part for part in found))
            )
        return PairForce(*(sum(parts[1:], parts[0]) for parts in zip(*forces, strict=True)))

    def _units(self, net: Particles, dtype: type | np.dtype) -> Units:
        """The particles as units that feel a force, with w along the components' axes."""
        w = net.w if self.axes is None else _core.product(net.w, self.axes)
        b = np.zeros(net.width) if net.b is None else net.b
        a = net.a_matrix
        return Units(net.activation, w.astype(dtype, copy=False), b, a.astype(dtype, copy=False))

    def _labels(self, target: Network | Link, dtype: type | np.dtype) -> Units | Link:
        return target if isinstance(target, Link) else self._sources(target, dtype)

    def _sources(self, net: Particles, dtype: type | np.dtype) -> Units:
        """The particles as sources, of weight α m a. Massless ones are left out, to save work."""
        sigma, w, b, a, *_ = self._units(net, dtype)
        has_mass = slice(None) if net.mass.all() else net.mass > 0
        return Units(
            sigma, w[has_mass], b[has_mass], net.alpha * net.mass[has_mass, None] * a[has_mass]
        )


class GaussianObjective(GaussianForces[Network], Objective):
    """The objective of a network on a population that is a mixture of Gaussians."""

    def velocity(self, net: Network) -> Floats:
        return self._velocity(net, net.theta, 0.0)

    def velocity_at(self, net: Network, theta: Floats) -> Floats:
        return self._velocity(net, theta, 0.0)

    def velocity_change(self, net: Network, terms: Derivative) -> LinearMap:
        units, weight = self._units(net, np.float64), net.alpha * net.mass[:, None]
        own = units._replace(weights=weight * units.weights)
        # The force is that of the labels less, under the square loss, that of the network itself.
        # Each list holds a signed probability and the derivatives of that term.
        labels, students = [], []
        for probability, variances, target in self.components:
            if terms is Derivative.HESSIAN:
                other = self._labels(target, np.float64)
                labels.append((probability, changes_of(units, other, variances, bias=net.has_bias)))
            if self.data.loss.is_quadratic:
                students.append(
                    (-probability, changes_of(units, own, variances, bias=net.has_bias))
                )

        # The sources' move changes the residual, which is the Gauss–Newton term. The Hessian also
        # has the move of the units that feel the force.
        target_terms = labels + students if terms is Derivative.HESSIAN else []
        columns = net.theta.shape[1] if net.has_bias else net.theta.shape[1] + 1  # always with b

        def change(direction: Floats) -> Floats:
            move = self._units(net.moved_to(direction.view()), np.float64)
            total = np.zeros((net.width, columns))
            for share, pair in students:
                total += share * pair.as_sources_move(move._replace(weights=weight * move.weights))
            for share, pair in target_terms:
                total += share * pair.as_targets_move(move)
            return self._as_velocity(net, total)

        return change

    def probe_predictions(self, net: Network) -> Floats:
        return net.predict_unchecked(self.data.probe_sample.X)

    def target_correlations(self, net: Network) -> Floats:
        return self._force(self._units(net, np.float64), None, bias=False).value

    def unit_correlations(self, net: Network, other: Network) -> Floats:
        left, right = self._units(net, np.float64), self._units(other, np.float64)
        total = np.empty((net.width, other.width), np.result_type(net.dtype, other.dtype))
        terms = [
            p * pairs.pair_matrix(left, right, variances) for p, variances, _ in self.components
        ]
        total[...] = sum(terms[1:], terms[0])
        return total
