"""Products with the Jacobian J = ∂f/∂θ of a network's predictions, without forming J."""

import numpy as np

from .. import _core
from .._base.checks import Floats
from ..models.activations import NonRidge, Unit
from ..models.network import Network
from .gaussian.units import as_sources


def pull_back(net: Network, X: Floats, u: Floats, *, inner: bool = True) -> Floats:
    """The velocity that given residuals cause: the mean of u·∇σ*(x; θᵢ)/α over the samples.

    For particle i this is the product Jᵀu, divided by n α² mᵢ.

    Args:
        net: The network.
        X: The inputs, (n, d).
        u: Their residuals, (n, c).
        inner: Whether the columns of w and b are wanted. Those of a always are.

    Returns:
        An array with the shape of `net.theta`.
    """
    if isinstance(net.activation, Unit):
        sums = net.activation.pull_back(X, net.w, net.a_matrix, u, inner=inner)
        return (sums / (net.alpha * len(X))).astype(net.dtype)
    return net.with_native_activation(
        lambda sigma: net.native.velocity(sigma, as_sources(X, u), inner)
    )


def inner_gradients(net: Network, X: Floats) -> Floats:
    """∂φ(x; wᵢ)/∂wᵢ for units that are not ridges. It is (n, N, p), so pass only a few inputs."""
    assert isinstance(net.activation, NonRidge)
    return net.activation.inner_gradients(X, net.w)


def with_ones(net: Network, X: Floats) -> Floats:
    """The inputs, followed by a column of ones if the network has a bias."""
    return np.column_stack([X, np.ones(len(X), X.dtype)]) if net.has_bias else X


def push_forward(net: Network, X: Floats, direction: Floats) -> Floats:
    """The product Jv: the derivative of the predictions, (n, c), along a direction v in theta."""
    if isinstance(net.activation, Unit):
        a, w = net.layout.columns["a"], net.layout.columns["w"]
        weight = net.alpha * net.mass[:, None]
        outer = net.activation.weighted_sum(X, net.w, weight * direction[:, a])
        inner = net.activation.weighted_sum_change(X, net.w, weight * net.a_matrix, direction[:, w])
        return np.asarray(outer + inner, net.dtype)
    data = _core.Data(X, None, _core.Loss.square)
    return net.with_native_activation(
        lambda sigma: net.native.prediction_change(sigma, data, direction)
    )
