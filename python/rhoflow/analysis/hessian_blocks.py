"""The Hessian of the network itself, which has a block for each particle and nothing else."""

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Floats
from .._base.differences import derivative
from ..models.activations import Radial, Unit, ridge_activation
from ..models.network import Network, checked_network


def hessian_blocks(net: Network, x: ArrayLike) -> Floats:
    """∂²f(x)/∂θᵢ∂θᵢ at one input x: (N, D, D), or (c, N, D, D) for c outputs.

    With the factor α mᵢ, the output–output part is 0, the mixed part is σ′ x, and the inner–inner
    part is a σ″ x xᵀ, where x ends in a 1 if there is a bias. Frozen parts are zero.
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
    slopes, bends = _unit_derivatives(net.in_float64(), check.finite("x", point).ravel())
    weight, moving = net.alpha * net.mass[:, None], net.layout.by_column(net.layout.rates())
    slopes *= weight * moving[outputs:] * moving[0]
    bends *= np.outer(moving[outputs:], moving[outputs:])
    blocks = np.zeros((outputs, width, columns, columns), net.dtype)
    for c, block in enumerate(blocks):
        block[:, c, outputs:] = block[:, outputs:, c] = slopes
        np.multiply(bends, (weight * net.theta[:, [c]])[:, None], out=block[:, outputs:, outputs:])
    return blocks[0] if net.outputs is None else blocks


def _unit_derivatives(net: Network, x: Floats) -> tuple[Floats, Floats]:
    """The gradient and the Hessian of each φ(x, ·) in its inner weights."""
    unit, w = net.activation, net.w
    if isinstance(unit, Radial):
        values, pulls = net.unit_values(x[None]).T, (x - w) / unit.scale**2
        bends = pulls[:, :, None] * pulls[:, None] - np.eye(net.dim) / unit.scale**2
        return values * pulls, values[:, None] * bends
    if isinstance(unit, Unit):
        scale = (float(np.abs(w).mean()) or 1.0) / 10

        def bend(axis: Floats) -> Floats:
            return derivative(lambda h: unit.inner_gradients(x[None], w + h * axis)[0], scale)

        bends = np.stack([bend(axis) for axis in np.eye(w.shape[1])], axis=1)
        return unit.inner_gradients(x[None], w)[0].astype(float), (bends + bends.mT) / 2
    inputs = np.append(x, 1.0) if net.has_bias else x
    z = np.einsum("ik,k->i", net.theta[:, net.outputs or 1 :], inputs)
    sigma = ridge_activation(unit)
    return np.outer(sigma(z, 1), inputs), sigma(z, 2)[:, None, None] * np.outer(inputs, inputs)
