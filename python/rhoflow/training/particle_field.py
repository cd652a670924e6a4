"""The ODE of particles whose forces Python works out.

It serves populations, the reduced equations and a user's own units.
"""

import math
from typing import Generic

import numpy as np

from .._base.checks import Floats
from ..models.particles import Particles, ParticlesT
from ..objectives import Forces
from ..runs.flows.field import CALL_WORK, Field
from ..runs.flows.route import Unsuited
from .motion import Motion

_PAIR_WORK = 10.0  # the cost of each pair of particles, in the units of `Field.work`
_TIP_SHARE = 0.02  # a particle whose (w, b) shrinks to this share of its start is near to w = 0
# The logarithm of a mass's growth is clipped to this, lest it overflow. A trial step or a massless
# particle may ask for more.
_MOST_GROWTH = 300.0


def network_at(start: ParticlesT, y: Floats) -> ParticlesT:
    """The particles that the flat vector y of a flow from `start` stands for.

    y holds theta, row by row. Under birth and death it then holds log(mᵢ(t)/mᵢ(0)) for each
    particle, and the masses are rescaled to keep their sum.
    """
    theta, growth = y[: start.theta.size].reshape(start.theta.shape), y[start.theta.size :]
    theta = theta.astype(start.dtype, copy=False)
    if len(growth) == 0:
        return start.moved_to(theta)
    mass = start.mass * np.exp(np.clip(growth, -_MOST_GROWTH, _MOST_GROWTH), dtype=float)
    total, grown_total = start.sum_over_ranks(np.array([start.mass.sum(), mass.sum()]))
    return start.moved_to(theta, mass * (total / grown_total))


def parts_share_a_scale(net: Particles, motion: Motion) -> bool:
    """Whether a flow judges errors in a, w and b against the size of their whole particle.

    Otherwise each part is judged against its own size. A kink's force does not shrink with w, so a
    small w grows by addition, and needs no scale of its own. On the sphere it cannot grow.
    """
    return net.activation.kinked and motion.moves_inner_layer and not motion.sphere


class ParticleField(Field, Generic[ParticlesT]):
    """The field dθ/dt = rate·(v − λθ), and under birth and death d log m/dt = −γ(Ψ − ∫Ψ dρ).

    Args:
        net: The start. The velocity is worked out in its precision.
        forces: What gives v.
        motion: The rates and λ, and whether each w stays on its sphere.
        birth_death: γ.
        blur: See `Forces.flow_velocity`.
        avoids_tips: Whether to raise `Unsuited` once a particle's w and b have all but vanished.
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

        mass_count = net.width if birth_death > 0 else 0
        self.start = np.append(net.theta, np.zeros(mass_count))
        self.moving = np.append(np.tile(self.rates > 0, net.width), np.ones(mass_count, bool))
        kinds = net.layout.by_column((0, 0, 0) if parts_share_a_scale(net, motion) else (0, 1, 2))
        self.parts = (kinds.astype(np.intp) * net.width + np.arange(net.width)[:, None]).ravel()

    def velocity(self, y: Floats) -> Floats:
        net, theta = network_at(self.net, y), self._theta(y)
        if self.tip_sizes is not None and (self._inner_sizes(theta) < self.tip_sizes).any():
            raise Unsuited
        force = self.forces.flow_velocity(net, self.blur)
        drift = force - self.decay * theta
        if self.is_constrained:
            w, w_drift = theta[:, net.layout.columns["w"]], drift[:, net.layout.columns["w"]]
            for _ in range(2):  # the second pass removes the rounding of a large radial force
                w_drift -= w * _ratio((w * w_drift).sum(axis=1), (w * w).sum(axis=1))[:, None]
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
        """For each entry of y, a distance over which the velocity stays smooth.

        The force is a polynomial in a. It depends on w and b only through z = w·x + b, so those two
        share the length of (w, b).
        """
        theta = self._theta(y)
        distances = np.empty_like(theta)
        distances[:] = self._inner_sizes(theta)[:, None]
        distances[:, self.net.layout.columns["a"]] = np.linalg.norm(theta, axis=1, keepdims=True)
        distances[distances == 0] = distances.max() or 1.0
        return np.append(distances, np.ones(len(y) - theta.size))

    def _inner_sizes(self, theta: Floats) -> Floats:
        """The length of (w, b) for each particle."""
        return np.asarray(np.linalg.norm(theta[:, self.net.layout.columns["a"].stop :], axis=1))

    def _theta(self, y: Floats) -> Floats:
        return y[: self.net.theta.size].reshape(self.net.theta.shape)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """top/bottom, or 0 where the bottom is 0, as for a particle whose sphere is a point."""
    return np.divide(top, bottom, out=np.zeros_like(bottom), where=bottom != 0)
