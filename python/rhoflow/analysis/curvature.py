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
    """The Hessian ∂²L/∂Θ² of the loss, as a SciPy linear operator on `net.theta.ravel()`.

    The matrix is not formed. `.toarray()` gives it, and `.eigenvalues()` gives the ends of its
    spectrum. The rows and columns of frozen parts are zero. A kink, such as ReLU's, adds no
    curvature on a data set, but it does on a population.
    """
    return _curvature(net, data, Derivative.HESSIAN)


def fisher(net: Network, data: Data) -> "SymmetricOperator":
    """The Fisher or Gauss–Newton matrix G = E[Jᵀ (∂²ℓ/∂f²) J], where J = ∂f/∂Θ.

    It is returned as a linear operator of the same kind as `hessian`'s.
    """
    return _curvature(net, data, Derivative.GAUSS_NEWTON)


def sharpness(net: Network, data: Data) -> float:
    """The top eigenvalue of (N/α²) Hess L, over the parts that move.

    Gradient descent is at its edge of stability when this is 2/step. For a network with masses of
    its own, it is the top eigenvalue of −∂v/∂Θ.
    """
    from .._base.symmetric_operator import SymmetricOperator

    change = objective_of(net, data).velocity_change(net, Derivative.HESSIAN)
    root_masses = np.sqrt(net.mass)[:, None] * net.layout.by_column(net.layout.rates())
    moving = root_masses > 0
    if not moving.any():
        return 0.0

    # ∂v/∂Θ is symmetric in the inner product that the masses weigh. Scaling by their square roots
    # makes it symmetric in the ordinary one.
    def product(vector: Floats) -> Floats:
        direction = np.zeros_like(net.theta)
        direction[moving] = vector / root_masses[moving]
        return np.asarray(-(root_masses * change(direction))[moving])

    return float(
        SymmetricOperator.of_vectors(product, int(moving.sum()), net.dtype).eigenvalues()[0]
    )


def _curvature(net: Network, data: Data, terms: Derivative) -> "SymmetricOperator":
    """The Hessian or the Gauss–Newton matrix, from the derivative of the velocity."""
    from .._base.symmetric_operator import SymmetricOperator

    change = objective_of(net, data).velocity_change(net, terms)
    moving = net.layout.by_column(net.layout.rates())
    is_uniform = moving.all() and net.given_mass is None
    masses = 1 / net.width if is_uniform else (net.mass[:, None] * moving).astype(net.dtype)
    gains = -(net.alpha**2) * masses  # ∇L = −α² m v

    def product(vector: Floats) -> Floats:
        direction = vector.reshape(net.theta.shape)
        changes = change(direction if is_uniform else direction * moving)
        changes *= gains
        return changes.ravel()

    return SymmetricOperator.of_vectors(product, net.theta.size, net.dtype)
