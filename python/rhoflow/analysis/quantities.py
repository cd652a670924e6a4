"""What a network and its data determine. On a population each is exact, with no sampling."""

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


def loss(net: Network | KernelPredictor, data: Data) -> float:
    """L = E ℓ(f(x), y), with no penalty."""
    if isinstance(net, KernelPredictor):
        return net.scores_on(dataset_for("the loss of a kernel predictor", data))["loss"]
    return objective_of(net, data, shared=True).score(net)["loss"]


def velocity(net: Network, data: Data) -> Floats:
    """v(θᵢ) = −∇L / (α² mᵢ) for each particle, laid out as `net.theta`; zero for frozen parts."""
    velocities = objective_of(net, data, shared=True).velocity(net)
    for part, columns in net.layout.columns.items():
        if part not in net.trainable:
            velocities[:, columns] = 0
    return velocities


def potential(net: Network, data: Data) -> Floats:
    """V(θᵢ) = −E[y · σ*(x; θᵢ)], (N,). Class labels count as one-hot rows."""
    pulled = objective_of(net, data).target_correlations(net)
    return against_a(net.theta, pulled).astype(net.dtype)


def interaction(net: Network, data: Data, other: Network | None = None) -> Floats:
    """U(θᵢ, θ′ⱼ) = E[σ*(x; θᵢ) · σ*(x; θ′ⱼ)], (N, M), against `other` or the network itself."""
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
    """E[σ(w·x) σ(w′·x)] is the NNGP kernel at w and w′ of a network whose units are the rows."""
    dtype = np.result_type(net.dtype, other.dtype)

    def inner(of: Network) -> Floats:
        return np.column_stack([of.w, np.zeros(of.width) if of.b is None else of.b]).astype(dtype)

    def share(X: Floats) -> Floats:
        ones = np.ones(len(X), dtype)
        units = np.column_stack([X.astype(dtype), ones])
        rows = Network(ones, units, activation=net.activation, mass=np.full(len(X), 1 / len(data)))
        return FiniteKernel(rows, None).matrix(left, right)

    left = inner(net)
    right = left if other is net else inner(other)
    shares = (share(data.X[rows]) for rows in bands(len(data), max(2**22 // net.dim, 256)))
    return reduce(iadd, shares)


def first_variation(net: Network, data: Data, at: Network | None = None) -> Floats:
    """Ψ(θ; ρ) = −E[u · σ*(x; θ)] at the particles of `at`, or at the network's own.

    For the square loss it is V(θ) + α ∫ U(θ, θ′) ρ(dθ′).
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
    """Ψ and the velocity at any points."""
    velocities = objective.velocity_at(net, theta)
    psi = net.alpha * against_a(theta, velocities[:, net.layout.columns["a"]])
    return psi.astype(net.dtype), velocities


def against_a(theta: Floats, pull: Floats) -> Floats:
    """−a·pull for each particle. For the velocity of a, that is Ψ/α."""
    return np.asarray(-(theta[:, : pull.shape[1]] * pull).sum(axis=1))


def _matching(name: str, other: Network, net: Network) -> Network:
    check.instance(name, other, Network)
    if (other.dim, other.outputs or 1) != (net.dim, net.outputs or 1):
        raise ValueError(
            f"{name} must have the network's dim={net.dim} and outputs={net.outputs}, not "
            f"dim={other.dim} and outputs={other.outputs}"
        )
    return other
