"""Solves for a natural step, by whichever route its sizes make cheapest."""

import contextlib
import math
from functools import cached_property

import numpy as np

from .._base.checks import Floats
from .._base.pseudo_inverse import inverse_root
from .._base.threads import one_blas_thread
from .kfac import Kfac
from .problem import Problem

_LARGEST_DENSE, _MOST_ITERATIONS, _LEAST_ITERATIONS = 8000, 20_000, 60
_SMALL = 500  # parameters, for which an eigendecomposition is cheap
_THREADED = 2000  # the size from which BLAS's threads gain more than their idling costs


class Solver:
    """Keeps, from step to step, what it has learned about the routes.

    A `lenient` one returns an iteration that stopped short, for a caller that tests each step.
    """

    def __init__(self, method: str, tol: float, *, lenient: bool = False) -> None:
        self.method, self.tol, self.lenient = method, tol, lenient
        self.route, self.products, self.iterating_pays = "", 0, True

    def system(self, problem: Problem) -> "System":
        return System(self, problem)


class System:
    """One problem, for any damping."""

    def __init__(self, solver: Solver, problem: Problem) -> None:
        self.solver, self.problem, net = solver, problem, problem.net
        self.factors: dict[float, tuple[Floats, int]] = {}
        size, outputs = problem.size, net.outputs or 1
        if problem.rows is None:
            self.product_cost, costs = 1.0, {"parameters": 2.0 * size}
        else:
            count, (width, depth) = len(problem.X), net.theta.shape
            self.product_cost = 10.0 * count * width * (depth + 12) + 8e6
            kernel = (
                count**2
                * (width * (1 + outputs**2) + depth)
                * (1 if net.activation.ridge else depth)
            )
            costs = {
                "parameters": count * outputs * size * (size + 100) + size**3 / 2,
                "samples": kernel + (count * outputs) ** 3 / 2
                if count * outputs <= _LARGEST_DENSE
                else math.inf,
            }
        costs["parameters"] *= 1 if size <= _LARGEST_DENSE else math.inf
        self.dense, self.dense_cost = min(costs.items(), key=lambda pair: pair[1])

    def solve(self, damping: float, residuals: Floats | None = None) -> Floats:
        """((N/α²) G + damping)⁻¹ v, packed, where v may be that of other residuals.

        With no damping, it is the solution of least norm.
        """
        solver, problem = self.solver, self.problem
        v = problem.velocity if residuals is None else problem.pulled(residuals)
        if not v.any() or not np.isfinite(v).all():
            return v
        # As many iterations as would cost half of what the factorisation does.
        most = int(min(self.dense_cost / 2 / self.product_cost, _MOST_ITERATIONS))
        no_choice = math.isinf(self.dense_cost)
        iterates = no_choice or (
            solver.iterating_pays
            and damping > 0
            and most >= (_LEAST_ITERATIONS if self.problem.rows else 20)
        )
        if solver.method == "kfac":
            solver.route = "K-FAC"
            return self._rescaled(v, damping)
        if iterates:
            x, residual = self._iterate(v, damping, most)
            if residual <= solver.tol:
                solver.route = "conjugate gradients"
                return x
            if no_choice and solver.lenient:
                return x
            if no_choice:
                raise ArithmeticError(
                    f"after {most:,} iterations the natural step's residual is {residual:.1e}, not "
                    f"{solver.tol:g}; raise the damping, or take method='kfac'"
                )
            solver.iterating_pays = False
        if damping == 0 and problem.size <= _SMALL and self.dense != "parameters":
            # The kernel adds up all the parts, so those in small units are lost in it.
            self.dense, self.factors = "parameters", {}
            vars(self).pop("_matrix", None)
        solver.route = self.dense
        with one_blas_thread() if len(self._matrix) < _THREADED else contextlib.nullcontext():
            if self.dense == "parameters":
                return self._factored(v, damping)
            R, scaled = problem.root_of_loss, problem.over_root(residuals)
            weights = self._factored(scaled.ravel(), damping).reshape(scaled.shape)
            return self.problem.pulled(weights if R is None else (R @ weights[..., None])[..., 0])

    def factor(self, damping: float) -> Floats | None:
        """Cholesky's, in its lower triangle, if `solve` has made one for this damping."""
        factor, failed = self.factors.get(damping, (None, 1))
        return None if failed else factor

    @cached_property
    def _matrix(self) -> Floats:
        return (
            self.problem.in_parameters()
            if self.dense == "parameters"
            else self.problem.in_samples()
        )

    def _factored(self, b: Floats, damping: float) -> Floats:
        from scipy.linalg import lapack

        matrix = self._matrix
        if not np.isfinite(matrix.diagonal()).all():
            return np.full_like(b, np.nan)
        # On a population the matrix may come from differences.
        rounding = max(len(b), 64) * 2.0**-52 if self.problem.rows else 1e-9
        if damping > 10 * rounding * float(np.trace(matrix)):
            if damping not in self.factors:
                shifted = matrix.copy(order="F")
                shifted[np.diag_indices(len(b))] += damping
                self.factors = {
                    damping: lapack.dpotrf(shifted, lower=True, clean=False, overwrite_a=True)
                }
            factor, failed = self.factors[damping]
            if not failed:
                return np.asarray(lapack.dpotrs(factor, b, lower=True)[0])
        shifted = matrix + damping * np.eye(len(b))
        sizes = np.ones(len(b))
        if self.dense == "parameters":  # each column of theta has a unit of its own
            width = self.problem.net.width
            sizes = np.tile(shifted.diagonal().reshape(width, -1).mean(axis=0), width)
        root = inverse_root(shifted, sizes, rounding)
        return root @ (b @ root)

    @cached_property
    def _kfac(self) -> Kfac:
        return Kfac(self.problem)

    def _product(self, vector: Floats, damping: float) -> Floats:
        self.solver.products += 1
        return self.problem.product(vector) + damping * vector

    def _rescaled(self, v: Floats, damping: float) -> Floats:
        """The best multiple of K-FAC's direction, under the exact matrix."""
        x = self._kfac.solve(v, damping)
        return np.asarray(x * (v * x).sum() / (x * self._product(x, damping)).sum())

    def _iterate(self, v: Floats, damping: float, most: int) -> tuple[Floats, float]:
        from scipy.sparse.linalg import LinearOperator, cg

        # Without a preconditioner the iterates stay in the range of S, as the least norm asks.
        shape, problem = (len(v), len(v)), self.problem
        kfac = self._kfac if damping > 0 and problem.rows and problem.net.activation.ridge else None
        operator = LinearOperator(shape, lambda x: self._product(x, damping), dtype=float)
        inverse = kfac and LinearOperator(shape, lambda x: kfac.solve(x, damping), dtype=float)
        with one_blas_thread():
            size = np.abs(v).max()
            x = cg(operator, v / size, rtol=self.solver.tol / 2, maxiter=most, M=inverse)[0]
            return x * size, float(
                np.linalg.norm(operator @ x - v / size) / np.linalg.norm(v / size)
            )
