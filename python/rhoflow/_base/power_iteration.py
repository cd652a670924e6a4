"""The dominant eigenvalue of a symmetric matrix that is known only by its products."""

from collections.abc import Callable

import numpy as np

from .checks import Floats


def dominant_eigenvalues(product: Callable[[Floats], Floats], start: Floats, steps: int) -> Floats:
    """Estimate by power iteration the eigenvalue of largest size, for several matrices at once.

    Args:
        product: Multiplies each row of an array, (m, k), by its own symmetric matrix.
        start: A first direction for each matrix, (m, k). One that is 0 gives 0.
        steps: The number of products.

    Returns:
        Each matrix's last Rayleigh quotient, (m,). It is no larger than the eigenvalue in size.
    """
    image = start
    for _ in range(steps):
        # Unlike a sum of squares, hypot does not overflow.
        lengths = np.hypot.reduce(image, axis=1, keepdims=True, initial=0.0)
        direction = image / np.where(lengths > 0, lengths, 1)
        image = product(direction)
    return np.asarray((direction * image).sum(axis=1))
