"""Distances between clouds of particles, from POT."""

from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as check
from ._checks import Floats
from .network import Network


def wasserstein(first: Network | ArrayLike, second: Network | ArrayLike) -> float:
    """W₂ between two networks' laws of θ, or two arrays of points. Masses are normalised."""
    ot, (x, p), (y, q) = _prepared(first, second)
    if x.shape[1] == 1:
        return float(np.sqrt(ot.wasserstein_1d(x[:, 0], y[:, 0], p, q, p=2)))
    check.fits_in_memory(
        f"W₂ for {len(x):,} by {len(y):,} points", 48.0 * len(x) * len(y), "use sliced_wasserstein"
    )
    from scipy.spatial.distance import cdist

    return float(np.sqrt(ot.emd2(p, q, cdist(x, y, "sqeuclidean"), numItermax=2**31 - 1)))


def sliced_wasserstein(
    first: Network | ArrayLike, second: Network | ArrayLike, *, directions: int = 200, seed: int = 0
) -> float:
    """The root mean square of W₂ between projections on random directions. It is at most W₂."""
    ot, (x, p), (y, q) = _prepared(first, second)
    count, seed = check.integer("directions", directions), check.integer("seed", seed, 0, 2**32 - 1)
    return float(ot.sliced_wasserstein_distance(x, y, p, q, n_projections=count, p=2, seed=seed))


def _prepared(
    first: Network | ArrayLike, second: Network | ArrayLike
) -> tuple[ModuleType, tuple[Floats, Floats], tuple[Floats, Floats]]:
    one, other = _cloud("first", first), _cloud("second", second)
    if one[0].shape[1] != other[0].shape[1]:
        raise ValueError(
            f"first has {one[0].shape[1]} coordinates, but second has {other[0].shape[1]}"
        )
    try:
        import ot
    except ImportError:
        raise ImportError("distances between clouds need POT: pip install pot") from None
    return ot, one, other


def _cloud(name: str, cloud: Network | ArrayLike) -> tuple[Floats, Floats]:
    if isinstance(cloud, Network):
        return cloud.theta.astype(float), cloud.mass / cloud.mass.sum()
    points = check.floats(name, cloud, np.float64)
    points = check.matrix(name, points[:, None] if points.ndim == 1 else points, "(points, dim)")
    return points, np.full(len(points), 1 / len(points))
