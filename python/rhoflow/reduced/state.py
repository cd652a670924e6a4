"""The states of the reduced equations, and their starts."""

import math
from typing import NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as check
from .._checks import Floats
from ..infinite import InfiniteNetwork, Model, checked_model
from ..network import Network
from ..populations import Population


class Reduced(Network):
    """Particles whose `w` holds reduced coordinates, (r,), (r₁, r₂) or (u, s), and not weights.

    Make one to start from any coordinates, as you would a `Network`.
    """

    _refusal = "a reduced state holds no weights, and is for the function that made it"

    def __call__(self, X: ArrayLike) -> NoReturn:
        raise TypeError("a reduced state holds the law of w up to symmetry, and cannot predict")

    @classmethod
    def _like(cls, net: Network, coordinates: Floats) -> Self:
        """The network's particles, with these in place of w."""
        settings = {name: getattr(net, name) for name in ("activation", "alpha", "trainable")}
        return cls(net.a.reshape(-1), coordinates, net.b, mass=net.given_mass, **settings)


def reduce(start: Model, data: Population, kept: int, blocks: list[float], width: int) -> Reduced:
    """Keep w's first `kept` entries, and take the lengths of the blocks that follow.

    At dim=inf the blocks are shares, and a law's own dimension sets only its scale, w_std √dim.
    """
    checked_model("start", start)
    if data.loss != "square" or (start.outputs or 1) != 1 or not start.activation.ridge:
        raise ValueError(
            "the reduced equations are for the square loss, one output and ridge units"
        )
    if isinstance(start, Reduced):
        if start.dim != kept + len(blocks) or type(start) is not Reduced:
            raise ValueError(
                f"start needs {kept + len(blocks)} reduced coordinates, not {start.dim}"
            )
        return start
    if math.isfinite(data.dim) and start.dim != data.dim:
        raise ValueError(f"data has {data.dim} features, but start takes {start.dim}")

    if isinstance(start, InfiniteNetwork):
        net, w = _quadrature(start, data, kept, blocks, check.integer("width", width, 2))
    else:
        sizes = np.cumsum(blocks)[:-1] * (1 if math.isfinite(data.dim) else start.dim - kept)
        parts = np.hsplit(start.w[:, kept:], np.round(sizes).astype(int))
        net = start
        w = np.column_stack([start.w[:, :kept], *(np.linalg.norm(p, axis=1) for p in parts)])
    return Reduced._like(net, w.astype(float))


def _quadrature(
    model: InfiniteNetwork, data: Population, kept: int, blocks: list[float], width: int
) -> tuple[Network, Floats]:
    from scipy.special import gammaincinv, ndtr

    if callable(model.law) or "w" in (model.law or {}):
        raise ValueError("with a law of your own for w, start from model.sample(width)")
    settings = {
        name: getattr(model, name) for name in ("a_std", "b_std", "alpha", "trainable", "law")
    }
    net = InfiniteNetwork(kept + len(blocks), model.activation, w_std=1.0, **settings).quadrature(
        width, seed=0
    )
    if math.isinf(data.dim):
        lengths = model.w_std * np.sqrt(model.dim * np.array(blocks))
        return net, np.broadcast_to(np.r_[np.zeros(kept), lengths], net.w.shape)
    squares = 2 * gammaincinv(np.maximum(blocks, 1e-9) / 2, ndtr(net.w[:, kept:]))  # χ² quantiles
    return net, model.w_std * np.column_stack([net.w[:, :kept], np.sqrt(squares)])


def with_positive_lengths(state: Network, first: int) -> Network:
    """A length that the flow took through zero stands for its absolute value."""
    theta = state.theta.copy()
    lengths = theta[:, state._columns["w"]][:, first:]
    np.abs(lengths, out=lengths)
    return state._moved_to(theta)
