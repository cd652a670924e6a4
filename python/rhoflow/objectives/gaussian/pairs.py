"""E[φ φ′] for x ~ N(0, diag(variances)), by the best route that the two kinds of unit have."""

from typing import Any

import numpy as np

from ..._base.checks import Floats
from ...models.activations import Radial
from ...models.activations.named import LEAKS
from . import series
from .closed_forms import Erf, Homogeneous, RadialPair, Sin
from .links import Link
from .units import NoExactRoute, Pull, Units


def pull(targets: Units, sources: Units | Link, variances: Floats, *, bias: bool) -> Pull:
    """`bias` says whether the gradient in b is wanted."""
    if isinstance(targets.sigma, Radial):
        if isinstance(sources, Link):
            if sources.degree > 0:
                raise NoExactRoute("Radial units have no formula against a link function")
            # A constant is a radial unit of infinite scale.
            flat = Units(targets.sigma, 0 * targets.w[:1], targets.b[:1], sources.mean)
            return RadialPair(targets.sigma.scale**-2, 0, variances).pull(targets, flat)
        return _radial_pair(targets, sources, variances).pull(targets, sources)

    white = whitened(targets, variances)
    if isinstance(sources, Link):
        found = series.pull_by_moments(white, sources.degree, sources.moments)
    else:
        found = _route(targets, sources, bias=bias).pull(white, whitened(sources, variances))
    return found if white is targets else found._replace(w=found.w * np.sqrt(variances))


def pull_of_difference(
    targets: Units, plus: Units | Link, minus: Units, variances: Floats, *, bias: bool
) -> Pull:
    """In one pass if both have one closed form. A joint series would be as long as the longer."""
    if isinstance(plus, Units) and plus.sigma is minus.sigma and plus.sigma.ridge:
        routes = [_route(targets, sources, bias=bias) for sources in (plus, minus)]
        if series not in routes:
            parts = (plus.w, minus.w), (plus.b, minus.b), (plus.weights, -minus.weights)
            w, b, weights = map(np.concatenate, parts)
            return pull(targets, Units(plus.sigma, w, b, weights), variances, bias=bias)
    first, second = (pull(targets, sources, variances, bias=bias) for sources in (plus, minus))
    return Pull(*(one - other for one, other in zip(first, second, strict=True)))


def matrix(left: Units, right: Units, variances: Floats) -> Floats:
    if isinstance(left.sigma, Radial):
        return _radial_pair(left, right, variances).matrix(left, right)
    route = _route(left, right, bias=False)
    return np.asarray(route.matrix(whitened(left, variances), whitened(right, variances)))


def _route(left: Units, right: Units, *, bias: bool) -> Any:
    if not (left.sigma.ridge and right.sigma.ridge):
        raise NoExactRoute(f"there is no formula for {left.sigma!r} against {right.sigma!r}")
    names = (
        {str(left.sigma), str(right.sigma)}
        if all(isinstance(u.sigma, str) for u in (left, right))
        else {""}
    )
    if names == {"sin"}:
        return Sin
    if not (bias or left.b.any() or right.b.any()):
        if names <= LEAKS.keys():
            return Homogeneous
        if names == {"erf"}:
            return Erf
    return series


def _radial_pair(left: Units, right: Units, variances: Floats) -> RadialPair:
    if not (isinstance(left.sigma, Radial) and isinstance(right.sigma, Radial)):
        raise NoExactRoute(f"there is no formula for {left.sigma!r} against {right.sigma!r}")
    return RadialPair(left.sigma.scale**-2, right.sigma.scale**-2, variances)


def whitened(units: Units, variances: Floats) -> Units:
    if (variances == 1).all():
        return units
    return units._replace(w=units.w * np.sqrt(variances).astype(units.w.dtype))
