"""The kernel limit under the square loss, in closed form.

With f = f₀ + Hβ, the first residual r and A = H/n, the flow is ∂β = r/n − (A + ridge) β. So
nβ = g(A) r, where a mode of eigenvalue a has the gain g = (1 − exp(−(a + ridge) t))/(a + ridge).
"""

import math
from collections.abc import Callable, Generator
from functools import cached_property
from typing import TypeAlias

import numpy as np

from .. import _core
from .._base.checks import Floats
from .interface import Kernel, Product
from .lanczos import Lanczos
from .modes import EPS, LONG_TIME, gains, has_clear_rank, horizon, learned_share, norm

Path: TypeAlias = Callable[[float], tuple[Floats, Floats]]  # gives β and Hβ at a time t

_ROUNDINGS = 8  # the relative error of a kernel's entry and its factorisation, in units of eps
# A matrix with up to the first number of rows is always factorised, and beyond the second never.
_ALWAYS_DENSE, _LARGEST_DENSE = 150, 6000
# The Lanczos basis may take this much memory, but always has room for this many steps.
_BASIS_BYTES, _LEAST_STEPS = 6e8, 300
# Half of a factorisation costs about as much as (rows / this) Lanczos steps on up to four columns.
_CHOLESKY_ROWS_A_STEP, _EIGEN_ROWS_A_STEP = 100, 8
_LEAST_STEPS_TO_TRY = 16  # with fewer to spend, Lanczos's method is not tried
_EXPECTED_STEPS = 50  # a guess, which decides whether storing the kernel for them pays
_DENSE_COLUMNS_AT_ONCE = 512


class LinearFlow:
    """Solves the linear flow on the inputs X up to the time `end`, for any first residual.

    The "dense" route factorises A: by Cholesky's method if only t = inf is wanted, and otherwise
    into its eigenvectors. The "Krylov" route uses Lanczos's method, which needs only products with
    A. At middling sizes it is tried first, and the dense route takes over if it has not converged.

    Attributes:
        size: The number of rows of A.
        asked_tol: The error that the caller allows in Hβ, relative to r.
        tol: The error at which Lanczos's method stops.
        route: The route of the last solution.
        steps: The number of Lanczos steps that it took.
        error: Its Krylov error at the end time, relative to r; 0 on the dense route.
    """

    def __init__(self, kernel: Kernel, X: Floats, ridge: float, end: float, tol: float) -> None:
        self.kernel, self.X, self.ridge, self.end = kernel, X, ridge, end
        self.size = len(X) * kernel.coupled_outputs
        self.asked_tol = tol
        # Where a factorisation could do it, the choice of route should not show in the result.
        self.tol = min(tol, 1e-12) if self.size <= _LARGEST_DENSE else tol
        self.route, self.steps, self.error = "dense", 0, 0.0

    def solve(self, r: Floats, *, end_only: bool) -> Generator[float, None, Path]:
        """Solve the flow, yielding now and then the share of the work that is done.

        Args:
            r: The first residuals, as columns, (size, p).
            end_only: Whether the path will be read only at 0 and at `end`.

        Returns:
            The function from a time to β and Hβ, each with the shape of r.
        """
        self.route, self.steps, self.error = "dense", 0, 0.0
        self._first_norm = norm(r)
        # The solution's eigenvalues and loads, and each mode's part in the Krylov method's defect.
        self._spectrum: tuple[Floats, Floats] | None = None
        self._defects: Floats | None = None
        only_limit = end_only and math.isinf(self.end)
        if self.size > _LARGEST_DENSE:
            most_steps = min(max(int(_BASIS_BYTES / r.nbytes), _LEAST_STEPS), self.size)
        else:  # as many steps as would cost half of what the factorisation does
            rows_a_step = _CHOLESKY_ROWS_A_STEP if only_limit else _EIGEN_ROWS_A_STEP
            most_steps = self.size // rows_a_step // math.ceil(r.shape[1] / 4)
        if self.size > _ALWAYS_DENSE and most_steps >= _LEAST_STEPS_TO_TRY:
            path = yield from self._krylov(r, most_steps)
            if self.error <= self.tol or self.size > _LARGEST_DENSE:
                self.route = "Krylov"
                return path
            self.error, self._spectrum, self._defects = 0.0, None, None
            self.__dict__.pop("_product", None)
        if only_limit and self._cholesky is not None:
            return self._limit_path(r)
        values, vectors = self._modes
        loads = _core.product(r.T, vectors).T
        return self._path(values, loads, lambda coordinates: _core.product(vectors, coordinates))

    def final_coefficients(self, r: Floats) -> Floats:
        """β at the end time, for the first residuals r. It raises if that misses the tolerance."""
        solving = self.solve(r, end_only=True)
        try:
            while True:
                next(solving)
        except StopIteration as done:
            path: Path = done.value
        if self.error > self.asked_tol:
            raise ArithmeticError(
                f"the Krylov method stopped at an error of {self.error:.1e}; add a ridge"
            )
        return path(self.end)[0]

    def error_at(self, t: float, *, trust_gap: bool = True) -> float:
        """An estimate of the error in the last solution's Hβ at time t, relative to r.

        It adds the rounding of H times β, the Krylov method's defect, and what the modes that were
        dropped as null may have learned. With `trust_gap`, a gap above those proves them null.
        """
        if t == 0 or self._first_norm == 0:
            return 0.0
        if self._spectrum is None:
            return self._limit_rounding / self._first_norm
        values, loads = self._spectrum
        largest, mode_gains = float(values.max()), self._gains(values, t)
        error = _ROUNDINGS * EPS * largest * norm(mode_gains[:, None] * loads)
        null = self._null_cut(largest)
        if not (trust_gap and has_clear_rank(values, null)):
            error += learned_share(null, t, self.ridge) * norm(loads[mode_gains == 0])
        defect = 0.0 if self._defects is None else abs((self._defects * mode_gains).sum())
        return float(error / self._first_norm + defect)

    def columns_at_once(self) -> int:
        """How many columns to solve for together."""
        if self.size <= _LARGEST_DENSE:
            return _DENSE_COLUMNS_AT_ONCE
        return max(1, int(_BASIS_BYTES / _LEAST_STEPS / 8 / self.size))

    def _gains(self, values: Floats, t: float) -> Floats:
        """The gain at time t of the mode of each eigenvalue; 0 for a mode that is dropped."""
        found, largest = gains(np.maximum(values, 0) + self.ridge, t), values.max()
        # A null mode's β grows without moving f. Drop it once its rounding would show.
        null = self._null_cut(largest)
        if self.ridge <= 10 * null and self.end > LONG_TIME / max(largest, 1e-300):
            found[values <= null] = 0
        return found

    def _check_scaling(self, largest: float) -> None:
        """Refuse inputs whose units differ so much that the flow would feel the kernel's rounding.

        A small input's modes are real, but beside those of a huge input they look like rounding.
        """
        if horizon(self.end, self.ridge) * EPS <= self.asked_tol / max(largest, 1e-300):
            return
        spans = np.ptp(self.X, axis=0)
        least = spans[spans > 0].min(initial=1 if self.kernel.template.has_bias else np.inf)
        greatest = np.abs(self.X).max()
        if greatest > 1e5 * least:
            raise ValueError(
                f"the inputs reach {greatest:.1e}, but a feature or the bias spans only "
                f"{least:.1e}, and the kernel loses that in rounding; scale the data"
            )

    def _null_cut(self, largest: float) -> float:
        """The eigenvalue up to which a mode cannot be told from a null one, given the largest."""
        return max(self.size, 64) * EPS * largest

    def _path(self, values: Floats, loads: Floats, combine: Product) -> Path:
        """The path of these eigenvalues and loads. `combine` sums the modes with given weights."""
        self._check_scaling(values.max())
        self._spectrum = values, loads

        def at(t: float) -> tuple[Floats, Floats]:
            coordinates = self._gains(values, t)[:, None] * loads if t else 0 * loads
            return combine(coordinates) / len(self.X), combine(values[:, None] * coordinates)

        return at

    def _krylov(self, r: Floats, most_steps: int) -> Generator[float, None, Path]:
        """Take Lanczos steps until the error is within `tol`, or `most_steps` have been taken."""
        lanczos = Lanczos(lambda v: self._product(v) / len(self.X), r, most_steps)
        next_check = 1
        while True:
            lanczos.step()
            self.steps, length = lanczos.steps, lanczos.lengths[-1]
            if not math.isfinite(length):
                raise ValueError("the kernel overflows; scale the inputs")
            exhausted = length <= self._null_cut(max(lanczos.diagonal))
            if self.steps >= min(next_check, most_steps) or exhausted:
                values, vectors = lanczos.ritz()
                # The defect is the amount, relative to r, by which this solution fails the flow's
                # equation. It bounds the error of the predictions.
                self._defects = (0.0 if exhausted else length) * vectors[-1] * vectors[0]
                self.error = abs((self._defects * self._gains(values, self.end)).sum())
                if self.error <= self.tol or self.steps == most_steps:
                    break
                # A check diagonalises T, so checks grow rarer as T grows.
                spacing = self.steps // (8 if self.size <= _LARGEST_DENSE else 40)
                next_check = self.steps + 1 + spacing
            yield min(max(math.log(self.error) / math.log(self.tol), 0.0), 1.0)
        loads = lanczos.lengths[0] * vectors[0][:, None]
        return self._path(values, loads, lambda c: lanczos.combine(_core.row_dots(vectors, c)))

    def _limit_path(self, r: Floats) -> Path:
        """A path that is good only at 0 and at t = inf, where nβ = (A + ridge)⁻¹r."""
        from scipy.linalg import cho_solve

        solution = cho_solve((self._cholesky, True), r, check_finite=False)
        self._limit_rounding = _ROUNDINGS * EPS * self._eigenvalue_bound * norm(solution)
        end = solution / len(self.X), r - self.ridge * solution
        return lambda t: end if t else (0 * r, 0 * r)

    @cached_property
    def _product(self) -> Product:
        return self.kernel.repeated_product(self.X, self.X, uses=_EXPECTED_STEPS)

    def _matrix(self) -> Floats:
        """The matrix A = H/n, in Fortran's order so that LAPACK can work in place."""
        matrix = self.kernel.matrix(self.X, self.X)
        if not np.isfinite(matrix.diagonal()).all():
            raise ValueError("the kernel overflows; scale the inputs")
        matrix /= len(self.X)
        return matrix.T

    @cached_property
    def _modes(self) -> tuple[Floats, Floats]:
        """The eigenvalues of A, and its eigenvectors as columns."""
        from scipy.linalg import eigh

        values, vectors = eigh(self._matrix(), overwrite_a=True, check_finite=False, driver="evd")
        return values, np.ascontiguousarray(vectors)

    @cached_property
    def _cholesky(self) -> Floats | None:
        """The lower Cholesky factor of A + ridge, or None if that may have a null mode."""
        from scipy.linalg import lapack

        matrix = self._matrix()
        matrix[np.diag_indices(self.size)] += self.ridge
        # No eigenvalue is above the 1-norm.
        bound = self._eigenvalue_bound = float(lapack.dlange("1", matrix))
        factor, failed = lapack.dpotrf(matrix, lower=True, clean=False, overwrite_a=True)
        self._check_scaling(bound)
        if failed or lapack.dpocon(factor, bound, "L")[0] < 10 * self._null_cut(1.0):
            return None
        return np.asarray(factor)
