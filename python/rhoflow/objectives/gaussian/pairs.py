"""Pair forces and E[φ φ′] for x ~ N(0, diag(variances)), by the best formula for the units.

A closed form serves if the two kinds of unit have one, and a Hermite series otherwise.
"""

import numpy as np

from ..._base.checks import Floats
from ...models.activations import Radial
from ...models.activations.named import LEAKS
from .closed_forms import ErfPair, HomogeneousPair, RadialPair, SinPair
from .interface import PairForce, PairFormula
from .links import Link
from .series import SeriesPair, force_from_moments
from .units import NoExactRoute, Units

_HOMOGENEOUS, _ERF, _SIN, _SERIES = HomogeneousPair(), ErfPair(), SinPair(), SeriesPair()


def pair_force(
    targets: Units, sources: Units | Link, variances: Floats, *, bias: bool
) -> PairForce:
    """The force on each target from source units, or from a link function.

    `bias` says whether the gradient in b is wanted, which rules out the formulas that lack it.

    Raises:
        NoExactRoute: No formula covers these two kinds of unit.
    """
    if isinstance(targets.sigma, Radial):
        if isinstance(sources, Link):
            if sources.degree > 0:
                raise NoExactRoute("Radial units have no formula against a link function")
            # A constant is a radial unit of infinite scale.
            constant = Units(targets.sigma, 0 * targets.w[:1], targets.b[:1], sources.mean)
            return RadialPair(targets.sigma.scale**-2, 0, variances).pair_force(targets, constant)
        return _radial_pair(targets, sources, variances).pair_force(targets, sources)

    white = whitened(targets, variances)
    if isinstance(sources, Link):
        force = force_from_moments(white, sources.degree, sources.moments)
    else:
        force = _ridge_formula(targets, sources, bias=bias).pair_force(
            white, whitened(sources, variances)
        )
    return force if white is targets else force._replace(w=force.w * np.sqrt(variances))


def pair_force_of_difference(
    targets: Units, plus: Units | Link, minus: Units, variances: Floats, *, bias: bool
) -> PairForce:
    """The force from the sources `plus`, less that from the sources `minus`.

    If both have the same closed form they are summed in one pass. Series are kept apart, since a
    joint one would be as long as the longer of the two.
    """
    if isinstance(plus, Units) and plus.sigma is minus.sigma and plus.sigma.ridge:
        formulas = [_ridge_formula(targets, sources, bias=bias) for sources in (plus, minus)]
        if _SERIES not in formulas:
            parts = (plus.w, minus.w), (plus.b, minus.b), (plus.weights, -minus.weights)
            w, b, weights = map(np.concatenate, parts)
            return pair_force(targets, Units(plus.sigma, w, b, weights), variances, bias=bias)
    first, second = (
        pair_force(targets, sources, variances, bias=bias) for sources in (plus, minus)
    )
    return PairForce(*(one - other for one, other in zip(first, second, strict=True)))


def pair_matrix(left: Units, right: Units, variances: Floats) -> Floats:
    """E[φᵢ φ′ⱼ] for each unit i of `left` and each j of `right`, (N, M)."""
    if isinstance(left.sigma, Radial):
        return _radial_pair(left, right, variances).pair_matrix(left, right)
    formula = _ridge_formula(left, right, bias=False)
    return np.asarray(formula.pair_matrix(whitened(left, variances), whitened(right, variances)))


def _ridge_formula(left: Units, right: Units, *, bias: bool) -> PairFormula:
    """The formula for two sets of ridge units. `bias` is as for `pair_force`."""
    if not (left.sigma.ridge and right.sigma.ridge):
        raise NoExactRoute(f"there is no formula for {left.sigma!r} against {right.sigma!r}")
    if not (isinstance(left.sigma, str) and isinstance(right.sigma, str)):
        return _SERIES  # only named activations have closed forms
    names = {str(left.sigma), str(right.sigma)}
    if names == {"sin"}:
        return _SIN
    if not (bias or left.b.any() or right.b.any()):
        if names <= LEAKS.keys():
            return _HOMOGENEOUS
        if names == {"erf"}:
            return _ERF
    return _SERIES


def _radial_pair(left: Units, right: Units, variances: Floats) -> RadialPair:
    if not (isinstance(left.sigma, Radial) and isinstance(right.sigma, Radial)):
        raise NoExactRoute(f"there is no formula for {left.sigma!r} against {right.sigma!r}")
    return RadialPair(left.sigma.scale**-2, right.sigma.scale**-2, variances)


def whitened(units: Units, variances: Floats) -> Units:
    """Ridge units that act on x ~ N(0, I) as the given ones do on x ~ N(0, diag(variances))."""
    if (variances == 1).all():
        return units
    return units._replace(w=units.w * np.sqrt(variances).astype(units.w.dtype))
