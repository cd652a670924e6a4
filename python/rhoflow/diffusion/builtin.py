"""The built-in potentials. Each that is even can be an interaction too."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Floats
from .._base.stored import stored_as, stored_function
from ..models import activations
from .potential import Potential, Term


@stored_as("diffusion.Quadratic")
class Quadratic(Potential):
    """½ k ‖x − centre‖². `k` is a number, one for each axis, or a symmetric matrix."""

    k: Floats
    centre: Floats

    def __init__(self, k: ArrayLike = 1.0, centre: ArrayLike = 0.0) -> None:
        self._set(k=_numbers("k", k, 2), centre=_numbers("centre", centre, 1))
        self._set(dim=_common_dim("k and centre", *self.k.shape, *self.centre.shape))
        if not np.allclose(self.k, self.k.T, 1e-10, 0):
            raise ValueError("k must be symmetric")

    def _term(self, dim: int, spacing: Floats) -> Term:
        if self.k.ndim < 2:
            return _separable([0, 0, 0.5], self.k, self.centre)
        pairs = {
            ((i, 2),) if i == j else ((i, 1), (j, 1)): self.k[i, j] / (1 + (i == j))
            for i, j in np.argwhere(np.triu(self.k)).tolist()
        }
        return _monomials(pairs)._replace(centre=self.centre)

    def _shown(self) -> tuple[Any, ...]:
        return (self.k, self.centre) if self.centre.any() else (self.k,)


@stored_as("diffusion.DoubleWell")
class DoubleWell(Potential):
    """Σ x⁴/4 − x²/2 + tilt·x, over the axes."""

    tilt: float

    def __init__(self, tilt: float = 0.0) -> None:
        self._set(tilt=check.real("tilt", tilt))

    def _term(self, dim: int, spacing: Floats) -> Term:
        return _separable([0, self.tilt, -0.5, 0, 0.25])

    def _shown(self) -> tuple[Any, ...]:
        return (self.tilt,) if self.tilt else ()


@stored_as("diffusion.Polynomial")
class Polynomial(Potential):
    """From {powers: coefficient}, as {(2, 0): 1.0, (1, 1): -0.5} is x² − xy/2.

    From a list of ascending coefficients, it is that polynomial summed over the axes.
    """

    terms: dict[tuple[int, ...], float] | Floats

    def __init__(self, terms: Mapping[tuple[int, ...], float] | ArrayLike) -> None:
        if not isinstance(terms, Mapping):
            self._set(terms=np.atleast_1d(_numbers("terms", terms, 1)))
            return
        checked = {
            tuple(
                check.integer("each power", power, 0, 64) for power in np.ravel(powers)
            ): check.real("each coefficient", value)
            for powers, value in terms.items()
        }
        self._set(terms=checked, dim=_common_dim("the powers", *map(len, checked)))

    def _term(self, dim: int, spacing: Floats) -> Term:
        if not isinstance(self.terms, dict):
            return _separable(np.append(self.terms, [0] * (len(self.terms) < 2)))
        return _monomials(
            {
                tuple(pair for pair in enumerate(powers) if pair[1]): value
                for powers, value in self.terms.items()
            }
        )

    def _shown(self) -> tuple[Any, ...]:
        return (self.terms,)


@stored_as("diffusion.GaussianMixture")
class GaussianMixture(Potential):
    """−log Σ weightⱼ N(x; meanⱼ, stdⱼ² I), so that at temperature 1 the Gibbs law is the mixture.

    `means` is (parts, d), or (parts,) on a line. The weights are normalised, and equal by default.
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

    def _term(self, dim: int, spacing: Floats) -> Term:
        heights = np.log(self.weights / self.weights.sum()) - dim * np.log(
            np.sqrt(2 * np.pi) * self.stds
        )
        return Term("mixture", np.column_stack([heights, self.stds**-2, self.means]), len(heights))

    def _shown(self) -> tuple[Any, ...]:
        return self.means, self.stds, self.weights


@stored_as("diffusion.Cosine")
class Cosine(Potential):
    """−amplitude Σ cos(frequency·x), over the axes. As an interaction it is Kuramoto's."""

    amplitude: float
    frequency: float

    def __init__(self, amplitude: float = 1.0, frequency: float = 1.0) -> None:
        self._set(
            amplitude=check.real("amplitude", amplitude),
            frequency=check.positive("frequency", frequency),
        )

    def _term(self, dim: int, spacing: Floats) -> Term:
        return Term("cosine", [self.frequency], gain=self.amplitude)

    def _shown(self) -> tuple[Any, ...]:
        return self.amplitude, self.frequency


@stored_as("diffusion.Gaussian")
class Gaussian(Potential):
    """amplitude·exp(−‖x‖²/(2 scale²)). As an interaction, a positive amplitude repels."""

    amplitude: float
    unit: activations.Radial

    def __init__(self, amplitude: float = 1.0, scale: float = 1.0) -> None:
        self._set(amplitude=check.real("amplitude", amplitude), unit=activations.Radial(scale))

    def _term(self, dim: int, spacing: Floats) -> Term:
        return Term("radial", gain=self.amplitude, profile=self.unit)

    def _shown(self) -> tuple[Any, ...]:
        return self.amplitude, self.unit.scale


@stored_as("diffusion.Radial")
class Radial(Potential):
    """profile(‖x‖), for a vectorised function that is finite from 0 on. It runs at native speed."""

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

    def _term(self, dim: int, spacing: Floats) -> Term:
        return Term("radial", profile=self.fit)

    def _shown(self) -> tuple[Any, ...]:
        return (self.profile,)


@stored_function("radial_profile")
def _of_distance(profile: Callable[[Any], Any], z: Floats) -> Any:
    return profile(np.abs(z))


def _separable(ascending: ArrayLike, gain: ArrayLike = 1.0, centre: ArrayLike = 0.0) -> Term:
    values = np.asarray(ascending, float)
    slopes = values[1:] * np.arange(1, len(values))
    return Term("separable", np.concatenate([values, slopes]), len(values), centre, gain)


def _monomials(terms: Mapping[Any, float]) -> Term:
    """From {((axis, power), ...): coefficient}."""
    factors = [number for pairs in terms for number in (len(pairs), *sum(pairs, ()))]
    return Term("monomials", list(terms.values()), len(terms), factors=factors)


def _numbers(name: str, value: ArrayLike, most_axes: int) -> Floats:
    array = check.floats(name, value, np.float64)
    if array.ndim > most_axes or array.size == 0:
        kinds = "a number or a list" + " or a matrix" * (most_axes > 1)
        raise ValueError(f"{name} must be {kinds}, not have shape {array.shape}")
    check.finite(name, np.atleast_1d(array))
    return array.copy()


def _common_dim(names: str, *sizes: int) -> int | None:
    if len(set(sizes)) > 1:
        raise ValueError(f"{names} must agree in dimension, not have sizes {sizes}")
    return sizes[0] if sizes else None
