"""Tests whether a network is a global optimum of its loss.

L is convex in the law ρ of the particles. So a network is optimal if no possible particle has a
lower first variation Ψ than the mean over its own particles.
"""

import numpy as np

from .._base import checks as check
from .._base.checks import Floats
from ..models.network import Network
from ..objectives import Data, checked_data, objective_of
from .quantities import first_variation, probe

# The search's strides, as shares of the ball's radius. A point has converged below the least.
_FIRST_STRIDE, _LEAST_STRIDE, _LONGEST_STRIDE = 0.1, 1e-6, 4
# A stride is multiplied by the first factor after Ψ has fallen, and otherwise by the second.
_LENGTHENING, _SHORTENING = 1.5, 0.3
_LEAST_FALL = 1e-9  # a smaller fall in Ψ, as a share of the largest |Ψ|, does not count
_MOST_ITERATIONS = 300


def optimality_gap(net: Network, data: Data, *, starts: int = 256, seed: int = 0) -> float:
    """The gap ∫Ψ dρ − min Ψ, which bounds how much lower the loss could be.

    The minimum is over particles whose trainable parts are no larger than the largest present
    particle. At total mass 1, no network of such particles has a loss below L − α·gap.

    The minimum is found by `lowest_particle`, with these `starts` and this `seed`. That is a local
    search, so a large gap proves that the network is not optimal, and a small one is only evidence
    that it is. The bound needs a convex loss.
    """
    if not checked_data("data", data).loss.is_convex:
        raise ValueError(f"the {data.loss} loss is not known to be convex, so no gap bounds it")
    lowest = first_variation(net, data, lowest_particle(net, data, starts=starts, seed=seed))[0]
    return max(float(np.average(first_variation(net, data), weights=net.mass) - lowest), 0.0)


def lowest_particle(net: Network, data: Data, *, starts: int = 256, seed: int = 0) -> Network:
    """Search for the particle with the lowest first variation Ψ, by descent from many points.

    Its trainable parts range over the ball whose radius is the largest ‖θᵢ‖. Its frozen parts are
    those of some present particle.

    Args:
        net: The network, whose residual defines Ψ.
        data: A data set, or a population that has exact formulas.
        starts: The number of points to descend from, at least 2.
        seed: The seed of the random ones among those points.

    Returns:
        The best particle that was found, as a network of width 1.
    """
    objective = objective_of(net, data)
    starts, rng = check.integer("starts", starts, 2), np.random.default_rng(check.seed(seed))
    free, radius = net.layout.trainable_columns, float(np.linalg.norm(net.theta, axis=1).max())

    def within_ball(theta: Floats) -> Floats:
        lengths = np.linalg.norm(theta[:, free], axis=1, keepdims=True)
        theta[:, free] *= radius / np.maximum(lengths, radius or 1)
        return theta

    # About a quarter of the starts are the best present particles. The others are random, and each
    # of their trainable parts has a random length.
    best = np.argsort(first_variation(net, data))[: starts // 4 + 1]
    theta = net.theta[np.r_[best, rng.integers(net.width, size=starts - len(best))]].astype(float)
    for part, columns in net.layout.columns.items():
        if part in net.trainable:
            drawn = rng.normal(size=theta[len(best) :, columns].shape)
            lengths = radius * rng.uniform(size=(len(drawn), 1))
            drawn *= lengths / np.linalg.norm(drawn, axis=1, keepdims=True)
            theta[len(best) :, columns] = drawn

    # Descend, and project back onto the ball. Each point has a stride of its own.
    psi, velocities = probe(net, objective, within_ball(theta))
    strides = np.full(starts, _FIRST_STRIDE * radius)
    for _ in range(_MOST_ITERATIONS):
        moving = np.flatnonzero(strides > _LEAST_STRIDE * radius)
        if len(moving) == 0:
            break
        downhill = velocities[moving] * free
        speeds = np.linalg.norm(downhill, axis=1)
        trial = within_ball(
            theta[moving] + downhill * (strides[moving] / np.where(speeds > 0, speeds, 1))[:, None]
        )
        trial_psi, trial_velocities = probe(net, objective, trial)
        lower = trial_psi < psi[moving] - _LEAST_FALL * np.abs(psi).max()
        gained = moving[lower]
        theta[gained] = trial[lower]
        psi[gained] = trial_psi[lower]
        velocities[gained] = trial_velocities[lower]
        factors = np.where(lower, _LENGTHENING, _SHORTENING)
        strides[moving] = np.minimum(strides[moving] * factors, _LONGEST_STRIDE * radius)
    return net.replace(theta=theta[[psi.argmin()]].astype(net.dtype), mass=None)
