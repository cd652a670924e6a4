"""The pseudo-inverse of a symmetric matrix whose rows and columns differ greatly in scale."""

import numpy as np

from .checks import Floats


def inverse_root(matrix: Floats, sizes: Floats, cutoff: float) -> Floats:
    """A matrix R for which R Rᵀ is the pseudo-inverse of a positive semidefinite matrix.

    The rank is judged after row and column i have been divided by √sizesᵢ. A variable that is
    merely measured in small units is then not mistaken for a singular direction.

    Args:
        matrix: The matrix, (k, k). Only its lower triangle is read.
        sizes: The natural size of each diagonal entry, (k,).
        cutoff: An eigenvalue of the scaled matrix under this share of the largest counts as 0.

    Returns:
        R, with the shape (k, rank).
    """
    scales = 1 / np.sqrt(np.where(sizes > 0, sizes, sizes.max() or 1))
    values, vectors = np.linalg.eigh(matrix * np.outer(scales, scales))
    kept = values > cutoff * values[-1]
    # `root` gives an inverse on the range, but its solutions have least norm in the scaled units.
    # Projecting out the null space gives them least norm in the original units.
    root, null = scales[:, None] * vectors[:, kept], scales[:, None] * vectors[:, ~kept]
    if null.size:
        # `rcond` keeps the rounding error in `null` from being amplified.
        root -= null @ np.linalg.lstsq(null, root, rcond=1e-10)[0]
    return np.asarray(root / np.sqrt(values[kept]))
