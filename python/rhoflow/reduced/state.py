"""The state of the reduced equations, and how a network or a law is reduced to it."""

import math
from typing import Self

import numpy as np

from .._base import checks as check
from .._base.checks import Floats
from .._base.stored import stored_as
from ..data.populations import Population
from ..models.infinite_network import InfiniteNetwork, Model, checked_model
from ..models.network import Network
from ..models.particles import Particles


@stored_as("reduced.Reduced")
class Reduced(Particles):
    """Particles whose `w` holds reduced coordinates, and not weights.

    The coordinates are the radii (r,) or (r₁, r₂) for `two_gaussians`, and (u, s) for
    `multi_index`. To start from coordinates of your choice, make one as you would a `Network`. It
    holds the law of w only up to a symmetry, so it cannot predict.
    """

    @classmethod
    def _like(cls, net: Particles, coordinates: Floats) -> Self:
        """The network's particles, with these coordinates in place of w."""
        settings = {name: getattr(net, name) for name in ("activation", "alpha", "trainable")}
        return cls(net.a.reshape(-1), coordinates, net.b, mass=net.given_mass, **settings)


def reduced_start(
    start: Model | Reduced, data: Population, kept: int, blocks: list[float], width: int
) -> Reduced:
    """Check a dynamic's `start`, and turn it into a `Reduced` state.

    Args:
        start: A law, a network, or a state that is reduced already.
        data: The population.
        kept: The number of leading entries of w that stay as they are.
        blocks: The sizes of the blocks of w that follow, each of which is replaced by its length.
            At dim=inf they are shares of the axes, and a law's own dimension sets only the scale of
            its w, which is w_std √dim.
        width: The number of particles that stand for a law.
    """
    if not isinstance(start, Reduced):
        checked_model("start", start)
    if not data.loss.is_quadratic or (start.outputs or 1) != 1 or not start.activation.ridge:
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
    """Quasi-Monte Carlo particles of the law: a network for a and b, and reduced coordinates."""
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


def with_positive_lengths(state: Reduced, first: int) -> Reduced:
    """The state with the absolute values of its lengths, which are w's columns from `first` on.

    The flow may take a length through zero, and it then stands for its absolute value.
    """
    theta = state.theta.copy()
    lengths = theta[:, state.layout.columns["w"]][:, first:]
    np.abs(lengths, out=lengths)
    return state.moved_to(theta)
