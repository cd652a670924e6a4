"""Wasserstein distances between clouds of particles, computed with the POT library."""

import math
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Floats
from ..models.particles import Particles

# POT's network simplex finds its optimum only to within a fixed share of the largest cost. So costs
# are cut off at this many times the largest cost that the transport plan uses.
_HEADROOM = 100.0


def wasserstein(first: Particles | ArrayLike, second: Particles | ArrayLike) -> float:
    """The exact Wasserstein distance W₂ between two clouds. It needs the POT library.

    Each cloud is a network, which stands for the law of its particles θ, or an array of points with
    the shape (points, dim). The masses of each cloud are normalised to sum to 1.
    """
    ot, (x, p), (y, q) = _prepared(first, second)
    if x.shape[1] == 1:
        return math.sqrt(ot.wasserstein_1d(x[:, 0], y[:, 0], p, q, p=2) / p.sum())
    check.fits_in_memory(
        f"W₂ for {len(x):,} by {len(y):,} points", 56.0 * len(x) * len(y), "use sliced_wasserstein"
    )
    from scipy.spatial.distance import cdist

    return math.sqrt(_least_cost(ot, p, q, cdist(x, y, "sqeuclidean")) / p.sum())


def sliced_wasserstein(
    first: Particles | ArrayLike,
    second: Particles | ArrayLike,
    *,
    directions: int = 200,
    seed: int = 0,
) -> float:
    """The root mean square of W₂ between two clouds' projections on random directions.

    It is at most `wasserstein`, and needs no matrix of all the pairs of points.

    Args:
        first: A network or an array of points, as for `wasserstein`.
        second: The other cloud.
        directions: The number of random directions.
        seed: The seed of the directions.
    """
    ot, (x, p), (y, q) = _prepared(first, second)
    count, seed = check.integer("directions", directions), check.integer("seed", seed, 0, 2**32 - 1)
    centre = np.median(x, axis=0)  # projections of a distant cloud would lose its digits
    distance = ot.sliced_wasserstein_distance(
        x - centre, y - centre, p, q, n_projections=count, p=2, seed=seed
    )
    return float(distance / math.sqrt(p.sum()))


def _least_cost(ot: ModuleType, p: Floats, q: Floats, costs: Floats) -> float:
    """The least cost of moving the masses p onto the masses q, given the cost of each pair.

    Costs are cut off at a ceiling, which is adjusted until it lies above those that the plan uses,
    but not far above. A plan that is best under the cut costs, and uses no pair whose cost was cut,
    is also best under the true ones.
    """
    ceiling, may_lower = float(check.finite("the squared distances", costs).max()), True
    while ceiling > 0:
        plan = ot.emd(p, q, np.minimum(costs, ceiling) / ceiling, numItermax=2**31 - 1)
        used = plan > 0
        largest = float(costs[used].max())
        if largest > ceiling:
            ceiling, may_lower = _HEADROOM * ceiling, False
        elif may_lower and largest * _HEADROOM**2 < ceiling:
            ceiling = _HEADROOM * largest
        else:
            return float(plan[used] @ costs[used])
    return 0.0


def _prepared(
    first: Particles | ArrayLike, second: Particles | ArrayLike
) -> tuple[ModuleType, tuple[Floats, Floats], tuple[Floats, Floats]]:
    """The POT module, and each cloud's points and masses. The masses' sums are equal, but not 1."""
    (x, p), (y, q) = _cloud("first", first), _cloud("second", second)
    if x.shape[1] != y.shape[1]:
        raise ValueError(f"first has {x.shape[1]} coordinates, but second has {y.shape[1]}")
    try:
        import ot
    except ImportError:
        raise ImportError("distances between clouds need POT: pip install pot") from None
    # Equal masses stay whole multiples of a power of two, so their sums are exact. Otherwise a mass
    # of 10⁻¹⁶ could be left over for a distant point, and outweigh all the rest.
    unit = 2.0 ** -math.frexp(p.sum() * q.sum())[1]
    return ot, (x, p * q.sum() * unit), (y, q * p.sum() * unit)


def _cloud(name: str, cloud: Particles | ArrayLike) -> tuple[Floats, Floats]:
    """A cloud's points, and its masses scaled so that the largest is 1."""
    if isinstance(cloud, Particles):
        return cloud.theta.astype(float), cloud.mass / cloud.mass.max()
    points = check.floats(name, cloud, np.float64)
    points = check.matrix(name, points[:, None] if points.ndim == 1 else points, "(points, dim)")
    return points, np.ones(len(points))
