"""Units in the form that the pair formulas take, and sums over pairs by the tile kernel."""

from typing import NamedTuple

import numpy as np

from ... import _core
from ..._base.checks import Floats
from ..._base.native import Cloud, NativeActivation, sized
from ...models.activations import Activation, AnyUnit, ridge_activation


class NoExactRoute(TypeError, ValueError):
    """Raised when a quantity has no exact formula on a population. Its argument says why."""

    def __str__(self) -> str:
        return f"{self.args[0]}; use a finite sample of the population, from .sample(n)"


class Units(NamedTuple):
    """N units of one kind, as the targets or the sources of a pair force.

    Attributes:
        sigma: Their activation.
        w: Their inner weights, (N, d).
        b: Their biases, (N,), which are zeros for a network that has none.
        weights: Their output weights, (N, c): a for targets, and α m a for sources.
        blur: The distance from w = 0 within which a kink is smoothed; see `Forces.flow_velocity`.
        needs_exact_series: Whether to refuse a Hermite series that would have to be cut short.
    """

    sigma: AnyUnit
    w: Floats
    b: Floats
    weights: Floats
    blur: float = 0.0
    needs_exact_series: bool = False

    @property
    def ridge_sigma(self) -> Activation:
        """σ, for the formulas that hold only for ridge units."""
        return ridge_activation(self.sigma)


def dots(left: Floats, right: Floats) -> Floats:
    """The dot product of each row of `left` with the same row of `right`, as a column, (N, 1)."""
    return np.asarray(np.einsum("ik,ik->i", left, right))[:, None]


def tile_sums(
    function: NativeActivation,
    p: Floats,
    a: Floats,
    sources: _core.Data,
    count: int,
    *,
    inner: bool,
) -> Floats:
    """Sums of a function F over all pairs of a point pᵢ and a source (xⱼ, yⱼ), with no matrix.

    They are a network's velocity under the correlation loss, so the tile kernel computes them.

    Args:
        function: F.
        p: The points, (N, d).
        a: Their weights, (N, c).
        sources: From `as_sources`.
        count: The number of sources.
        inner: Whether the last d columns of the result are wanted.

    Returns:
        Σⱼ yⱼ F(pᵢ·xⱼ) in the first c columns, and Σⱼ (aᵢ·yⱼ) F′(pᵢ·xⱼ) xⱼ in the last d.
    """
    pack: type[Cloud] = sized("Cloud", p.itemsize)
    cloud = pack(np.hstack([a, p], dtype=p.dtype), a.shape[1], False, 1 / count, None)
    return cloud.velocity(function, sources, inner)


def as_sources(x: Floats, y: Floats) -> _core.Data:
    """Points x, (M, d), with weights y, (M, c), as core data whose residuals are always y."""
    return _core.Data(
        np.ascontiguousarray(x), y.astype(np.float64, order="C"), _core.Loss.correlation
    )
