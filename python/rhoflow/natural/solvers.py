"""Solves the linear system of a natural step, by whichever route its sizes make cheapest.

The routes are a dense factorisation among the "parameters" or among the "samples", and "conjugate
gradients", which needs only products with S. The "K-FAC" route is an approximation.
"""

import contextlib
import math
from functools import cached_property

import numpy as np

from .._base.checks import Floats
from .._base.pseudo_inverse import inverse_root
from .._base.threads import one_blas_thread
from .kfac import Kfac
from .problem import Problem

_LARGEST_DENSE = 8000  # rows of a matrix that is factorised; it then takes 512 MB
_MOST_ITERATIONS = 20_000
# Conjugate gradients are tried before a factorisation only if this many iterations are affordable.
_LEAST_ITERATIONS, _LEAST_ITERATIONS_ON_FORMULAS = 60, 20
_SMALL = 500  # a number of parameters for which an eigendecomposition is cheap
_THREADED = 2000  # the size from which BLAS's threads gain more than their idling costs


class Solver:
    """Solves one problem after another, and remembers whether iterating has paid.

    Args:
        method: "exact" or "kfac".
        tol: The residual, relative to v, at which conjugate gradients stop.
        lenient: If an iteration stops short and no factorisation is possible, return its result in
            place of raising. That suits a caller that tests each step.

    Attributes:
        route: The route of the last solution.
        products: The number of products with S so far.
        iterating_pays: False once conjugate gradients have failed to beat a factorisation.
    """

    def __init__(self, method: str, tol: float, *, lenient: bool = False) -> None:
        self.method, self.tol, self.lenient = method, tol, lenient
        self.route, self.products, self.iterating_pays = "", 0, True

    def system(self, problem: Problem) -> "System":
        """The system of this problem, ready to be solved for any damping."""
        return System(self, problem)


class System:
    """Solves one problem for any damping, and keeps its matrix between solutions.

    Attributes:
        product_cost: The estimated work of one product with S.
        dense: The cheaper space to factorise in, "parameters" or "samples".
        dense_cost: The work of that, in the same units; inf if both matrices are too large.
        factors: For the last damping, LAPACK's Cholesky factor and its code of failure.
    """

    def __init__(self, solver: Solver, problem: Problem) -> None:
        self.solver, self.problem = solver, problem
        self.factors: dict[float, tuple[Floats, int]] = {}
        self.product_cost, costs = _costs(problem)
        self.dense, self.dense_cost = min(costs.items(), key=lambda pair: pair[1])

    def solve(self, damping: float, residuals: Floats | None = None) -> Floats:
        """The packed solution x of (S + damping) x = v. With no damping, it has the least norm.

        If `residuals`, (n, c), are given, v is the velocity that they would cause.
        """
        solver, problem = self.solver, self.problem
        v = problem.velocity if residuals is None else problem.velocity_for(residuals)
        if not v.any() or not np.isfinite(v).all():
            return v
        # As many iterations as would cost half of what the factorisation does.
        most = int(min(self.dense_cost / 2 / self.product_cost, _MOST_ITERATIONS))
        no_choice = math.isinf(self.dense_cost)
        least = _LEAST_ITERATIONS_ON_FORMULAS if problem.dataset is None else _LEAST_ITERATIONS
        iterates = no_choice or (solver.iterating_pays and damping > 0 and most >= least)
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
            # (JᵀRRᵀJ + δ)⁻¹Jᵀu = JᵀR(RᵀJJᵀR + δ)⁻¹z, where Rz = u.
            R, scaled = problem.curvature_root, problem.whitened_residuals(residuals)
            weights = self._factored(scaled.ravel(), damping).reshape(scaled.shape)
            return self.problem.velocity_for(
                weights if R is None else (R @ weights[..., None])[..., 0]
            )

    def factor(self, damping: float) -> Floats | None:
        """The lower Cholesky factor that `solve` has made for this damping, or else None."""
        factor, failed = self.factors.get(damping, (None, 1))
        return None if failed else factor

    @cached_property
    def _matrix(self) -> Floats:
        if self.dense == "parameters":
            return self.problem.parameter_matrix()
        return self.problem.sample_matrix()

    def _factored(self, b: Floats, damping: float) -> Floats:
        """Solve (matrix + damping) x = b with the dense matrix.

        It uses Cholesky's method if the damping is well above rounding, and else a pseudo-inverse.
        """
        from scipy.linalg import lapack

        matrix = self._matrix
        if not np.isfinite(matrix.diagonal()).all():
            return np.full_like(b, np.nan)
        # On a population the matrix may come from differences.
        rounding = 1e-9 if self.problem.dataset is None else max(len(b), 64) * 2.0**-52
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
        """Take up to `most` conjugate gradient steps. Return x and its residual, relative to v."""
        from scipy.sparse.linalg import LinearOperator, cg

        # Without a preconditioner the iterates stay in the range of S, as the least norm asks.
        shape, problem = (len(v), len(v)), self.problem
        operator = LinearOperator(shape, lambda x: self._product(x, damping), dtype=float)
        inverse = None
        if damping > 0 and problem.dataset is not None and problem.net.activation.ridge:
            kfac = self._kfac
            inverse = LinearOperator(shape, lambda x: kfac.solve(x, damping), dtype=float)
        with one_blas_thread():
            size = np.abs(v).max()
            x = cg(operator, v / size, rtol=self.solver.tol / 2, maxiter=most, M=inverse)[0]
            residual = np.linalg.norm(operator @ x - v / size) / np.linalg.norm(v / size)
            return x * size, float(residual)


def _costs(problem: Problem) -> tuple[float, dict[str, float]]:
    """Estimate the work of one product with S, and that of each dense route.

    On a data set the unit is about one multiply-add of a factorisation. On formulas it is one
    product, since the matrix is then made from a product for each column.
    """
    net, size = problem.net, problem.size
    if problem.dataset is None:
        product_cost, costs = 1.0, {"parameters": 2.0 * size}
    else:
        samples, outputs, (width, parameters) = len(problem.X), net.outputs or 1, net.theta.shape
        product_cost = 10.0 * samples * width * (parameters + 12) + 8e6
        kernel_cost = samples**2 * (width * (1 + outputs**2) + parameters)
        if not net.activation.ridge:
            kernel_cost *= parameters
        rows = samples * outputs
        # The route through the samples solves Rz = u, which a flat stretch of the loss prevents.
        by_samples = rows <= _LARGEST_DENSE and problem.data.loss.curves_everywhere
        costs = {
            "parameters": rows * size * (size + 100) + size**3 / 2,
            "samples": kernel_cost + rows**3 / 2 if by_samples else math.inf,
        }
    if size > _LARGEST_DENSE:
        costs["parameters"] = math.inf
    return product_cost, costs
