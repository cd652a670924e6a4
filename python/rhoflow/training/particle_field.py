"""Particles under forces that Python works out: populations, reduced equations, a user's units."""

import math
from typing import Generic

import numpy as np

from .._base.checks import Floats
from ..models.particles import Particles, ParticlesT
from ..objectives import Forces
from ..runs.flows.field import CALL_WORK, Field
from ..runs.flows.route import Unsuited
from .motion import Motion

_PAIR_WORK = 10.0  # for each pair of particles, in the units of `Field.work`
_TIP_SHARE = 0.02  # of its first size, below which a particle is about to reach w = 0
_MOST_GROWTH = 300.0  # in e-folds; a trial step or a massless particle may ask for more


def network_at(start: ParticlesT, y: Floats) -> ParticlesT:
    """The network for a flat state: theta by rows, and then any logs of the masses' growth."""
    theta, growth = y[: start.theta.size].reshape(start.theta.shape), y[start.theta.size :]
    theta = theta.astype(start.dtype, copy=False)
    if len(growth) == 0:
        return start.moved_to(theta)
    mass = start.mass * np.exp(np.clip(growth, -_MOST_GROWTH, _MOST_GROWTH), dtype=float)
    total, now = start.sum_over_ranks(np.array([start.mass.sum(), mass.sum()]))
    return start.moved_to(theta, mass * (total / now))


def moves_as_a_whole(net: Particles, motion: Motion) -> bool:
    """Whether a particle is one part of the state, and not one for each of a, w and b.

    A kink's force does not shrink with w, so there a small w grows by addition, and needs no scale
    of its own. On the sphere it cannot grow.
    """
    return net.activation.kinked and motion.moves_inner_layer and not motion.sphere


class ParticleField(Field, Generic[ParticlesT]):
    """dθ/dt = rate·(v − λθ), on the sphere or off it, and d log m/dt = −γ(Ψ − mean Ψ).

    The velocity is worked out in the precision of `net`. See `Forces.flow_velocity` for `blur`.
    With `avoids_tips`, it raises `Unsuited` once a particle's w and b have all but vanished.
    """

    def __init__(
        self,
        net: ParticlesT,
        forces: Forces[ParticlesT],
        motion: Motion,
        birth_death: float,
        blur: float,
        *,
        avoids_tips: bool,
    ) -> None:
        self.net, self.forces, self.birth_death, self.blur = net, forces, birth_death, blur
        self.rates, self.decay = (
            net.layout.by_column(motion.rates),
            net.layout.by_column(motion.weight_decay),
        )
        self.is_constrained = motion.sphere and motion.rates[1] > 0
        self.radii = np.linalg.norm(net.w.astype(float), axis=1, keepdims=True)
        self.scale, self.predictions_grow = forces.scale, forces.predictions_grow
        self.precision = float(np.finfo(net.dtype).eps)
        lengths = np.append(self.radii if self.is_constrained else [], blur)
        self.finest_length = float(lengths[lengths > 0].min(initial=math.inf))
        self.tip_sizes = _TIP_SHARE * self._inner_sizes(net.theta) if avoids_tips else None
        self.work = CALL_WORK + _PAIR_WORK * net.width**2

        masses = net.width if birth_death > 0 else 0
        self.start = np.append(net.theta, np.zeros(masses))
        self.moving = np.append(np.tile(self.rates > 0, net.width), np.ones(masses, bool))
        kinds = net.layout.by_column((0, 0, 0) if moves_as_a_whole(net, motion) else (0, 1, 2))
        self.parts = (kinds.astype(np.intp) * net.width + np.arange(net.width)[:, None]).ravel()

    def velocity(self, y: Floats) -> Floats:
        net, theta = network_at(self.net, y), self._theta(y)
        if self.tip_sizes is not None and (self._inner_sizes(theta) < self.tip_sizes).any():
            raise Unsuited
        force = self.forces.flow_velocity(net, self.blur)
        drift = force - self.decay * theta
        if self.is_constrained:
            w, along = theta[:, net.layout.columns["w"]], drift[:, net.layout.columns["w"]]
            for _ in range(2):  # the second pass removes the rounding of a large radial force
                along -= w * _ratio((w * along).sum(axis=1), (w * w).sum(axis=1))[:, None]
        drift *= self.rates
        if self.birth_death == 0:
            return drift.ravel()
        a = net.layout.columns["a"]
        fitness = net.alpha * (theta[:, a] * force[:, a]).sum(axis=1)  # −Ψ
        return np.append(drift, self.birth_death * (fitness - np.average(fitness, 0, net.mass)))

    def predictions(self, y: Floats) -> Floats:
        return self.forces.probe_predictions(network_at(self.net, y))

    def constrained(self, y: Floats) -> Floats:
        if not self.is_constrained:
            return y
        moved = y.copy()
        w = self._theta(moved)[:, self.net.layout.columns["w"]]
        w *= _ratio(self.radii, np.linalg.norm(w, axis=1, keepdims=True))
        return moved

    def smooth_distances(self, y: Floats) -> Floats:
        """The force is a polynomial in a, and depends on w and b only through their sum z."""
        theta = self._theta(y)
        distances = np.empty_like(theta)
        distances[:] = self._inner_sizes(theta)[:, None]
        distances[:, self.net.layout.columns["a"]] = np.linalg.norm(theta, axis=1, keepdims=True)
        distances[distances == 0] = distances.max() or 1.0
        return np.append(distances, np.ones(len(y) - theta.size))

    def _inner_sizes(self, theta: Floats) -> Floats:
        return np.asarray(np.linalg.norm(theta[:, self.net.layout.columns["a"].stop :], axis=1))

    def _theta(self, y: Floats) -> Floats:
        return y[: self.net.theta.size].reshape(self.net.theta.shape)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """0 where the bottom is, as for a particle whose sphere is a point."""
    return np.divide(top, bottom, out=np.zeros_like(bottom), where=bottom != 0)
