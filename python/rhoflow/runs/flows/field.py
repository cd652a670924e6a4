"""Any equation dy/dt = F(y) on a flat array, as the core's integrator takes it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..._base.blow_up import has_blown_up
from ..._base.checks import Floats
from ..._base.threads import one_blas_thread
from ...models.activations import FitError
from ...objectives import NoExactRoute

Solver: TypeAlias = Callable[[Floats], Floats]

# Costs are in the core's vector operations, of which it does about five a nanosecond.
CALL_WORK = 5e5  # a velocity that NumPy assembles, however small
MOST_DENSE_ENTRIES = 2000  # of y, for a Jacobian by differences; its eigenvalues then take seconds
_EIGENVALUE_WORK = 5.0  # times the cube of the size
_DIFFERENCE_STEP = 2.0**-17  # the cube root of the precision balances truncation and rounding


class Field(ABC):
    """The right-hand side F, with what is needed to judge an error in y.

    Attributes:
        start: y at time 0, in float64.
        parts: For each of the first entries of y, the number of the part that it belongs to. Each
            part is followed on its own scale. Any entries after those are logarithms, whose
            absolute error is what matters.
        moving: Which entries can change.
        scale: The natural size of a prediction.
        predictions_grow: Whether they grow without bound, so that their own size is their scale.
        is_constrained: Whether `constrained` does anything.
        finest_length: A distance over which F may bend, if that is far below the size of y.
        precision: The relative rounding error of the arithmetic in `velocity`.
        work: The cost of `velocity`.
        refusal: Why a formula could not be worked out, at the last trial where it could not.
    """

    start: Floats
    parts: NDArray[np.intp]
    moving: NDArray[np.bool_]
    scale = 1.0
    predictions_grow = False
    is_constrained = False
    finest_length = math.inf
    precision = float(np.finfo(float).eps)
    work = CALL_WORK
    refusal: NoExactRoute | FitError | None = None

    @abstractmethod
    def velocity(self, y: Floats) -> Floats:
        """F(y), in the shape of y."""

    @abstractmethod
    def predictions(self, y: Floats) -> Floats:
        """The numbers whose root mean square error, over `scale`, the tolerance bounds."""

    def constrained(self, y: Floats) -> Floats:
        """The nearest point to y in the set where the flow lives."""
        return y

    @property
    def factor_work(self) -> float:
        """The cost of `solver`, or inf if the field is too large for implicit steps."""
        size = int(self.moving.sum())
        if not 0 < size <= MOST_DENSE_ENTRIES:
            return math.inf
        return 2 * size * self.work + _EIGENVALUE_WORK * size**3

    @property
    def solve_work(self) -> float:
        """The cost of one call of what `solver` returns."""
        return CALL_WORK / 4 + float(self.moving.sum()) ** 2

    def solver(self, y: Floats, velocity: Floats, shift: float) -> Solver | None:
        """The function r ↦ (shift·I − J)⁻¹ r, with J the Jacobian of F at y, where F is `velocity`.

        Returns None if a mode of J grows faster than `shift`, since an implicit step would then
        damp it. Unless a subclass knows better, J comes from central differences.
        """
        from scipy.linalg import lu_factor, lu_solve

        # An entry that rests at exactly 0 is held there by a symmetry, stable or not.
        free = np.flatnonzero(self.moving & ((y != 0) | (velocity != 0)))
        if len(free) == 0:
            return lambda r: r / shift
        jacobian = self._jacobian(y, free)
        with one_blas_thread():
            if not np.isfinite(jacobian).all() or np.linalg.eigvals(jacobian).real.max() >= shift:
                return None
            factors = lu_factor(shift * np.eye(len(free)) - jacobian, check_finite=False)

        def solve(r: Floats) -> Floats:
            solution = r / shift
            solution[free] = lu_solve(factors, r[free], check_finite=False)
            return solution

        return solve

    def smooth_distances(self, y: Floats) -> Floats:
        """For each entry, a distance over which F is near to linear: by default its part's size."""
        sizes = np.sqrt(np.bincount(self.parts, np.square(y[: len(self.parts)])))
        sizes[sizes == 0] = sizes.max() or 1.0
        return np.append(sizes[self.parts], np.ones(len(y) - len(self.parts)))

    def trial_velocity(self, y: Floats) -> Floats:
        return self._tried(self.velocity, y, len(y))

    def trial_predictions(self, y: Floats) -> Floats:
        return self._tried(self.predictions, y, self._prediction_count)

    def _tried(self, formula: Callable[[Floats], Floats], y: Floats, size: int) -> Floats:
        """A trial step may land anywhere. Where the formula fails, NaNs make the step shorter."""
        if not has_blown_up(y[: len(self.parts)]) and np.isfinite(y).all():
            try:
                with np.errstate(all="ignore"):
                    return formula(y)
            except (NoExactRoute, FitError) as refusal:
                self.refusal = refusal
        return np.full(size, np.nan)

    @cached_property
    def _prediction_count(self) -> int:
        return self.predictions(self.start).size

    def _jacobian(self, y: Floats, free: NDArray[np.intp]) -> Floats:
        def velocity_after(entry: int, step: float) -> Floats:
            moved = y.copy()
            moved[entry] += step
            return self.trial_velocity(self.constrained(moved))[free]

        steps, columns = _DIFFERENCE_STEP * self.smooth_distances(y), []
        for entry in free:
            after = partial(velocity_after, entry)
            columns.append((after(steps[entry]) - after(-steps[entry])) / (2 * steps[entry]))
        return np.column_stack(columns)
