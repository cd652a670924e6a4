"""The mean-field flow for a multi-index target, in the limit d = ∞.

The target depends on k coordinates z of the input. A particle keeps its weights u on those axes,
and the length s of its other weights. The other axes add a Gaussian sG to its pre-activation, so
its unit is E σ(u·z + b + sG).
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.arrays import rms
from .._base.checks import Floats
from .._base.schedules import OfTime
from ..data.populations import MultiIndex
from ..models.activations import ridge_activation
from ..models.infinite_network import Model
from ..models.layout import PerPart
from ..models.particles import Particles
from ..objectives import Forces, corners, link_of
from ..objectives.gaussian import hermite
from ..objectives.gaussian.units import Units
from ..objectives.on_gaussians import Component, GaussianForces
from ..runs.call import Call
from ..runs.dynamic import dynamic
from ..runs.options import DEFAULT_RECORDS, Observers, RunOptions
from ..runs.run import Run
from ..runs.saving.archive import PathLike
from ..training.flow_settings import FlowSettings
from ..training.gradient_flow import particle_flow
from ..training.motion import Motion
from .state import Reduced, reduced_start, with_positive_lengths

_PROBE_POINTS = 64  # values of z at which a flow on Gaussian inputs judges its error


@dynamic("reduced.multi_index")
def multi_index(
    start: Model | Reduced,
    data: MultiIndex,
    t: float,
    *,
    width: int = 256,
    tol: float = 1e-4,
    method: str = "auto",
    birth_death: float = 0.0,
    schedule: OfTime | None = None,
    weight_decay: PerPart = 0.0,
    rates: PerPart = 1.0,
    sphere: bool = False,
    record: int | ArrayLike = DEFAULT_RECORDS,
    observe: Observers[Reduced] | None = None,
    until: Callable[[Reduced], Any] | None = None,
    keep: bool = False,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
) -> Run[Reduced]:
    """Follow the mean-field flow for a `MultiIndex` population, in k + 1 coordinates of w.

    They are u, the weights on the k relevant axes, and s, the length of the other weights. The
    equations are those of d = ∞. A finite `data.dim` affects only the start, where it gives u ~
    N(0, w_std²), while dim=inf gives u = 0.

    Args:
        start: An `InfiniteNetwork`, whose law becomes `width` quasi-Monte Carlo particles; a
            network, whose particles are reduced; or a `Reduced` state.
        data: The population. Its `dim` may be inf.
        t: The end time.
        width: The number of particles that stand for a law, a power of two.
        tol: The error allowed. It and the other options are as for `gradient_flow`.

    Returns:
        A run of `Reduced` states, whose `w` holds (u, s).
    """
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint))
    k = check.instance("data", data, MultiIndex).k
    state = reduced_start(start, data, k, [1 if math.isinf(data.dim) else data.dim - k], width)
    objective: Forces[Reduced] = (
        _OnCorners(data) if data.inputs == "hypercube" else _OnGaussians(data)
    )
    motion = Motion.of(state, rates, weight_decay, sphere=sphere)
    settings = FlowSettings.of(state, t, tol, method, motion, schedule, birth_death)
    view = partial(with_positive_lengths, first=k)
    return particle_flow("reduced flow", call, settings, objective, view, objective.score)


def _unit_coefficients(net: Particles, z: Floats) -> tuple[Floats, Floats]:
    """The Hermite coefficients h₀, h₁, h₂ of σ(u·z + b + sG) in G, and the spreads that they use.

    The coefficients are (3, particles, points), and h₀ is the unit's value. The spreads are |s|,
    raised to `hermite.least_spread`.
    """
    m = np.einsum("ik,nk->in", net.w[:, :-1], z) + (0 if net.b is None else net.b[:, None])
    sigma, lengths = ridge_activation(net.activation), np.abs(net.w[:, -1])
    s = np.maximum(lengths, hermite.least_spread(sigma)).astype(float)
    h = hermite.corrected_coefficients(
        sigma, m.ravel(), s.repeat(len(z)), lengths.repeat(len(z)), 2
    )
    return h.T.reshape(3, *m.shape), s


def _predict(net: Particles, units: Floats) -> Floats:
    """The predictions α Σᵢ mᵢ aᵢ φᵢ, from the units' values, (particles, points)."""
    return np.asarray(net.alpha * np.einsum("i,in->n", net.mass * net.a, units))


class _OnCorners(Forces[Reduced]):
    """The forces on particles (a, u, s, b) for z on a hypercube, as a sum over its corners."""

    def __init__(self, data: MultiIndex) -> None:
        self.z, self.noise_floor = corners(data.k), data.noise**2 / 2
        self.y = data.link_at(self.z)
        self.scale = rms(self.y) or 1.0

    def probe_predictions(self, net: Particles) -> Floats:
        return _predict(net, _unit_coefficients(net, self.z)[0][0])

    def score(self, net: Particles) -> dict[str, float]:
        return {
            "loss": float(np.square(self.y - self.probe_predictions(net)).mean()) / 2
            + self.noise_floor
        }

    def flow_velocity(self, net: Particles, blur: float) -> Floats:
        h, s = _unit_coefficients(net, self.z)
        u = (self.y - _predict(net, h[0])) / (len(self.y) * net.alpha)
        # E σ′ = h₁/s, and the derivative in s is √2 h₂/s.
        slopes, gain = h[1] * u, (net.a / s)[:, None]
        along_s = math.sqrt(2) * np.einsum("in,n->i", h[2], u) * net.w[:, -1] / s
        inner = np.column_stack(
            [np.einsum("in,nk->ik", slopes, self.z), along_s, slopes.sum(axis=1)]
        )
        along_a = np.einsum("in,n->i", h[0], u)
        return np.column_stack([along_a, gain * inner])[:, : net.theta.shape[1]]


class _OnGaussians(GaussianForces[Reduced]):
    """The forces on particles (a, u, s, b) for Gaussian z, by the formulas for pairs of units.

    At d = ∞ the irrelevant weights of two particles are orthogonal. So the pair formulas work in k
    + 2 dimensions, with w = (u, s, 0) for a unit that feels a force and (u, 0, s) for a source.
    """

    def __init__(self, data: MultiIndex) -> None:
        super().__init__(data, [Component(1, np.ones(data.k + 2), link_of(data))], data.noise)
        self.z = np.random.default_rng(0).normal(size=(_PROBE_POINTS, data.k))

    def probe_predictions(self, net: Particles) -> Floats:
        return _predict(net, _unit_coefficients(net, self.z)[0][0])

    def _as_velocity(self, net: Particles, force: Floats) -> Floats:
        return super()._as_velocity(net, np.delete(force, net.layout.columns["w"].stop, axis=1))

    def _units(self, net: Particles, dtype: type | np.dtype) -> Units:
        units = super()._units(net, dtype)
        return units._replace(w=np.pad(units.w, ((0, 0), (0, 1))))

    def _sources(self, net: Particles, dtype: type | np.dtype) -> Units:
        units = super()._sources(net, dtype)
        return units._replace(w=np.insert(units.w[:, :-1], -1, 0, axis=1))
