"""The mean-field PDE for two Gaussians, reduced to the lengths of w.

By symmetry only the radius r = ‖w‖ matters. If only some axes are informative, there are two radii:
r₁ within their subspace and r₂ outside it.

With w spread evenly over its spheres, the correlation of two units' inputs in class y is p p′ c₁ +
q q′ c₂. Here (p, q) = (τr₁, r₂)/s with τ = 1 + yΔ and s² = τ²r₁² + r₂², and c₁, c₂ are the cosines
between random directions. Mehler's formula then factors as U = a a′ Σ Φ Φ′, with the features

    Φⱼₗ = √(C(j + l, j) E c₁ʲ E c₂ˡ) h_(j+l)(b, s) pʲ qˡ,    j and l even,

where the h are Hermite coefficients. So a step costs O(N). L is the mean over the classes of ½‖α Σ
m a Φ − y e₀₀‖², where e₀₀ selects the constant feature.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Floats
from .._base.schedules import OfTime
from ..data.populations import TwoGaussians
from ..models.activations import ridge_activation
from ..models.infinite_network import Model
from ..models.layout import PerPart
from ..models.particles import Particles
from ..objectives import Forces
from ..objectives.gaussian import hermite
from ..runs.call import Call
from ..runs.dynamic import dynamic
from ..runs.options import DEFAULT_RECORDS, Observers, RunOptions
from ..runs.run import Run
from ..runs.saving.archive import PathLike
from ..training.flow_settings import FlowSettings
from ..training.gradient_flow import particle_flow
from ..training.motion import Motion
from .state import Reduced, reduced_start, with_positive_lengths

_NEGLIGIBLE = 1e-8  # a feature whose square is bounded by this share of its h² is left out
# The last degree of the series. Averaging over a sphere damps high degrees, but hardly so on a
# line or a circle, which need the larger one.
_DEGREE, _DEGREE_ON_A_CIRCLE = 96, 1024
_MOST_TAIL = 2e-3  # of the loss, or of 1 if that is more, in the upper half of the degrees


@dynamic("reduced.two_gaussians")
def two_gaussians(
    start: Model | Reduced,
    data: TwoGaussians,
    t: float,
    *,
    width: int = 128,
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
    """Solve the mean-field PDE for a `TwoGaussians` population, in the lengths of w alone.

    A particle is (a, r, b) with r = ‖w‖. If only some axes are informative it is (a, r₁, r₂, b),
    with the lengths of w along those axes and along the others.

    Args:
        start: An `InfiniteNetwork`, whose law becomes `width` quasi-Monte Carlo particles; a
            network, whose particles' radii are taken; or a `Reduced` state.
        data: The population. Its `dim` may be inf.
        t: The end time.
        width: The number of particles that stand for a law, a power of two.
        tol: The error allowed. It and the other options are as for `gradient_flow`.

    Returns:
        A run of `Reduced` states, whose `w` holds the radii.
    """
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint))
    check.instance("data", data, TwoGaussians)
    rest = (1 if math.isinf(data.dim) else data.dim) - data.informative
    blocks = [data.informative, rest] if rest else [data.informative]
    objective = _RadiiForces(
        data.delta, [math.inf] * len(blocks) if math.isinf(data.dim) else blocks
    )
    state = reduced_start(start, data, 0, blocks, width)
    motion = Motion.of(state, rates, weight_decay, sphere=sphere)
    settings = FlowSettings.of(state, t, tol, method, motion, schedule, birth_death)
    view = partial(with_positive_lengths, first=0)
    return particle_flow("reduced PDE", call, settings, objective, view, objective.score)


def _cosine_moments(dim: float, degree: int) -> Floats:
    """E cᵏ for even k up to the degree, where c is the cosine between two random directions."""
    k = np.arange(2, degree + 1, 2)
    return np.append(1.0, np.cumprod((k - 1) / (dim + k - 2)))


class _RadiiForces(Forces[Reduced]):
    """The forces on particles (a, r₁, r₂, b), by the module's series of features Φⱼₗ.

    Args:
        delta: The population's Δ.
        dims: The dimension of the subspace of each radius, which may be inf.

    Attributes:
        p_powers: The j of each feature that is kept. `q_powers` holds its l, and `degrees` j + l.
        weights: The square root that multiplies each feature.
    """

    def __init__(self, delta: float, dims: list[float]) -> None:
        self.delta = delta
        self.last_degree = _DEGREE_ON_A_CIRCLE if sum(dims) <= 2 and len(dims) == 1 else _DEGREE
        first = _cosine_moments(dims[0], self.last_degree)
        second = _cosine_moments(dims[1], self.last_degree) if len(dims) > 1 else np.ones(1)
        terms = [
            (2 * i, 2 * j, math.comb(2 * i + 2 * j, 2 * i) * one * other)
            for i, one in enumerate(first)
            for j, other in enumerate(second[: len(first) - i])
        ]
        # p² + q² = 1, so (pʲ qˡ)² is at most jʲ lˡ / (j + l)^(j + l).
        terms = [
            (j, k, w) for j, k, w in terms if w * (j**j * k**k / (j + k) ** (j + k)) > _NEGLIGIBLE
        ]
        self.p_powers, self.q_powers, weights = map(np.array, zip(*terms, strict=True))
        self.weights, self.degrees = np.sqrt(weights.astype(float)), self.p_powers + self.q_powers

    def score(self, net: Particles) -> dict[str, float]:
        squares = sum(np.square(self._expand_class(net, y)[0]) for y in (1, -1)) / np.array(4)
        loss = float(squares.sum())
        # For a kink, what the series leaves out is about half of what its upper half holds.
        upper = squares[self.degrees > self.last_degree // 2].sum()
        if self.degrees.max() == self.last_degree and upper > _MOST_TAIL * max(loss, 1):
            raise ValueError(
                "in so few dimensions these units are too sharp for the reduced equations; use "
                "mean_field or gradient_flow"
            )
        return {"loss": loss}

    def probe_predictions(self, net: Particles) -> Floats:
        residuals = np.concatenate([self._expand_class(net, y)[0] for y in (1, -1)])
        return np.asarray(residuals * math.sqrt(len(residuals) / 2))

    def flow_velocity(self, net: Particles, blur: float) -> Floats:
        j, k, n = self.p_powers, self.q_powers, self.degrees
        total = np.zeros((net.width, 4))  # a, r₁, r₂, b
        for y in (1, -1):
            residual, h, s, p, q = self._expand_class(net, y, blur)
            u, pj, qk = residual * self.weights / (2 * net.alpha), p[:, j], q[:, k]
            monomials, own = pj * qk * u, h[:, n]
            # As in series.force_from_moments, with the unit vector e = (p, q).
            radial = (h[:, n + 2] * monomials) @ np.sqrt((n + 1) * (n + 2))
            along_p = (own * p[:, np.maximum(j - 1, 0)] * qk) @ (u * j)
            along_q = (own * pj * q[:, np.maximum(k - 1, 0)]) @ (u * k)
            total[:, 0] += (own * monomials).sum(axis=1)
            total[:, 1] += net.a / s * (along_p + radial * p[:, 1]) * (1 + y * self.delta)
            total[:, 2] += net.a / s * (along_q + radial * q[:, 1])
            total[:, 3] += net.a / s * ((h[:, n + 1] * monomials) @ np.sqrt(n + 1))
        return total[:, [True, True, net.dim == 2, net.b is not None]]

    def _expand_class(
        self, net: Particles, y: int, blur: float = 0.0
    ) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """In class y: the residual's features, and each particle's h, s and powers of p and q."""
        inside = (1 + y * self.delta) * net.w[:, 0].astype(float)
        outside = net.w[:, 1].astype(float) if net.dim == 2 else np.zeros(net.width)
        lengths = np.hypot(inside, outside)
        s = np.maximum(lengths, hermite.least_spread(ridge_activation(net.activation), blur))
        m, degree = np.zeros(net.width) if net.b is None else net.b, int(self.degrees.max()) + 2
        h = hermite.corrected_coefficients(ridge_activation(net.activation), m, s, lengths, degree)
        p, q = (np.vander(part / s, degree, increasing=True) for part in (inside, outside))
        units = h[:, self.degrees] * p[:, self.p_powers] * q[:, self.q_powers]
        residual = -net.alpha * self.weights * np.einsum("i,it->t", net.mass * net.a, units)
        residual[0] += y
        return residual, h, s, p, q
