"""The built-in potentials. Any of them that is even can serve as an interaction too."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Floats
from .._base.stored import stored_as, stored_function
from ..models import activations
from .potential import BuiltIn
from .terms import CoreTerm

_MOST_POWER = 64


@stored_as("diffusion.Quadratic")
class Quadratic(BuiltIn):
    """The harmonic potential ½ (x − centre)ᵀ k (x − centre).

    Args:
        k: The stiffness: a number, one number for each axis, or a symmetric matrix.
        centre: A number, or one for each axis.
    """

    k: Floats
    centre: Floats

    def __init__(self, k: ArrayLike = 1.0, centre: ArrayLike = 0.0) -> None:
        self._set(k=_numbers("k", k, 2), centre=_numbers("centre", centre, 1))
        self._set(dim=_common_dim("k and centre", *self.k.shape, *self.centre.shape))
        if not np.allclose(self.k, self.k.T, 1e-10, 0):
            raise ValueError("k must be symmetric")

    def _term(self, dim: int) -> CoreTerm:
        if self.k.ndim < 2:
            return _separable([0, 0, 0.5], self.k, self.centre)
        monomials: dict[Any, float] = {}
        for i, j in np.argwhere(np.triu(self.k)).tolist():
            if i == j:
                monomials[((i, 2),)] = self.k[i, i] / 2
            else:  # it stands for k[j, i] too
                monomials[(i, 1), (j, 1)] = self.k[i, j]
        return _monomials(monomials)._replace(centre=self.centre)

    def _repr_arguments(self) -> tuple[Any, ...]:
        return (self.k, self.centre) if self.centre.any() else (self.k,)


@stored_as("diffusion.DoubleWell")
class DoubleWell(BuiltIn):
    """The potential x⁴/4 − x²/2 + tilt·x, summed over the axes. Untilted, its wells are at ±1."""

    tilt: float

    def __init__(self, tilt: float = 0.0) -> None:
        self._set(tilt=check.real("tilt", tilt))

    def _term(self, dim: int) -> CoreTerm:
        return _separable([0, self.tilt, -0.5, 0, 0.25])

    def _repr_arguments(self) -> tuple[Any, ...]:
        return (self.tilt,) if self.tilt else ()


@stored_as("diffusion.Polynomial")
class Polynomial(BuiltIn):
    """A polynomial potential.

    Args:
        terms: A mapping from each axis's power to the coefficient, so that {(2, 0): 1.0, (1, 1):
            -0.5} is x² − xy/2. It can also be a list of coefficients in ascending order, and that
            polynomial of one variable is then summed over the axes.
    """

    terms: dict[tuple[int, ...], float] | Floats

    def __init__(self, terms: Mapping[tuple[int, ...], float] | ArrayLike) -> None:
        if not isinstance(terms, Mapping):
            self._set(terms=np.atleast_1d(_numbers("terms", terms, 1)))
            return
        checked = {}
        for given, value in terms.items():
            powers = tuple(check.integer("each power", p, 0, _MOST_POWER) for p in np.ravel(given))
            checked[powers] = check.real("each coefficient", value)
        self._set(terms=checked, dim=_common_dim("the powers", *map(len, checked)))

    def _term(self, dim: int) -> CoreTerm:
        if not isinstance(self.terms, dict):
            # A constant is given a linear term of 0, so that its derivative has a coefficient.
            return _separable(self.terms if len(self.terms) > 1 else np.append(self.terms, 0))
        return _monomials(
            {
                tuple(pair for pair in enumerate(powers) if pair[1]): value
                for powers, value in self.terms.items()
            }
        )

    def _repr_arguments(self) -> tuple[Any, ...]:
        return (self.terms,)


@stored_as("diffusion.GaussianMixture")
class GaussianMixture(BuiltIn):
    """The potential −log Σ weightⱼ N(x; meanⱼ, stdⱼ² I), whose Gibbs law at τ = 1 is that mixture.

    Args:
        means: The components' means, (components, d), or (components,) in one dimension.
        stds: Their standard deviations: one for all, or one for each.
        weights: Their weights, which are scaled to sum to 1. They are equal by default.
    """

    means: Floats
    stds: Floats
    weights: Floats

    def __init__(self, means: ArrayLike, stds: ArrayLike = 1.0, weights: ArrayLike = 1.0) -> None:
        centres = np.atleast_1d(_numbers("means", means, 2))
        self._set(means=centres.reshape(len(centres), -1), dim=centres.size // len(centres))
        for name, given in (("stds", stds), ("weights", weights)):
            values = _numbers(name, given, 1)
            if values.shape not in ((), (len(centres),)) or (values <= 0).any():
                raise ValueError(
                    f"{name} must be one positive number or {len(centres)}, not {values.tolist()}"
                )
            self._set(**{name: np.full(len(centres), values)})

    def _term(self, dim: int) -> CoreTerm:
        # Each component is given by the log of its peak, its precision and its mean.
        heights = np.log(self.weights / self.weights.sum()) - dim * np.log(
            np.sqrt(2 * np.pi) * self.stds
        )
        return CoreTerm(
            "mixture", np.column_stack([heights, self.stds**-2, self.means]), len(heights)
        )

    def _repr_arguments(self) -> tuple[Any, ...]:
        return self.means, self.stds, self.weights


@stored_as("diffusion.Cosine")
class Cosine(BuiltIn):
    """The potential −amplitude Σ cos(frequency·xᵢ). As an interaction it gives Kuramoto's model."""

    amplitude: float
    frequency: float

    def __init__(self, amplitude: float = 1.0, frequency: float = 1.0) -> None:
        self._set(
            amplitude=check.real("amplitude", amplitude),
            frequency=check.positive("frequency", frequency),
        )

    def _term(self, dim: int) -> CoreTerm:
        return CoreTerm("cosine", [self.frequency], gain=self.amplitude)

    def _repr_arguments(self) -> tuple[Any, ...]:
        return self.amplitude, self.frequency


@stored_as("diffusion.Gaussian")
class Gaussian(BuiltIn):
    """The bump amplitude·exp(−‖x‖²/(2 scale²)). As an interaction, a positive amplitude repels."""

    amplitude: float
    unit: activations.Radial

    def __init__(self, amplitude: float = 1.0, scale: float = 1.0) -> None:
        self._set(amplitude=check.real("amplitude", amplitude), unit=activations.Radial(scale))

    def _term(self, dim: int) -> CoreTerm:
        return CoreTerm("radial", gain=self.amplitude, profile=self.unit)

    def _repr_arguments(self) -> tuple[Any, ...]:
        return self.amplitude, self.unit.scale


@stored_as("diffusion.Radial")
class Radial(BuiltIn):
    """The potential profile(‖x‖), for a vectorised function that is finite at 0 and beyond.

    The profile is fitted as a user's activation is, so the core evaluates it without calling
    Python.
    """

    profile: Callable[[Any], Any]
    fit: activations.Activation

    def __init__(self, profile: Callable[[Any], Any]) -> None:
        even = partial(_of_distance, check.function("profile", profile))
        try:
            self._set(profile=profile, fit=activations.activation(even))
        except activations.FitError as error:
            cause = str(error).rpartition(": ")[2].replace("z =", "r =")
            raise ValueError(
                f"profile cannot be fitted: {cause}. Soften it, or give a function of points"
            ) from None

    def _term(self, dim: int) -> CoreTerm:
        return CoreTerm("radial", profile=self.fit)

    def _repr_arguments(self) -> tuple[Any, ...]:
        return (self.profile,)


@stored_function("radial_profile")
def _of_distance(profile: Callable[[Any], Any], z: Floats) -> Any:
    """Extend a profile to an even function on the whole line, which can then be fitted."""
    return profile(np.abs(z))


def _separable(ascending: ArrayLike, gain: ArrayLike = 1.0, centre: ArrayLike = 0.0) -> CoreTerm:
    """Return the term Σᵢ gainᵢ p(xᵢ − centreᵢ), for the polynomial p with these coefficients."""
    values = np.asarray(ascending, float)
    slopes = values[1:] * np.arange(1, len(values))
    return CoreTerm("separable", np.concatenate([values, slopes]), len(values), centre, gain)


def _monomials(terms: Mapping[Any, float]) -> CoreTerm:
    """Return the term for a sum of monomials, given as {((axis, power), ...): coefficient}."""
    factors = [number for pairs in terms for number in (len(pairs), *sum(pairs, ()))]
    return CoreTerm("monomials", list(terms.values()), len(terms), factors=factors)


def _numbers(name: str, value: ArrayLike, most_axes: int) -> Floats:
    """Return a user's argument as a new, finite array with at most this many axes."""
    array = check.floats(name, value, np.float64)
    if array.ndim > most_axes or array.size == 0:
        kinds = "a number or a list or a matrix" if most_axes > 1 else "a number or a list"
        raise ValueError(f"{name} must be {kinds}, not have shape {array.shape}")
    check.finite(name, np.atleast_1d(array))
    return array.copy()


def _common_dim(names: str, *sizes: int) -> int | None:
    """Return the size that all of these share, or None if there are none."""
    if len(set(sizes)) > 1:
        raise ValueError(f"{names} must agree in dimension, not have sizes {sizes}")
    return sizes[0] if sizes else None
