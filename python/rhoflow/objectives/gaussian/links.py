"""A function of the first k coordinates of x ~ N(0, I), as a sum of Hermite polynomials."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._base.arrays import bands
from ..._base.checks import Floats
from .units import NoExactRoute

_MOST_POINTS, _MOST_TERMS, _REACH = 2**21, 4000, 8.5


class Link:
    """Σ c_β He_β(x)/√β!. Its product with Heₙ(e·x)/√n! has the mean Σ c_β √(n!/β!) e^β, |β| = n."""

    def __init__(self, powers: NDArray[Any], coefficients: Floats, mean_square: float) -> None:
        order = np.argsort(powers.sum(axis=1), kind="stable")
        self.powers, self.degrees = powers[order], powers[order].sum(axis=1)
        self.degree, self.mean_square = int(self.degrees[-1]), mean_square
        self.mean = np.full((1, 1), coefficients[order][0] * (self.degrees[0] == 0))
        log_factorial = np.array([math.lgamma(n + 1) for n in range(self.degree + 1)])
        ways = log_factorial[self.degrees] - log_factorial[self.powers].sum(axis=1)
        self.weights = coefficients[order] * np.exp(ways / 2)

    @classmethod
    def constant(cls, value: float) -> "Link":
        return cls(np.zeros((1, 1), int), np.array([value]), value**2)

    @classmethod
    def of(cls, function: Callable[[Floats], Floats], k: int) -> "Link":
        """Exact for a polynomial. Otherwise from a grid, which a coarser one must confirm."""
        count = min(int(_MOST_POINTS ** (1 / k) + 1e-9), 2**18)
        if count >= 2:
            nodes, weights = np.polynomial.hermite_e.hermegauss(min(count, 24))
            link = cls._from_tensor(
                *_transform(function, k, nodes, weights / weights.sum(), len(nodes) - 1)
            )
            if link[0]._reproduces(function, link[1]):
                return link[0]
        if k <= 4:
            degree = max(n for n in range(513) if math.comb(n + k, k) <= _MOST_TERMS)
            fine, coarse = (
                _transform(function, k, *_midpoints(n), degree) for n in (count, count * 4 // 5)
            )
            wanted = np.indices(fine[0].shape).sum(axis=0) <= degree
            if np.abs(fine[0] - coarse[0])[wanted].max() <= 1e-4 * math.sqrt(fine[1]):
                return cls._from_tensor(fine[0] * wanted, fine[1])[0]
        raise NoExactRoute(f"quadrature cannot follow this link of {k} Gaussian coordinates")

    def moments(self, e: Floats, h: Floats, _: int) -> tuple[Floats, Floats]:
        """As `series.pull_by_moments` wants them."""
        M, turning = np.zeros_like(h), np.zeros_like(e)
        present, starts = np.unique(self.degrees, return_index=True)
        axes, rows = range(self.powers.shape[1]), max(1, 2**18 // len(self.weights))
        for own in bands(len(e), rows):
            ladders = [np.vander(e[own, axis], self.degree + 1, increasing=True) for axis in axes]
            factors = [ladders[axis][:, self.powers[:, axis]] for axis in axes]
            M[own, present] = np.add.reduceat(math.prod(factors) * self.weights, starts, axis=1)
            for axis, power in zip(axes, self.powers.T, strict=True):
                others = math.prod(
                    factors[:axis] + factors[axis + 1 :], start=h[own][:, self.degrees]
                )
                lowered = ladders[axis][:, np.maximum(power - 1, 0)]
                turning[own, axis] = np.einsum("it,it,t->i", others, lowered, power * self.weights)
        return M, turning

    @classmethod
    def _from_tensor(cls, tensor: Floats, mean_square: float) -> tuple["Link", Floats]:
        kept = np.abs(tensor) > 1e-13 * math.sqrt(mean_square)
        kept.flat[0] = True
        return cls(np.argwhere(kept), tensor[kept], mean_square), tensor * kept

    def _reproduces(self, function: Callable[[Floats], Floats], tensor: Floats) -> bool:
        if len(self.weights) > _MOST_TERMS:
            return False
        x = _core.normals(0, False, 0, 256, tensor.ndim)
        terms = math.prod(
            _polynomials(x[:, axis], len(tensor) - 1)[:, power]
            for axis, power in enumerate(self.powers.T)
        )
        error = np.abs((terms * tensor[*self.powers.T]).sum(axis=1) - function(x)).max()
        return bool(error <= 1e-9 * math.sqrt(self.mean_square))


def _polynomials(x: Floats, degree: int) -> Floats:
    functions = _core.hermite_functions(np.ascontiguousarray(x), degree)
    return functions / functions[:, :1]


def _midpoints(count: int) -> tuple[Floats, Floats]:
    """An even number, so that a kink at 0 lies between two."""
    count += count % 2
    nodes = (np.arange(count) + 0.5 - count / 2) * (2 * _REACH / count)
    weights = np.exp(-nodes * nodes / 2)
    return nodes, weights / weights.sum()


def _transform(
    function: Callable[[Floats], Floats], k: int, nodes: Floats, weights: Floats, degree: int
) -> tuple[Floats, float]:
    """The coefficients up to this degree on each axis, and the mean square."""
    points = np.stack(np.meshgrid(*[nodes] * k, indexing="ij", copy=False), axis=-1)
    tensor = function(points.reshape(-1, k)).reshape(points.shape[:-1])
    squares = np.square(tensor)
    runs = list(bands(len(nodes), 4096))
    for _ in range(k):
        parts = (
            np.tensordot(tensor[run], weights[run, None] * _polynomials(nodes[run], degree), (0, 0))
            for run in runs
        )
        tensor, squares = sum(parts, np.zeros(())), np.tensordot(squares, weights, (0, 0))
    return tensor, float(squares)
