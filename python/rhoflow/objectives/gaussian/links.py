"""Link functions, of the first k coordinates of x ~ N(0, I), as sums of Hermite polynomials."""

import math
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._base.arrays import bands
from ..._base.checks import Floats
from ...data.populations import MultiIndex
from .units import NoExactRoute

# Bounds on the cost of an expansion: of its grid, and of the terms that every force then sums.
_MOST_POINTS, _MOST_NODES_AN_AXIS = 2**21, 2**18
_MOST_TERMS, _MOST_DEGREE = 4000, 512
_MOST_GAUSS_NODES = 24  # on each axis; they recover a polynomial of lower degree exactly
_MOST_GRID_AXES = 4  # with more, a midpoint grid of `_MOST_POINTS` is too coarse
_GRID_REACH = 8.5  # in standard deviations; the density there is 2·10⁻¹⁶ of its peak

# These three are shares of the link's root mean square.
_NEGLIGIBLE_COEFFICIENT = 1e-13  # a smaller one is rounding, and is dropped
_POLYNOMIAL_ERROR = 1e-9  # at `_TEST_POINTS` random points, if the link is to count as a polynomial
_GRID_ERROR = 1e-4  # between the coefficients that two grids give
_TEST_POINTS = 256

_BAND_ENTRIES, _BAND_NODES = 2**18, 4096  # they bound the size of temporary arrays


class Link:
    """The function g(x) = Σ c_β He_β(x)/√β!, where β gives a degree for each of k coordinates.

    For a unit vector e, E[g(x) Heₙ(e·x)]/√n! is the sum of c_β √(n!/β!) e^β over the β with |β| =
    n. That is the moment Mₙ(e), from which `series.force_from_moments` finds the force of g.

    Args:
        powers: The β of each term, (terms, k).
        coefficients: The c_β, (terms,).
        mean_square: E g², with any part that the terms leave out.

    Attributes:
        degrees: |β| for each term. The terms are sorted by it, and `degree` is the largest.
        weights: c_β √(|β|!/β!) for each term.
        mean: E g, (1, 1).
    """

    def __init__(self, powers: NDArray[Any], coefficients: Floats, mean_square: float) -> None:
        order = np.argsort(powers.sum(axis=1), kind="stable")
        self.powers, self.degrees = powers[order], powers[order].sum(axis=1)
        self.degree, self.mean_square = int(self.degrees[-1]), mean_square
        self.mean = np.full((1, 1), coefficients[order][0] if self.degrees[0] == 0 else 0.0)
        log_factorial = np.array([math.lgamma(n + 1) for n in range(self.degree + 1)])
        log_multinomial = log_factorial[self.degrees] - log_factorial[self.powers].sum(axis=1)
        self.weights = coefficients[order] * np.exp(log_multinomial / 2)

    @classmethod
    def constant(cls, value: float) -> "Link":
        return cls(np.zeros((1, 1), int), np.array([value]), value**2)

    @classmethod
    def of(cls, function: Callable[[Floats], Floats], k: int) -> "Link":
        """Expand a function that takes points (n, k) to values (n,).

        Gauss–Hermite quadrature comes first, and is exact for a polynomial. Any other function is
        integrated on a midpoint grid, whose coefficients a coarser grid must confirm.

        Raises:
            NoExactRoute: Neither quadrature is accurate.
        """
        count = min(int(_MOST_POINTS ** (1 / k) + 1e-9), _MOST_NODES_AN_AXIS)
        if count >= 2:
            nodes, weights = np.polynomial.hermite_e.hermegauss(min(count, _MOST_GAUSS_NODES))
            link, tensor = cls._from_tensor(
                *_transform(function, k, nodes, weights / weights.sum(), len(nodes) - 1)
            )
            if link._reproduces(function, tensor):
                return link
        if k <= _MOST_GRID_AXES:
            degree = max(n for n in range(_MOST_DEGREE + 1) if math.comb(n + k, k) <= _MOST_TERMS)
            (fine, mean_square), (coarse, _) = (
                _transform(function, k, *_midpoints(n), degree) for n in (count, count * 4 // 5)
            )
            wanted = np.indices(fine.shape).sum(axis=0) <= degree
            if np.abs(fine - coarse)[wanted].max() <= _GRID_ERROR * math.sqrt(mean_square):
                return cls._from_tensor(fine * wanted, mean_square)[0]
        raise NoExactRoute(f"quadrature cannot follow this link of {k} Gaussian coordinates")

    def moments(self, e: Floats, h: Floats, _: int) -> tuple[Floats, Floats]:
        """The Mₙ(e) and Σₙ hₙ∇Mₙ, for `series.force_from_moments`. A link has only one output."""
        M, along_e = np.zeros_like(h), np.zeros_like(e)
        present, starts = np.unique(self.degrees, return_index=True)
        axes, band_size = range(self.powers.shape[1]), max(1, _BAND_ENTRIES // len(self.weights))
        for band in bands(len(e), band_size):
            e_powers = [np.vander(e[band, axis], self.degree + 1, increasing=True) for axis in axes]
            factors = [e_powers[axis][:, self.powers[:, axis]] for axis in axes]
            M[band, present] = np.add.reduceat(math.prod(factors) * self.weights, starts, axis=1)
            for axis, power in zip(axes, self.powers.T, strict=True):
                others = math.prod(
                    factors[:axis] + factors[axis + 1 :], start=h[band][:, self.degrees]
                )
                lowered = e_powers[axis][:, np.maximum(power - 1, 0)]
                along_e[band, axis] = np.einsum("it,it,t->i", others, lowered, power * self.weights)
        return M, along_e

    @classmethod
    def _from_tensor(cls, tensor: Floats, mean_square: float) -> tuple["Link", Floats]:
        """The link with the coefficients tensor[β], and the tensor, without negligible ones."""
        kept = np.abs(tensor) > _NEGLIGIBLE_COEFFICIENT * math.sqrt(mean_square)
        kept.flat[0] = True
        return cls(np.argwhere(kept), tensor[kept], mean_square), tensor * kept

    def _reproduces(self, function: Callable[[Floats], Floats], tensor: Floats) -> bool:
        """Whether this link, of few enough terms, equals the function at random points."""
        if len(self.weights) > _MOST_TERMS:
            return False
        x = _core.normals(0, False, 0, _TEST_POINTS, tensor.ndim)
        terms = math.prod(
            _polynomials(x[:, axis], len(tensor) - 1)[:, power]
            for axis, power in enumerate(self.powers.T)
        )
        error = np.abs((terms * tensor[*self.powers.T]).sum(axis=1) - function(x)).max()
        return bool(error <= _POLYNOMIAL_ERROR * math.sqrt(self.mean_square))


_LINKS: WeakKeyDictionary[MultiIndex, Link] = WeakKeyDictionary()


def link_of(data: MultiIndex) -> Link:
    """The expansion of a population's link function, which is kept while the population lives."""
    if data not in _LINKS:
        _LINKS[data] = Link.of(data.link_at, data.k)
    return _LINKS[data]


def _polynomials(x: Floats, degree: int) -> Floats:
    """Heₙ(x)/√n! for n up to the degree, (len(x), degree + 1)."""
    functions = _core.hermite_functions(np.ascontiguousarray(x), degree)
    return functions / functions[:, :1]


def _midpoints(count: int) -> tuple[Floats, Floats]:
    """A midpoint rule's nodes and weights. Their number is even, so a kink at 0 is between two."""
    count += count % 2
    nodes = (np.arange(count) + 0.5 - count / 2) * (2 * _GRID_REACH / count)
    weights = np.exp(-nodes * nodes / 2)
    return nodes, weights / weights.sum()


def _transform(
    function: Callable[[Floats], Floats], k: int, nodes: Floats, weights: Floats, degree: int
) -> tuple[Floats, float]:
    """The tensor of the c_β up to this degree on each axis, and E g², by a product rule."""
    points = np.stack(np.meshgrid(*[nodes] * k, indexing="ij", copy=False), axis=-1)
    tensor = function(points.reshape(-1, k)).reshape(points.shape[:-1])
    squares = np.square(tensor)
    node_bands = list(bands(len(nodes), _BAND_NODES))
    for _ in range(k):
        parts = (
            np.tensordot(
                tensor[band], weights[band, None] * _polynomials(nodes[band], degree), (0, 0)
            )
            for band in node_bands
        )
        tensor, squares = sum(parts, np.zeros(())), np.tensordot(squares, weights, (0, 0))
    return tensor, float(squares)
