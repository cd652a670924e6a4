"""Gives a fitted piece the exact zero that its function has at z = 0.

A fit is only good to a share of its largest value. A network that starts at 10⁻⁹, or a unit that
decays, sees nothing but that error, unless the piece is zᵐ times a polynomial as the function is.
"""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial, chebyshev

from ..._base.checks import Floats

# A piece may move by its own error. That is rounding, as a share of its size, plus the noise in the
# function's values, which its last two Chebyshev coefficients show.
_ROUNDING, _NOISE_PER_COEFFICIENT = 4e-13, 30.0
# Leaving out a power that the function really has would move it by more than this share.
_MOST_MOVE = 1e-6


def with_exact_zero(ascending: Floats, origin: float) -> Floats:
    """The piece in ascending powers of u = t − origin, with as many leading zeros as fit it.

    Args:
        ascending: The piece's coefficients in t, which runs over [−1, 1].
        origin: The t at which z = 0.
    """
    count = len(ascending)
    t = chebyshev.chebpts1(4 * count)
    u, values = t - origin, Polynomial(ascending)(t)
    size = np.abs(values).max()
    noise = np.abs(chebyshev.chebfit(t, values, count - 1)[-2:]).max()
    allowance = min(_ROUNDING * size + _NOISE_PER_COEFFICIENT * noise, _MOST_MOVE * size)
    found = np.zeros(count)
    for order in range(count):
        # The weights make the least squares those of the piece itself, and not of the quotient.
        quotient = Chebyshev.fit(u, values / u**order, count - 1 - order, w=u**order)
        if order > 0 and np.abs(u**order * quotient(u) - values).max() > allowance:
            break
        powers = quotient.convert(kind=Polynomial).coef
        found = np.pad(powers, (order, count - order - len(powers)))
    return found
