"""Products with a network's Jacobian, which is never formed whole."""

import numpy as np

from .. import _core
from .._base.checks import Floats
from ..models.activations import NonRidge, Unit
from ..models.network import Network
from .gaussian.units import as_sources


def pull_back(net: Network, X: Floats, u: Floats, *, inner: bool = True) -> Floats:
    """E[u·∇σ*]/α over the rows, laid out as theta: the velocity that residuals u, (n, c), give."""
    if isinstance(net.activation, Unit):
        pulled = net.activation.pull_back(X, net.w, net.a_matrix, u, inner=inner)
        return (pulled / (net.alpha * len(X))).astype(net.dtype)
    return net.with_native_activation(
        lambda sigma: net.native.velocity(sigma, as_sources(X, u), inner)
    )


def inner_gradients(net: Network, X: Floats) -> Floats:
    """∂φᵢ/∂wᵢ for a few rows, (n, N, p), of units that are no ridges."""
    assert isinstance(net.activation, NonRidge)
    return net.activation.inner_gradients(X, net.w)


def with_ones(net: Network, X: Floats) -> Floats:
    return np.column_stack([X, np.ones(len(X), X.dtype)]) if net.has_bias else X


def push_forward(net: Network, X: Floats, direction: Floats) -> Floats:
    """How the predictions, (n, c), change as theta moves along a direction."""
    if isinstance(net.activation, Unit):
        a, w, weight = (
            net.layout.columns["a"],
            net.layout.columns["w"],
            net.alpha * net.mass[:, None],
        )
        outer = net.activation.weighted_sum(X, net.w, weight * direction[:, a])
        inner = net.activation.weighted_sum_change(X, net.w, weight * net.a_matrix, direction[:, w])
        return np.asarray(outer + inner, net.dtype)
    data = _core.Data(X, None, _core.Loss.square)
    return net.with_native_activation(
        lambda sigma: net.native.prediction_change(sigma, data, direction)
    )
