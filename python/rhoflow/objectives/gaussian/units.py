"""What the formulas for pairs of units take and give."""

from typing import NamedTuple

import numpy as np

from ... import _core
from ..._base.checks import Floats
from ..._base.native import Cloud, NativeActivation, sized
from ...models.activations import Activation, AnyUnit, ridge_activation


class NoExactRoute(TypeError, ValueError):
    """There is no formula for this on a population."""

    def __str__(self) -> str:
        return f"{self.args[0]}; use a finite sample of the population, from .sample(n)"


class Units(NamedTuple):
    """`weights` is (N, outputs): a for the units that feel a force, α m a for its sources."""

    sigma: AnyUnit
    w: Floats
    b: Floats
    weights: Floats
    blur: float = 0.0  # see `Forces.flow_velocity`
    whole_series: bool = False  # refuse a Hermite series that would have to be cut short

    @property
    def ridge_sigma(self) -> Activation:
        """σ, for the formulas that hold only for ridge units."""
        return ridge_activation(self.sigma)


class Pull(NamedTuple):
    """E[φᵢ g] for the sources' sum g, (N, outputs); and the gradient of aᵢ·E[φᵢ g]."""

    value: Floats
    w: Floats
    b: Floats


def dots(left: Floats, right: Floats) -> Floats:
    """Row by row, as a column."""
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
    """Σⱼ yⱼ F(pᵢ·xⱼ) beside Σⱼ (aᵢ·yⱼ) F′(pᵢ·xⱼ) xⱼ, without the matrix of pairs.

    That is a network's velocity under the correlation loss, so the tile kernel does it.
    """
    pack: type[Cloud] = sized("Cloud", p.itemsize)
    cloud = pack(np.hstack([a, p], dtype=p.dtype), a.shape[1], False, 1 / count, None)
    return cloud.velocity(function, sources, inner)


def as_sources(x: Floats, y: Floats) -> _core.Data:
    return _core.Data(
        np.ascontiguousarray(x), y.astype(np.float64, order="C"), _core.Loss.correlation
    )
