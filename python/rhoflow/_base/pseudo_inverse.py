"""The pseudo-inverse of a matrix whose rows and columns are in unlike units."""

import numpy as np

from .checks import Floats


def inverse_root(matrix: Floats, sizes: Floats, cutoff: float) -> Floats:
    """R, where R Rᵀ is the pseudo-inverse of a semidefinite matrix, given by its lower triangle.

    The rank is judged after dividing row and column i by √sizesᵢ, where an eigenvalue under
    `cutoff` times the largest counts as 0. A small unit then does not pass for a singularity.
    """
    scales = 1 / np.sqrt(np.where(sizes > 0, sizes, sizes.max() or 1))
    values, vectors = np.linalg.eigh(matrix * np.outer(scales, scales))
    kept = values > cutoff * values[-1]
    # root rootᵀ is an inverse on the range, but its solutions have least norm in the scaled units.
    root, null = scales[:, None] * vectors[:, kept], scales[:, None] * vectors[:, ~kept]
    if null.size:  # the limit on the condition keeps rounding in `null` from being amplified
        root -= null @ np.linalg.lstsq(null, root, rcond=1e-10)[0]
    return np.asarray(root / np.sqrt(values[kept]))
