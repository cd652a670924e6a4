"""A box of equal cells, on which densities live."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base import checks as check
from .._base.checks import Floats
from .._base.immutable import Immutable
from .._base.stored import stored_as

DensityLike: TypeAlias = ArrayLike | Callable[[Floats], ArrayLike]
MOST_AXES = 3
_MOST_OUTSIDE = 0.1  # the share of a Gaussian's mass that the walls of one axis may cut off
_BYTES_A_CELL = 160.0  # about what a solver needs: twenty arrays of float64
_TAIL = 9  # beyond this many standard deviations, a Gaussian is below rounding


@stored_as("diffusion.Grid")
class Grid(Immutable):
    """A box in 1 to 3 dimensions, cut into equal cells.

    A density on it is an array of its `shape`, with the value in each cell. Wherever a density is
    asked for, a function of `points` will do too.

    Args:
        bounds: The box, as [(low, high), ...] with a pair for each axis.
        shape: The number of cells: one number for all axes, or one for each.
        periodic: Whether an axis wraps round: one flag for all axes, or one for each. No mass
            crosses the walls of the others.

    Attributes:
        spacing: The cells' width on each axis.
    """

    bounds: Floats
    shape: tuple[int, ...]
    periodic: tuple[bool, ...]
    spacing: Floats

    def __init__(
        self,
        bounds: ArrayLike,
        shape: int | Sequence[int],
        *,
        periodic: bool | Sequence[bool] = False,
    ) -> None:
        box = check.finite("bounds", as_box("bounds", bounds))
        if len(box) > MOST_AXES:
            raise ValueError(
                f"a grid has 1 to {MOST_AXES} axes, not {len(box)}; simulate takes any number"
            )
        cells = tuple(
            check.integer("shape", count, 2) for count in _by_axis("shape", shape, len(box))
        )
        wraps = tuple(
            check.flag("periodic", flag) for flag in _by_axis("periodic", periodic, len(box))
        )
        check.fits_in_memory(
            f"a grid of shape {cells}", _BYTES_A_CELL * math.prod(cells), "use fewer cells"
        )
        self._set(bounds=box, shape=cells, periodic=wraps, spacing=(box[:, 1] - box[:, 0]) / cells)

    @property
    def dim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def cell_volume(self) -> float:
        """The volume of one cell. A density's mass is its sum times this."""
        return float(self.spacing.prod())

    @property
    def axes(self) -> list[Floats]:
        """The cells' centres along each axis."""
        steps = zip(self.bounds.mean(axis=1), self.shape, self.spacing, strict=True)
        return [
            middle + (np.arange(count) - (count - 1) / 2) * width for middle, count, width in steps
        ]

    @property
    def points(self) -> Floats:
        """The cells' centres, (cells, d), in C order."""
        return self._points

    def density(self, values: DensityLike) -> Floats:
        """Return values at the centres, or a function of `points`, scaled to have mass 1."""
        density = self.checked_density("values", values)
        return np.asarray(density / (density.sum() * self.cell_volume))

    def gaussian(self, mean: ArrayLike = 0.0, std: ArrayLike = 1.0) -> Floats:
        """Return the density N(mean, diag(std²)) at the centres, scaled to have mass 1 in the box.

        It is refused if one axis's walls cut off over a tenth of its mass. On a periodic axis it is
        wrapped round.
        """
        means = [check.real("mean", value) for value in _by_axis("mean", mean, self.dim)]
        stds = [check.positive("std", value) for value in _by_axis("std", std, self.dim)]
        factors = map(self._gaussian_along, range(self.dim), means, stds)
        return self.density(math.prod(np.meshgrid(*factors, indexing="ij", sparse=True)))

    def histogram(self, x: ArrayLike) -> Floats:
        """Return the density of the particles x, (n, d).

        Particles beyond a wall count in n but lie in no cell, so the mass may be less than 1.
        """
        points = check.rows("x", x, self.dim, "the grid", "axes")
        if any(self.periodic):
            low, high = self.bounds.T
            wrapped = np.minimum(low + (points - low) % (high - low), high)
            points = np.where(self.periodic, wrapped, points)
        counts = np.histogramdd(points, self.shape, self.bounds.tolist())[0]
        return np.asarray(counts / (len(points) * self.cell_volume))

    def sample(self, density: DensityLike, n: int, *, seed: int | None = None) -> Floats:
        """Draw n particles, (n, d), from a density that is taken as constant in each cell."""
        masses = self.checked_density("density", density).ravel()
        rng = np.random.default_rng(check.seed(seed))
        cells = rng.choice(masses.size, check.integer("n", n), p=masses / masses.sum())
        return self.points[cells] + self.spacing * rng.uniform(-0.5, 0.5, (n, self.dim))

    def __repr__(self) -> str:
        periodic = f", periodic={self.periodic}" if any(self.periodic) else ""
        return f"Grid({list(map(tuple, self.bounds.tolist()))}, {self.shape}{periodic})"

    def checked_density(self, name: str, given: DensityLike) -> Floats:
        """Return the argument `name` as an array of the grid's shape, neither scaled nor copied.

        It raises a ValueError unless the values are finite, not negative, and not all 0.
        """
        values = check.floats(name, given(self.points) if callable(given) else given, np.float64)
        if values.shape not in (self.shape, (math.prod(self.shape),), (math.prod(self.shape), 1)):
            raise ValueError(f"{name} must have the grid's shape {self.shape}, not {values.shape}")
        values = values.reshape(self.shape)
        if not (values.min() >= 0 and 0 < values.sum() < math.inf):
            bad = ~(np.isfinite(values) & (values >= 0))
            where = tuple(map(int, np.unravel_index(bad.argmax(), self.shape)))
            cause = (
                f"is {values[where]} at cell {where}" if bad.any() else f"sums to {values.sum()}"
            )
            raise ValueError(f"{name} must be finite and 0 or more, with some mass, but {cause}")
        return values

    def _gaussian_along(self, axis: int, mean: float, std: float) -> Floats:
        """Return a Gaussian's values along one axis, up to a constant factor."""
        (low, high), images = self.bounds[axis], np.zeros((1, 1))
        if self.periodic[axis]:
            std = min(std, 2 * (high - low))  # a wider one is uniform to rounding
            reach = math.ceil(_TAIL * std / (high - low))
            images = (high - low) * np.arange(-reach, reach + 1)[:, None]
        else:
            outside = sum(math.erfc(gap / std / 2**0.5) / 2 for gap in (mean - low, high - mean))
            if outside > _MOST_OUTSIDE:
                raise ValueError(
                    f"a Gaussian of mean {mean:g} and std {std:g} has {outside:.0%} of its mass "
                    f"outside ({low:g}, {high:g}) on axis {axis}; widen the grid, or for the part "
                    "inside pass its formula to grid.density"
                )
        squares = np.square((self._nearest(axis, self.axes[axis] - mean) + images) / std)
        return np.asarray(np.exp((squares.min() - squares) / 2).sum(axis=0))

    def _nearest(self, axis: int, gaps: Floats) -> Floats:
        """Return differences along an axis, taken to the nearest image if it is periodic."""
        if not self.periodic[axis]:
            return gaps
        length = self.spacing[axis] * self.shape[axis]
        return np.asarray(gaps - length * np.round(gaps / length))

    def _moments(self, density: Floats) -> dict[str, Floats]:
        """Return a density's "mean" and "variance" on each axis."""
        means, variances = np.empty((2, self.dim))
        for axis, x in enumerate(self.axes):
            marginal = density.sum(axis=tuple(set(range(self.dim)) - {axis}))
            means[axis] = (marginal * x).sum() / marginal.sum()
            variances[axis] = (marginal * np.square(x - means[axis])).sum() / marginal.sum()
        return {"mean": means, "variance": variances}

    @property
    def _is_interval(self) -> bool:
        """Whether it is a line between two walls, where transport has a closed form."""
        return self.periodic == (False,)

    @cached_property
    def _points(self) -> Floats:
        return check.frozen(lattice(self.axes))

    @cached_property
    def _native(self) -> _core.Grid:
        return _core.Grid(self.shape, self.spacing.tolist(), self.periodic)


def lattice(axes: Sequence[Floats]) -> Floats:
    """Return every combination of the axes' coordinates, (points, d), in C order."""
    return np.stack(np.meshgrid(*axes, indexing="ij", copy=False), axis=-1).reshape(-1, len(axes))


def finite_at(name: str, values: Floats, points: Floats) -> Floats:
    """Return the values, or raise a ValueError that names a point where one is not finite."""
    if not np.isfinite(values).all():
        at = np.isfinite(values).argmin()
        raise ValueError(
            f"the {name} must be finite on the grid, but is {values[at]} at {points[at].tolist()}"
        )
    return values


def as_box(name: str, bounds: ArrayLike) -> Floats:
    """Return a user's [(low, high), ...] as an array (d, 2). A side may be infinite."""
    box = np.array(check.floats(name, bounds, np.float64), ndmin=2)
    if box.ndim != 2 or box.shape[1] != 2 or len(box) == 0:
        raise ValueError(f"{name} must list (low, high) for each axis, not have shape {box.shape}")
    if not (box[:, 0] < box[:, 1]).all():
        raise ValueError(f"{name} must have low < high on each axis, and {box.tolist()} does not")
    return box


def _by_axis(name: str, value: Any, dim: int) -> list[Any]:
    """Return a list with an entry for each axis, from such a list or from one value for all."""
    values = list(value) if np.iterable(value) else [value] * dim
    if len(values) != dim:
        raise ValueError(f"{name} must have an entry for each of the {dim} axes, not {len(values)}")
    return values
