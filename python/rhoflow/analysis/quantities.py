"""The loss, the velocity and the mean-field potentials of a network on its data.

On a population each is computed from exact formulas, with no sampling.
"""

from functools import reduce
from operator import iadd

import numpy as np

from .. import _core
from .._base import checks as check
from .._base.arrays import bands
from .._base.checks import Floats
from ..data.dataset import Dataset
from ..kernels.finite import FiniteKernel
from ..kernels.predictor import KernelPredictor
from ..models.network import Network
from ..objectives import Data, Objective, dataset_for, objective_of

# The samples become a kernel's units a band at a time. A band has about this many entries, to bound
# the memory, and at least this many samples, to keep the products efficient.
_BAND_ENTRIES, _LEAST_BAND_SAMPLES = 2**22, 256


def loss(net: Network | KernelPredictor, data: Data) -> float:
    """The loss L = E ℓ(f(x), y) of a network or a kernel predictor, with no penalty term."""
    if isinstance(net, KernelPredictor):
        return net.scores_on(dataset_for("the loss of a kernel predictor", data))["loss"]
    return objective_of(net, data, shared=True).score(net)["loss"]


def velocity(net: Network, data: Data) -> Floats:
    """The velocity v(θᵢ) = −∇L / (α² mᵢ) of each particle under the gradient flow.

    The result has the shape of `net.theta`, and is zero in the columns of frozen parts.
    """
    velocities = objective_of(net, data, shared=True).velocity(net)
    for part, columns in net.layout.columns.items():
        if part not in net.trainable:
            velocities[:, columns] = 0
    return velocities


def potential(net: Network, data: Data) -> Floats:
    """The potential V(θᵢ) = −E[y · σ*(x; θᵢ)] of each particle, with the shape (N,).

    Here σ*(x; θ) is a times the unit. Class labels count as one-hot vectors.
    """
    correlations = objective_of(net, data).target_correlations(net)
    return against_a(net.theta, correlations).astype(net.dtype)


def interaction(net: Network, data: Data, other: Network | None = None) -> Floats:
    """The interaction U(θᵢ, θ′ⱼ) = E[σ*(x; θᵢ) · σ*(x; θ′ⱼ)] of all pairs of particles.

    The θᵢ are the N particles of `net`, and the θ′ⱼ are the M of `other`, which by default is `net`
    itself. The result has the shape (N, M).
    """
    objective = objective_of(net, data)
    other = net if other is None else _matching("other", other, net)
    check.fits_in_memory(
        f"U for {net.width:,} by {other.width:,} particles",
        48.0 * net.width * other.width,
        "first_variation and velocity give its sums without it",
    )
    sigma = net.activation
    if isinstance(data, Dataset) and sigma.ridge and other.activation is sigma:
        overlaps = _overlaps_of_ridges(net, other, data)
    else:
        overlaps = objective.unit_correlations(net, other)
        overlaps = (overlaps + overlaps.T) / 2 if other is net else overlaps
    overlaps *= _core.product(net.a_matrix, other.a_matrix.T)
    return overlaps


def _overlaps_of_ridges(net: Network, other: Network, data: Dataset) -> Floats:
    """E[σ(w·x + b) σ(w′·x + b′)] for all pairs of particles, (N, M).

    With the roles of weights and inputs exchanged, this is the NNGP kernel at (w, b) and (w′, b′)
    of a network whose units are the samples.
    """
    dtype = np.result_type(net.dtype, other.dtype)

    def inner(of: Network) -> Floats:
        return np.column_stack([of.w, np.zeros(of.width) if of.b is None else of.b]).astype(dtype)

    masses = data.weight_factors / len(data)

    def share(band: slice) -> Floats:
        X = data.X[band]
        ones = np.ones(len(X), dtype)
        units = np.column_stack([X.astype(dtype), ones])
        dual = Network(ones, units, activation=net.activation, mass=masses[band])
        return FiniteKernel(dual, None).matrix(left, right)

    left = inner(net)
    right = left if other is net else inner(other)
    band_size = max(_BAND_ENTRIES // net.dim, _LEAST_BAND_SAMPLES)
    shares = (share(band) for band in bands(len(data), band_size) if masses[band].any())
    return reduce(iadd, shares)


def first_variation(net: Network, data: Data, at: Network | None = None) -> Floats:
    """The first variation Ψ(θ; ρ) = −E[u · σ*(x; θ)] of the loss, where u is the residual of `net`.

    The result has an entry for each particle θ of `at`, which by default is `net` itself. For the
    square loss it is V(θ) + α ∫ U(θ, θ′) ρ(dθ′).
    """
    objective = objective_of(net, data)
    if at is None:
        return net.alpha * against_a(net.theta, objective.velocity(net)[:, net.layout.columns["a"]])
    if not _matching("at", at, net).activation.same_as(net.activation):
        raise ValueError(f"at must have the network's own activation, not {at.activation!r}")
    if at.theta.shape[1] != net.theta.shape[1]:
        raise ValueError("at must have a bias if the network has one, and not otherwise")
    return probe(net, objective, at.theta)[0]


def probe(net: Network, objective: Objective, theta: Floats) -> tuple[Floats, Floats]:
    """Ψ, (M,), and the velocity, (M, D), that `net` gives to a massless particle at each row."""
    velocities = objective.velocity_at(net, theta)
    psi = net.alpha * against_a(theta, velocities[:, net.layout.columns["a"]])
    return psi.astype(net.dtype), velocities


def against_a(theta: Floats, a_force: Floats) -> Floats:
    """−a·a_force for each particle, (N,). If `a_force` is the velocity of a, that is Ψ/α."""
    return np.asarray(-(theta[:, : a_force.shape[1]] * a_force).sum(axis=1))


def _matching(name: str, other: Network, net: Network) -> Network:
    """Return the argument `name`, which must be a network with the inputs and outputs of `net`."""
    check.instance(name, other, Network)
    if (other.dim, other.outputs or 1) != (net.dim, net.outputs or 1):
        raise ValueError(
            f"{name} must have the network's dim={net.dim} and outputs={net.outputs}, not "
            f"dim={other.dim} and outputs={other.outputs}"
        )
    return other
