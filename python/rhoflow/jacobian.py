"""Products with a network's Jacobian, which is never formed whole."""

import numpy as np

from . import _core
from ._checks import Floats
from .activations import NonRidge, Unit
from .gaussian.units import as_sources
from .network import Network


def pull_back(net: Network, X: Floats, u: Floats, *, inner: bool = True) -> Floats:
    """E[u·∇σ*]/α over the rows, laid out as theta: the velocity that residuals u, (n, c), give."""
    if isinstance(net.activation, Unit):
        pulled = net.activation._pull(X, net.w, net._outer, u, inner=inner)
        return (pulled / (net.alpha * len(X))).astype(net.dtype)
    return net._apply(lambda sigma: net._cloud.velocity(sigma, as_sources(X, u), inner))


def inner_gradients(net: Network, X: Floats) -> Floats:
    """∂φᵢ/∂wᵢ for a few rows, (n, N, p), of units that are no ridges."""
    assert isinstance(net.activation, NonRidge)
    return net.activation._gradients(X, net.w)


def with_ones(net: Network, X: Floats) -> Floats:
    return np.column_stack([X, np.ones(len(X), X.dtype)]) if net.has_bias else X


def push_forward(net: Network, X: Floats, direction: Floats) -> Floats:
    """How the predictions, (n, c), change as theta moves along a direction."""
    if isinstance(net.activation, Unit):
        a, w, weight = net._columns["a"], net._columns["w"], net.alpha * net.mass[:, None]
        outer = net.activation._sum(X, net.w, weight * direction[:, a])
        inner = net.activation._sum_change(X, net.w, weight * net._outer, direction[:, w])
        return np.asarray(outer + inner, net.dtype)
    data = _core.Data(X, None, _core.Loss.square)
    return net._apply(lambda sigma: net._cloud.prediction_change(sigma, data, direction))
