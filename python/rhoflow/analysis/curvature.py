"""Second derivatives of a network and of its loss."""

from typing import TYPE_CHECKING

import numpy as np

from .._base.checks import Floats
from ..models.network import Network
from ..objectives import Data, Derivative, objective_of
from .hessian_blocks import hessian_blocks

if TYPE_CHECKING:
    from .._base.symmetric_operator import SymmetricOperator

__all__ = ["fisher", "hessian", "hessian_blocks", "sharpness"]


def hessian(net: Network, data: Data) -> "SymmetricOperator":
    """∂²L/∂Θ², on `net.theta.ravel()`, as a SciPy operator. It is zero for frozen parts.

    `.toarray()` gives the matrix and `.eigenvalues()` the ends of its spectrum. On a data set a
    kink has no curvature; on a population it has.
    """
    return _curvature(net, data, Derivative.HESSIAN)


def fisher(net: Network, data: Data) -> "SymmetricOperator":
    """G = E[Jᵀ (∂²ℓ/∂f²) J], with J = ∂f/∂Θ, in the form that `hessian` has."""
    return _curvature(net, data, Derivative.GAUSS_NEWTON)


def sharpness(net: Network, data: Data) -> float:
    """The top eigenvalue of (N/α²) Hess L, over the parts that move. Descent's edge is 2/step.

    With masses, it is that of −∂v/∂Θ.
    """
    from .._base.symmetric_operator import SymmetricOperator

    change = objective_of(net, data).velocity_change(net, Derivative.HESSIAN)
    roots = np.sqrt(net.mass)[:, None] * net.layout.by_column(net.layout.rates())
    moving = roots > 0
    if not moving.any():
        return 0.0

    # ∂v/∂Θ is symmetric in the inner product that the masses weigh.
    def product(vector: Floats) -> Floats:
        direction = np.zeros_like(net.theta)
        direction[moving] = vector / roots[moving]
        return np.asarray(-(roots * change(direction))[moving])

    return float(
        SymmetricOperator.of_vectors(product, int(moving.sum()), net.dtype).eigenvalues()[0]
    )


def _curvature(net: Network, data: Data, terms: Derivative) -> "SymmetricOperator":
    from .._base.symmetric_operator import SymmetricOperator

    change = objective_of(net, data).velocity_change(net, terms)
    moving = net.layout.by_column(net.layout.rates())
    plain = moving.all() and net.given_mass is None
    masses = 1 / net.width if plain else (net.mass[:, None] * moving).astype(net.dtype)
    gains = -(net.alpha**2) * masses  # ∇L = −α² m v

    def product(vector: Floats) -> Floats:
        direction = vector.reshape(net.theta.shape)
        changes = change(direction if plain else direction * moving)
        changes *= gains
        return changes.ravel()

    return SymmetricOperator.of_vectors(product, net.theta.size, net.dtype)
