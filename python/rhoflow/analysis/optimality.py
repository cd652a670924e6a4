"""Is this the global optimum? L is convex in ρ, so it is if no particle has a lower Ψ."""

import numpy as np

from .._base import checks as check
from .._base.checks import Floats
from ..models.network import Network
from ..objectives import Data, objective_of
from .quantities import first_variation, probe


def optimality_gap(net: Network, data: Data, *, starts: int = 256, seed: int = 0) -> float:
    """∫Ψ dρ − min Ψ, over particles whose trainable parts are no larger than a present particle.

    No network of such particles has a loss below L − α·gap (at total mass 1). The minimum is found
    by `lowest_particle`, a local search, so a large gap is proof and a small one only evidence.
    """
    lowest = first_variation(net, data, lowest_particle(net, data, starts=starts, seed=seed))[0]
    return max(float(np.average(first_variation(net, data), weights=net.mass) - lowest), 0.0)


def lowest_particle(net: Network, data: Data, *, starts: int = 256, seed: int = 0) -> Network:
    """The particle of lowest Ψ that descent finds from `starts` points, as a network of width 1.

    Its trainable parts range over the ball whose radius is the largest ‖θᵢ‖. Its frozen parts are
    those of some present particle.
    """
    objective = objective_of(net, data)
    starts, rng = check.integer("starts", starts, 2), np.random.default_rng(check.seed(seed))
    free, radius = net.layout.trainable_columns, float(np.linalg.norm(net.theta, axis=1).max())

    def within_ball(theta: Floats) -> Floats:
        lengths = np.linalg.norm(theta[:, free], axis=1, keepdims=True)
        theta[:, free] *= radius / np.maximum(lengths, radius or 1)
        return theta

    # The best present particles, and random ones whose parts have random sizes.
    best = np.argsort(first_variation(net, data))[: starts // 4 + 1]
    theta = net.theta[np.r_[best, rng.integers(net.width, size=starts - len(best))]].astype(float)
    for part, columns in net.layout.columns.items():
        if part in net.trainable:
            drawn = rng.normal(size=theta[len(best) :, columns].shape)
            lengths = radius * rng.uniform(size=(len(drawn), 1))
            drawn *= lengths / np.linalg.norm(drawn, axis=1, keepdims=True)
            theta[len(best) :, columns] = drawn

    # Projected descent, each point with a stride of its own that grows while Ψ falls.
    psi, velocities = probe(net, objective, within_ball(theta))
    strides = np.full(starts, 0.1 * radius)
    for _ in range(300):
        moving = np.flatnonzero(strides > 1e-6 * radius)
        if len(moving) == 0:
            break
        downhill = velocities[moving] * free
        speeds = np.linalg.norm(downhill, axis=1)
        trial = within_ball(
            theta[moving] + downhill * (strides[moving] / np.where(speeds > 0, speeds, 1))[:, None]
        )
        trial_psi, trial_velocities = probe(net, objective, trial)
        lower = trial_psi < psi[moving] - 1e-9 * np.abs(psi).max()
        gained = moving[lower]
        theta[gained] = trial[lower]
        psi[gained] = trial_psi[lower]
        velocities[gained] = trial_velocities[lower]
        strides[moving] = np.minimum(strides[moving] * np.where(lower, 1.5, 0.3), 4 * radius)
    return net.replace(theta=theta[[psi.argmin()]].astype(net.dtype), mass=None)
