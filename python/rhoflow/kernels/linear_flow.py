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
from .base import Kernel, Product
from .lanczos import Lanczos
from .modes import EPS, LONG_TIME, gains, has_clear_rank, horizon, learned_share, norm

Path: TypeAlias = Callable[[float], tuple[Floats, Floats]]  # t → β and Hβ

_ROUNDINGS = 8  # in an entry of the kernel and its factorisation, in units of eps
_ALWAYS_DENSE, _LARGEST_DENSE = 150, 6000
_BASIS_BYTES, _LEAST_STEPS = 6e8, 300


class LinearFlow:
    """Up to time `end`. `route`, `steps` and `error` describe the last solution."""

    def __init__(self, kernel: Kernel, X: Floats, ridge: float, end: float, tol: float) -> None:
        self.kernel, self.X, self.ridge, self.end = kernel, X, ridge, end
        self.size = len(X) * kernel.coupled
        # Where a factorisation could do it, the choice of route should not show in the result.
        self.wanted = tol
        self.tol = min(tol, 1e-12) if self.size <= _LARGEST_DENSE else tol
        self.route, self.steps, self.error = "dense", 0, 0.0

    def solve(self, r: Floats, *, end_only: bool) -> Generator[float, None, Path]:
        """For columns r. It yields the share of the work that is done, now and then."""
        self.route, self.steps, self.error = "dense", 0, 0.0
        self._first_norm = norm(r)
        # The solution's eigenvalues and loads, and each mode's part in the Krylov method's defect.
        self._spectrum: tuple[Floats, Floats] | None = None
        self._defects: Floats | None = None
        direct = end_only and math.isinf(self.end)
        if self.size > _LARGEST_DENSE:
            most = min(max(int(_BASIS_BYTES / r.nbytes), _LEAST_STEPS), self.size)
        else:  # as many steps as would cost half of what the factorisation does
            most = self.size // (100 if direct else 8) // math.ceil(r.shape[1] / 4)
        if self.size > _ALWAYS_DENSE and most >= 16:
            path = yield from self._krylov(r, most)
            if self.error <= self.tol or self.size > _LARGEST_DENSE:
                self.route = "Krylov"
                return path
            self.error, self._spectrum, self._defects = 0.0, None, None
            self.__dict__.pop("_product", None)
        if direct and self._cholesky is not None:
            return self._at_rest(r)
        values, vectors = self._modes
        loads = _core.product(r.T, vectors).T
        return self._path(values, loads, lambda coordinates: _core.product(vectors, coordinates))

    def solved(self, r: Floats) -> Floats:
        """β at the end."""
        solving = self.solve(r, end_only=True)
        try:
            while True:
                next(solving)
        except StopIteration as done:
            path: Path = done.value
        if self.error > self.wanted:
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
            return self._rounding_at_rest / self._first_norm
        values, loads = self._spectrum
        top, mode_gains = float(values.max()), self._gains(values, t)
        error, null = _ROUNDINGS * EPS * top * norm(mode_gains[:, None] * loads), self._null(top)
        if not (trust_gap and has_clear_rank(values, null)):
            error += learned_share(null, t, self.ridge) * norm(loads[mode_gains == 0])
        defect = 0.0 if self._defects is None else abs((self._defects * mode_gains).sum())
        return float(error / self._first_norm + defect)

    def columns_at_once(self) -> int:
        """How many columns to solve for together."""
        return (
            512
            if self.size <= _LARGEST_DENSE
            else max(1, int(_BASIS_BYTES / _LEAST_STEPS / 8 / self.size))
        )

    def _gains(self, values: Floats, t: float) -> Floats:
        found, top = gains(np.maximum(values, 0) + self.ridge, t), values.max()
        # A null mode's β grows without moving f. Drop it once its rounding would show.
        if self.ridge <= 10 * self._null(top) and self.end > LONG_TIME / max(top, 1e-300):
            found[values <= self._null(top)] = 0
        return found

    def _check_scaling(self, top: float) -> None:
        """A small feature's modes are real, but beside a huge feature's they look like rounding."""
        if horizon(self.end, self.ridge) * EPS <= self.wanted / max(top, 1e-300):
            return
        spans = np.ptp(self.X, axis=0)
        least = spans[spans > 0].min(initial=1 if self.kernel.like.has_bias else np.inf)
        most = np.abs(self.X).max()
        if most > 1e5 * least:
            raise ValueError(
                f"the inputs reach {most:.1e}, but a feature or the bias spans only {least:.1e}, "
                "and the kernel loses that in rounding; scale the data"
            )

    def _null(self, top: float) -> float:
        return max(self.size, 64) * EPS * top

    def _path(self, values: Floats, loads: Floats, combine: Product) -> Path:
        self._check_scaling(values.max())
        self._spectrum = values, loads

        def at(t: float) -> tuple[Floats, Floats]:
            coordinates = self._gains(values, t)[:, None] * loads if t else 0 * loads
            return combine(coordinates) / len(self.X), combine(values[:, None] * coordinates)

        return at

    def _krylov(self, r: Floats, most: int) -> Generator[float, None, Path]:
        lanczos = Lanczos(lambda v: self._product(v) / len(self.X), r, most)
        due = 1
        while True:
            lanczos.step()
            self.steps, length = lanczos.steps, lanczos.lengths[-1]
            if not math.isfinite(length):
                raise ValueError("the kernel overflows; scale the inputs")
            spent = length <= self._null(max(lanczos.diagonal))
            if self.steps >= min(due, most) or spent:
                values, vectors = lanczos.ritz()
                # What the equation is off by, relative to r; it bounds the predictions' error.
                self._defects = (0.0 if spent else length) * vectors[-1] * vectors[0]
                self.error = abs((self._defects * self._gains(values, self.end)).sum())
                if self.error <= self.tol or self.steps == most:
                    break
                due = self.steps + 1 + self.steps // (8 if self.size <= _LARGEST_DENSE else 40)
            yield min(max(math.log(self.error) / math.log(self.tol), 0.0), 1.0)
        loads = lanczos.lengths[0] * vectors[0][:, None]
        return self._path(values, loads, lambda c: lanczos.combine(_core.row_dots(vectors, c)))

    def _at_rest(self, r: Floats) -> Path:
        from scipy.linalg import cho_solve

        solution = cho_solve((self._cholesky, True), r, check_finite=False)
        self._rounding_at_rest = _ROUNDINGS * EPS * self._top_bound * norm(solution)
        end = solution / len(self.X), r - self.ridge * solution
        return lambda t: end if t else (0 * r, 0 * r)

    @cached_property
    def _product(self) -> Product:
        return self.kernel.repeated_product(self.X, self.X, uses=50)

    def _matrix(self) -> Floats:
        """A, in Fortran's order, so that LAPACK can work in place."""
        matrix = self.kernel.matrix(self.X, self.X)
        if not np.isfinite(matrix.diagonal()).all():
            raise ValueError("the kernel overflows; scale the inputs")
        matrix /= len(self.X)
        return matrix.T

    @cached_property
    def _modes(self) -> tuple[Floats, Floats]:
        from scipy.linalg import eigh

        values, vectors = eigh(self._matrix(), overwrite_a=True, check_finite=False, driver="evd")
        return values, np.ascontiguousarray(vectors)

    @cached_property
    def _cholesky(self) -> Floats | None:
        """The factor of A + ridge, unless a mode may be null."""
        from scipy.linalg import lapack

        matrix = self._matrix()
        matrix[np.diag_indices(self.size)] += self.ridge
        self._top_bound = float(lapack.dlange("1", matrix))  # no eigenvalue is above the 1-norm
        factor, failed = lapack.dpotrf(matrix, lower=True, clean=False, overwrite_a=True)
        self._check_scaling(self._top_bound)
        if failed or lapack.dpocon(factor, self._top_bound, "L")[0] < 10 * self._null(1.0):
            return None
        return np.asarray(factor)
