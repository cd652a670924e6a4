"""The Hessian of a network's prediction, which is block diagonal with a block for each particle."""

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Floats
from .._base.differences import derivative
from ..models.activations import Radial, Unit, ridge_activation
from ..models.network import Network, checked_network


def hessian_blocks(net: Network, x: ArrayLike) -> Floats:
    """The second derivatives ∂²f(x)/∂θᵢ∂θᵢ of the prediction at one input x, for each particle.

    For a ridge unit, block i is α mᵢ times the following: 0 between a and a, σ′ x between a and w,
    and a σ″ x xᵀ between w and w. If there is a bias, b counts as the last entry of w, and x ends
    in a 1. The entries of frozen parts are zero.

    Returns:
        An array of shape (N, D, D), or (c, N, D, D) for a network with c outputs.
    """
    point = check.floats("x", x, np.float64)
    if point.shape not in ((checked_network("net", net).dim,), (1, net.dim)):
        raise ValueError(f"x must be one input, of shape ({net.dim},), not {point.shape}")
    (width, columns), outputs = net.theta.shape, net.outputs or 1
    check.fits_in_memory(
        f"the blocks of {width:,} particles",
        (8.0 + net.dtype.itemsize * outputs) * width * columns**2,
        "hessian gives products with the loss's Hessian without them",
    )
    gradients, hessians = _unit_derivatives(net.in_float64(), check.finite("x", point).ravel())
    weight, moving = net.alpha * net.mass[:, None], net.layout.by_column(net.layout.rates())
    gradients *= weight * moving[outputs:] * moving[0]
    hessians *= np.outer(moving[outputs:], moving[outputs:])
    blocks = np.zeros((outputs, width, columns, columns), net.dtype)
    for c, block in enumerate(blocks):
        block[:, c, outputs:] = block[:, outputs:, c] = gradients
        np.multiply(
            hessians, (weight * net.theta[:, [c]])[:, None], out=block[:, outputs:, outputs:]
        )
    return blocks[0] if net.outputs is None else blocks


def _unit_derivatives(net: Network, x: Floats) -> tuple[Floats, Floats]:
    """The gradient and the Hessian of each φ(x, ·) in its inner weights."""
    unit, w = net.activation, net.w
    if isinstance(unit, Radial):
        values, log_gradients = net.unit_values(x[None]).T, (x - w) / unit.scale**2
        hessians = (
            log_gradients[:, :, None] * log_gradients[:, None] - np.eye(net.dim) / unit.scale**2
        )
        return values * log_gradients, values[:, None] * hessians
    if isinstance(unit, Unit):
        scale = (float(np.abs(w).mean()) or 1.0) / 10

        def hessian_along(axis: Floats) -> Floats:
            return derivative(lambda h: unit.inner_gradients(x[None], w + h * axis)[0], scale)

        hessians = np.stack([hessian_along(axis) for axis in np.eye(w.shape[1])], axis=1)
        return unit.inner_gradients(x[None], w)[0].astype(float), (hessians + hessians.mT) / 2
    inputs = np.append(x, 1.0) if net.has_bias else x
    z = np.einsum("ik,k->i", net.theta[:, net.outputs or 1 :], inputs)
    sigma = ridge_activation(unit)
    return np.outer(sigma(z, 1), inputs), sigma(z, 2)[:, None, None] * np.outer(inputs, inputs)
