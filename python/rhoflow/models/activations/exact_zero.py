"""Gives a fitted piece the exact zero that its function has at z = 0.

The error of a fit is a share of its largest value. Where z is tiny, as in a network that starts at
10⁻⁹ or a unit that decays, that error would swamp the function. So if the function is zᵐ times a
smooth one, the piece is made to be zᵐ times a polynomial.
"""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial, chebyshev

from ..._base.checks import Floats

# Refitting may change a piece by as much as its own error. That error is rounding, as a share of
# the piece's size, plus the noise in the function's values, which shows in the last two Chebyshev
# coefficients.
_ROUNDING, _NOISE_PER_COEFFICIENT = 4e-13, 30.0
# No change may exceed this share of the size, or it could drop a power that the function has.
_LARGEST_CHANGE = 1e-6


def with_exact_zero(ascending: Floats, origin: float) -> Floats:
    """Refit a piece as uᵐ times a polynomial in u = t − origin, for the largest m that fits.

    Args:
        ascending: The piece's coefficients in ascending powers of t, which runs over [−1, 1].
        origin: The t at which z = 0.

    Returns:
        As many coefficients, in ascending powers of u. The first m are exactly 0.
    """
    count = len(ascending)
    t = chebyshev.chebpts1(4 * count)
    u, values = t - origin, Polynomial(ascending)(t)
    size = np.abs(values).max()
    noise = np.abs(chebyshev.chebfit(t, values, count - 1)[-2:]).max()
    allowance = min(_ROUNDING * size + _NOISE_PER_COEFFICIENT * noise, _LARGEST_CHANGE * size)
    found = np.zeros(count)
    for order in range(count):
        # With these weights, the fit minimises the error of the piece and not of the quotient.
        quotient = Chebyshev.fit(u, values / u**order, count - 1 - order, w=u**order)
        if order > 0 and np.abs(u**order * quotient(u) - values).max() > allowance:
            break
        powers = quotient.convert(kind=Polynomial).coef
        found = np.pad(powers, (order, count - order - len(powers)))
    return found
