"""Jacobians that are exact to rounding: F′(x) e = Im F(x + ihe) / h, with no subtraction.

Every formula that a velocity uses therefore takes complex arrays with leading batch axes.
"""

import numpy as np

# The error is of relative size (h/x)², so h lies far below every weight that is resolved.
_STEP = 1e-80


def jacobian(function, point):
    return function(point + 1j * _STEP * np.eye(len(point))).imag.T / _STEP


def extended(function, derivative):
    """Extend a real function to arguments whose imaginary part is a complex step."""

    def extension(z):
        if np.iscomplexobj(z):
            return function(z.real) + 1j * z.imag * derivative(z.real)
        return function(z)

    return extension
