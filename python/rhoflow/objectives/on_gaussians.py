"""The square and correlation losses on a mixture of centred Gaussians, without sampling."""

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
from .gaussian.links import Link
from .gaussian.units import Pull, Units
from .interface import Derivative, Forces, LinearMap, Objective


class Component(NamedTuple):
    """With this probability x has these variances along the axes, and y = target + noise."""

    probability: float
    variances: Floats
    target: Network | Link


class GaussianForces(Forces[ParticlesT]):
    """The loss and the velocity, which the reduced equations share."""

    def __init__(
        self,
        data: Population,
        components: list[Component],
        noise: float,
        axes: Floats | None = None,
    ) -> None:
        self.data, self.components, self.noise, self.axes = data, components, noise, axes
        self.scale = (math.sqrt(self.label_square) or 1.0) if data.loss == "square" else 1.0
        self.predictions_grow = data.loss == "correlation"

    @cached_property
    def label_square(self) -> float:
        """E‖y‖²"""
        total = 0.0
        for probability, variances, target in self.components:
            if isinstance(target, Link):
                total += probability * (target.mean_square + self.noise**2)
            else:
                teacher = self._sources(target, np.float64)
                square = (
                    teacher.weights * pairs.pull(teacher, teacher, variances, bias=False).value
                ).sum()
                total += probability * (square + self.noise**2 * (target.outputs or 1))
        return max(float(total), 0.0)

    def score(self, net: Particles) -> dict[str, float]:
        # In float64 always, since the three terms of L cancel as it falls.
        units, own = self._units(net, np.float64), self._sources(net, np.float64)
        weights = net.alpha * net.mass[:, None] * units.weights
        agreement = float((weights * self._pull(units, None, bias=False).value).sum())
        if self.data.loss == "correlation":
            return {"loss": 1 - agreement}
        square = float((weights * self._pull(units, own, bias=False).value).sum())
        return {"loss": max(self.label_square / 2 - agreement + square / 2, 0.0)}

    def flow_velocity(self, net: Particles, blur: float) -> Floats:
        return self._velocity(net, net.theta, blur)

    def _velocity(self, net: Particles, theta: Floats, blur: float) -> Floats:
        targets = net.moved_to(theta.view())
        units, bias = self._units(targets, net.dtype), net.b is not None and "b" in net.trainable
        units = units._replace(blur=blur)
        feels_itself = self.data.loss == "square" and net.mass.any()
        own = self._sources(net, net.dtype) if feels_itself else None
        pulled = self._pull(units, None, bias=bias, less=own)
        return self._as_velocity(net, np.column_stack(pulled[: 2 + net.has_bias]))

    def _as_velocity(self, net: Particles, pulled: Floats) -> Floats:
        """From a pull, which may have a column for b that `net` lacks."""
        if self.axes is not None:
            columns = net.layout.columns["w"]
            pulled[:, columns] = _core.product(pulled[:, columns], self.axes.T)
        pulled /= net.alpha
        return pulled[:, : net.theta.shape[1]].astype(net.dtype, order="C", copy=False)

    def _pull(
        self, units: Units, sources: Units | None, *, bias: bool, less: Units | None = None
    ) -> Pull:
        """From these sources, or else from the labels; and perhaps `less` that from others."""
        pulls = []
        for probability, variances, target in self.components:
            other = sources or self._labels(target, units.w.dtype)
            found = (
                pairs.pull(units, other, variances, bias=bias)
                if less is None
                else pairs.pull_of_difference(units, other, less, variances, bias=bias)
            )
            pulls.append(
                found if probability == 1 else Pull(*(probability * part for part in found))
            )
        return Pull(*(sum(parts[1:], parts[0]) for parts in zip(*pulls, strict=True)))

    def _units(self, net: Particles, dtype: type | np.dtype) -> Units:
        w = net.w if self.axes is None else _core.product(net.w, self.axes)
        b = np.zeros(net.width) if net.b is None else net.b
        a = net.a_matrix
        return Units(net.activation, w.astype(dtype, copy=False), b, a.astype(dtype, copy=False))

    def _labels(self, target: Network | Link, dtype: type | np.dtype) -> Units | Link:
        return target if isinstance(target, Link) else self._sources(target, dtype)

    def _sources(self, net: Particles, dtype: type | np.dtype) -> Units:
        """Massless particles exert no force, and so cost nothing here."""
        sigma, w, b, a, *_ = self._units(net, dtype)
        felt = slice(None) if net.mass.all() else net.mass > 0
        return Units(sigma, w[felt], b[felt], net.alpha * net.mass[felt, None] * a[felt])


class GaussianObjective(GaussianForces[Network], Objective):
    """A network on a population that has formulas."""

    def velocity(self, net: Network) -> Floats:
        return self._velocity(net, net.theta, 0.0)

    def velocity_at(self, net: Network, theta: Floats) -> Floats:
        return self._velocity(net, theta, 0.0)

    def velocity_change(self, net: Network, terms: Derivative) -> LinearMap:
        units, weight = self._units(net, np.float64), net.alpha * net.mass[:, None]
        own = units._replace(weights=weight * units.weights)
        labels, students = [], []
        for probability, variances, target in self.components:
            if terms is Derivative.HESSIAN:
                other = self._labels(target, np.float64)
                labels.append((probability, changes_of(units, other, variances, bias=net.has_bias)))
            if self.data.loss == "square":
                students.append(
                    (-probability, changes_of(units, own, variances, bias=net.has_bias))
                )

        def change(direction: Floats) -> Floats:
            move = self._units(net.moved_to(direction.view()), np.float64)
            total = np.zeros((net.width, direction.shape[1] + (not net.has_bias)))
            for share, pair in students:
                total += share * pair.as_sources_move(move._replace(weights=weight * move.weights))
            for share, pair in labels + students if terms is Derivative.HESSIAN else []:
                total += share * pair.as_targets_move(move)
            return self._as_velocity(net, total)

        return change

    def probe_predictions(self, net: Network) -> Floats:
        return net.predict_unchecked(self.data.probe_sample.X)

    def target_correlations(self, net: Network) -> Floats:
        return self._pull(self._units(net, np.float64), None, bias=False).value

    def unit_correlations(self, net: Network, other: Network) -> Floats:
        left, right = self._units(net, np.float64), self._units(other, np.float64)
        total = np.empty((net.width, other.width), np.result_type(net.dtype, other.dtype))
        terms = [p * pairs.matrix(left, right, variances) for p, variances, _ in self.components]
        total[...] = sum(terms[1:], terms[0])
        return total
