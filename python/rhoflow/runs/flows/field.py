"""`Field`, the interface by which the core integrates any equation dy/dt = F(y) in Python."""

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

Solver: TypeAlias = Callable[[Floats], Floats]  # from a linear system's right side to its solution

# Costs are in the core's vector operations, of which it does about five a nanosecond.
CALL_WORK = 5e5  # the least cost of a velocity that NumPy assembles, however small it is
# The most entries of y for a Jacobian by differences. At this size its eigenvalues take seconds.
MOST_DENSE_ENTRIES = 2000
_EIGENVALUE_WORK = 5.0  # the eigenvalues of an m × m matrix cost this times m³
# The relative step of a central difference. The cube root of the precision balances its truncation
# error against rounding.
_DIFFERENCE_STEP = 2.0**-17


class Field(ABC):
    """The right-hand side F of dy/dt = F(y) on a flat array y, and the scales of errors in y.

    A subclass sets `start`, `parts` and `moving`, and gives `velocity` and `predictions`. The rest
    has defaults. A `FieldRoute` hands the field to the core, which reads these attributes by name
    in cpp/bindings/array_field.hpp.

    Attributes:
        start: y at time 0, in float64.
        parts: For each of the first entries of y, the number of the part that it belongs to, such
            as a, w or b. Errors in a part are measured against that part's own size. Any later
            entries of y are logarithms, whose absolute error is what matters.
        moving: For each entry of y, whether it can change.
        scale: The natural size of a prediction, against which its error is measured.
        predictions_grow: Whether the predictions grow without bound. Their error is then measured
            against their own size, once that is above `scale`.
        is_constrained: Whether `constrained` does anything.
        finest_length: A distance over which F may bend, if that is far below the size of y.
        precision: The relative rounding error of the arithmetic in `velocity`.
        work: The cost of one call of `velocity`, in the core's vector operations.
        refusal: The error that a formula last raised at a trial state, if it ever did.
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
        """F(y), as a flat array in the shape of the flat state y.

        It may raise `NoExactRoute` or `FitError` where it has no formula. The integrator then tries
        a shorter step.
        """

    @abstractmethod
    def predictions(self, y: Floats) -> Floats:
        """The numbers at the flat state y that the tolerance is about, as a flat array.

        Their count must not depend on y. The tolerance bounds the root mean square of their errors,
        divided by `scale`.
        """

    def constrained(self, y: Floats) -> Floats:
        """The nearest point to y in the set where the flow lives."""
        return y

    @property
    def factor_work(self) -> float:
        """The cost of a call of `solver`, or inf if the field cannot take implicit steps.

        By default that is two velocities for each column of the Jacobian, and its eigenvalues.
        """
        size = int(self.moving.sum())
        if not 0 < size <= MOST_DENSE_ENTRIES:
            return math.inf
        return 2 * size * self.work + _EIGENVALUE_WORK * size**3

    @property
    def solve_work(self) -> float:
        """The cost of one call of what `solver` returns."""
        return CALL_WORK / 4 + float(self.moving.sum()) ** 2

    def solver(self, y: Floats, velocity: Floats, shift: float) -> Solver | None:
        """Factorise the linear system of an implicit step.

        Unless a subclass knows better, the Jacobian J of F comes from central differences.

        Args:
            y: The state at which J is taken.
            velocity: F(y), which the integrator already has.
            shift: A positive number, inversely proportional to the length of the step.

        Returns:
            The function r ↦ (shift·I − J)⁻¹ r. It is None if a mode of J grows at a rate of
            `shift` or more, since an implicit step would wrongly damp that mode.
        """
        from scipy.linalg import lu_factor, lu_solve

        # An entry that rests at exactly 0 is held there by a symmetry, even if that is unstable, so
        # it is left out of J.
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
        """For each entry of y, a distance over which F is nearly linear.

        It sets the step of the differences. By default it is the Euclidean norm of the entry's
        part, and 1 for a logarithm.
        """
        sizes = np.sqrt(np.bincount(self.parts, np.square(y[: len(self.parts)])))
        sizes[sizes == 0] = sizes.max() if sizes.any() else 1.0
        return np.append(sizes[self.parts], np.ones(len(y) - len(self.parts)))

    def trial_velocity(self, y: Floats) -> Floats:
        """`velocity` as the core calls it, with NaNs where it cannot be worked out."""
        return self._tried(self.velocity, y, len(y))

    def trial_predictions(self, y: Floats) -> Floats:
        """`predictions` as the core calls it, with NaNs where they cannot be worked out."""
        return self._tried(self.predictions, y, self._prediction_count)

    def _tried(self, formula: Callable[[Floats], Floats], y: Floats, size: int) -> Floats:
        """formula(y), or `size` NaNs if y has blown up or the formula refuses it.

        A trial step may land anywhere, and NaNs make the integrator try a shorter one.
        """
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
        """The Jacobian of F among the `free` entries, by central differences."""

        def velocity_after(entry: int, step: float) -> Floats:
            moved = y.copy()
            moved[entry] += step
            return self.trial_velocity(self.constrained(moved))[free]

        steps, columns = _DIFFERENCE_STEP * self.smooth_distances(y), []
        for entry in free:
            after = partial(velocity_after, entry)
            columns.append((after(steps[entry]) - after(-steps[entry])) / (2 * steps[entry]))
        return np.column_stack(columns)
