"""Activations and their slopes, in forms that keep their relative accuracy in the tails."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial
from scipy import special

from .complex_step import extended


@dataclass(frozen=True)
class Smooth:
    """A smooth σ(z). The coefficients, in ascending powers, are given if it is a polynomial."""

    name: str
    value: Callable
    slope: Callable
    coefficients: tuple = ()


@dataclass(frozen=True)
class Radial:
    """The unit exp(−‖x − w‖² / (2 scale²))."""

    scale: float
    name = "radial"


@dataclass(frozen=True)
class Kinked:
    """σ(z) = slopes[p] z + intercepts[p] on piece p, which has p knots strictly below z."""

    name: str
    knots: np.ndarray
    slopes: np.ndarray
    intercepts: np.ndarray

    @property
    def homogeneous(self):
        return not self.knots.any() and not self.intercepts.any()

    def value(self, z):
        return self.on_pieces(np.searchsorted(self.knots, z)).value(z)

    def slope(self, z):
        return self.slopes[np.searchsorted(self.knots, z)]

    def on_pieces(self, pieces):
        """The linear function that keeps each entry of z on the given piece, wherever z goes."""
        slopes, intercepts = self.slopes[pieces], self.intercepts[pieces]
        return Smooth(self.name, lambda z: slopes * z + intercepts, lambda z: slopes)


def rectifier(name, leak):
    return Kinked(name, np.zeros(1), np.array([leak, 1.0]), np.zeros(2))


def piecewise_linear(knots, values):
    """Straight lines through the points, and flat outside them."""
    knots, values = np.asarray(knots, float), np.asarray(values, float)
    slopes = np.pad(np.diff(values) / np.diff(knots), 1)
    return Kinked("piecewise", knots, slopes, np.append(values[0], values - slopes[1:] * knots))


def polynomial_of(name, coefficients):
    derivative = polynomial.polyder(coefficients)
    return Smooth(
        name,
        lambda z: polynomial.polyval(z, coefficients),
        lambda z: polynomial.polyval(z, derivative),
        tuple(coefficients),
    )


def _density(z):
    return np.exp(-z * z / 2) / np.sqrt(2 * np.pi)


sigmoid = extended(special.expit, lambda z: special.expit(z) * special.expit(-z))
_softplus = extended(lambda z: np.logaddexp(0, z), special.expit)
# SciPy has these two in double precision at most.
_normal_cdf = extended(lambda z: special.ndtr(z.astype(float)), _density)
_erf = extended(lambda z: special.erf(z.astype(float) / np.sqrt(2)), lambda z: 2 * _density(z))


def _tanh_slope(z):
    return 4 * sigmoid(2 * z) * sigmoid(-2 * z)


def mish(z):
    return z * np.tanh(_softplus(z))


def _mish_slope(z):
    return np.tanh(_softplus(z)) + z * _tanh_slope(_softplus(z)) * sigmoid(z)


BUILT_IN = {
    each.name: each
    for each in (
        Smooth("tanh", np.tanh, _tanh_slope),
        Smooth("erf", _erf, lambda z: 2 * _density(z)),
        Smooth("sigmoid", sigmoid, lambda z: sigmoid(z) * sigmoid(-z)),
        Smooth("softplus", _softplus, sigmoid),
        Smooth("gelu", lambda z: z * _normal_cdf(z), lambda z: _normal_cdf(z) + z * _density(z)),
        Smooth("silu", lambda z: z * sigmoid(z), lambda z: sigmoid(z) * (1 + z * sigmoid(-z))),
        Smooth("sin", np.sin, np.cos),
        Smooth("linear", lambda z: z, np.ones_like),
        rectifier("relu", 0.0),
        rectifier("leaky_relu", 0.01),
    )
}
SQUARE = polynomial_of("z²", [0.0, 0.0, 1.0])
MISH = Smooth("mish", mish, _mish_slope)  # rhoflow is given this one as a Python function
