"""Two Gaussians: the PDE for the radius r, or for the radii r₁, r₂ in and out of the subspace.

With w spread evenly over its spheres, the correlation of two units' inputs in class y is
p p′ c₁ + q q′ c₂. Here (p, q) = (τr₁, r₂)/s with τ = 1 + yΔ and s² = τ²r₁² + r₂², and c₁, c₂ are
the cosines of random directions. Mehler's formula then factors, U = a a′ Σ Φ Φ′, into the features

    Φⱼₗ = √(C(j + l, j) E c₁ʲ E c₂ˡ) h_(j+l)(b, s) pʲ qˡ,    j and l even,

so a step costs O(N), and L is the mean over the classes of ½‖α Σ m a Φ − y e₀₀‖².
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
from .state import Reduced, reduce, with_positive_lengths

_NEGLIGIBLE = 1e-8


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
    """The mean-field PDE in (a, b, r), or in (a, b, r₁, r₂) if only some axes are informative.

    Args:
        start: A law, which becomes `width` quasi-Monte Carlo particles; a network, whose particles'
            radii are taken; or a `Reduced` state.
        data: Its `dim` may be inf.
        t: The end time.
        width: A power of two.
        tol: As for `gradient_flow`, and so are the other options.

    Returns:
        A run of `Reduced` states, whose `w` holds the radii.
    """
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint))
    check.instance("data", data, TwoGaussians)
    rest = (1 if math.isinf(data.dim) else data.dim) - data.informative
    blocks = [data.informative, rest] if rest else [data.informative]
    objective = _Radii(data.delta, [math.inf] * len(blocks) if math.isinf(data.dim) else blocks)
    state = reduce(start, data, 0, blocks, width)
    motion = Motion.of(state, rates, weight_decay, sphere=sphere)
    settings = FlowSettings.of(state, t, tol, method, motion, schedule, birth_death)
    view = partial(with_positive_lengths, first=0)
    return particle_flow("reduced PDE", call, settings, objective, view, objective.score)


def _cosine_moments(dim: float, degree: int) -> Floats:
    """E cᵏ for k = 0, 2, 4, …"""
    k = np.arange(2, degree + 1, 2)
    return np.append(1.0, np.cumprod((k - 1) / (dim + k - 2)))


class _Radii(Forces[Reduced]):
    """The `Forces` on particles (a, r₁, r₂, b)."""

    def __init__(self, delta: float, dims: list[float]) -> None:
        # Averaging over a sphere damps high degrees, but hardly so on a line or a circle.
        self.delta, self.most = delta, 1024 if sum(dims) <= 2 and len(dims) == 1 else 96
        first = _cosine_moments(dims[0], self.most)
        second = _cosine_moments(dims[1], self.most) if len(dims) > 1 else np.ones(1)
        terms = [
            (2 * i, 2 * j, math.comb(2 * i + 2 * j, 2 * i) * one * other)
            for i, one in enumerate(first)
            for j, other in enumerate(second[: len(first) - i])
        ]
        # p² + q² = 1, so (pʲ qˡ)² is at most jʲ lˡ / (j + l)^(j + l).
        terms = [
            (j, k, w) for j, k, w in terms if w * (j**j * k**k / (j + k) ** (j + k)) > _NEGLIGIBLE
        ]
        self.first, self.second, weights = map(np.array, zip(*terms, strict=True))
        self.weights, self.degrees = np.sqrt(weights.astype(float)), self.first + self.second

    def score(self, net: Particles) -> dict[str, float]:
        squares = sum(np.square(self._class(net, y)[0]) for y in (1, -1)) / np.array(4)
        loss = float(squares.sum())
        # For a kink, what the series leaves out is about half of what its upper half holds.
        upper = squares[self.degrees > self.most // 2].sum()
        if self.degrees.max() == self.most and upper > 2e-3 * max(loss, 1):
            raise ValueError(
                "in so few dimensions these units are too sharp for the reduced equations; use "
                "mean_field or gradient_flow"
            )
        return {"loss": loss}

    def probe_predictions(self, net: Particles) -> Floats:
        residuals = np.concatenate([self._class(net, y)[0] for y in (1, -1)])
        return np.asarray(residuals * math.sqrt(len(residuals) / 2))

    def flow_velocity(self, net: Particles, blur: float) -> Floats:
        j, k, n = self.first, self.second, self.degrees
        total = np.zeros((net.width, 4))  # a, r₁, r₂, b
        for y in (1, -1):
            residual, h, s, p, q = self._class(net, y, blur)
            u, pj, qk = residual * self.weights / (2 * net.alpha), p[:, j], q[:, k]
            monomials, own = pj * qk * u, h[:, n]
            # As in series.pull_by_moments, with the unit vector e = (p, q).
            stretching = (h[:, n + 2] * monomials) @ np.sqrt((n + 1) * (n + 2))
            along_p = (own * p[:, np.maximum(j - 1, 0)] * qk) @ (u * j)
            along_q = (own * pj * q[:, np.maximum(k - 1, 0)]) @ (u * k)
            total[:, 0] += (own * monomials).sum(axis=1)
            total[:, 1] += net.a / s * (along_p + stretching * p[:, 1]) * (1 + y * self.delta)
            total[:, 2] += net.a / s * (along_q + stretching * q[:, 1])
            total[:, 3] += net.a / s * ((h[:, n + 1] * monomials) @ np.sqrt(n + 1))
        return total[:, [True, True, net.dim == 2, net.b is not None]]

    def _class(
        self, net: Particles, y: int, blur: float = 0.0
    ) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """The residual's features; and for each particle h, s and the powers of p and q."""
        inside = (1 + y * self.delta) * net.w[:, 0].astype(float)
        outside = net.w[:, 1].astype(float) if net.dim == 2 else np.zeros(net.width)
        lengths = np.hypot(inside, outside)
        s = np.maximum(lengths, hermite.least_spread(ridge_activation(net.activation), blur))
        m, degree = np.zeros(net.width) if net.b is None else net.b, int(self.degrees.max()) + 2
        h = hermite.corrected_coefficients(ridge_activation(net.activation), m, s, lengths, degree)
        p, q = (np.vander(part / s, degree, increasing=True) for part in (inside, outside))
        units = h[:, self.degrees] * p[:, self.first] * q[:, self.second]
        residual = -net.alpha * self.weights * np.einsum("i,it->t", net.mass * net.a, units)
        residual[0] += y
        return residual, h, s, p, q
