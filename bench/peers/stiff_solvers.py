"""SciPy's LSODA and BDF, with the exact Jacobian, over a ladder of tolerances."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.integrate import solve_ivp

from ..cases import Array, StiffFlow

# Whole decades will do, since these solvers' cost changes little with the tolerance.
_TOLERANCES = 10.0 ** -np.arange(2, 13)


class TanhFlow:
    """The flow of f = mean of aᵢ tanh(wᵢ·x). The state holds (aᵢ, wᵢ), unit by unit."""

    def __init__(self, case: StiffFlow) -> None:
        a, w, X, self.y = case.arrays("float64")
        self.case, self.start = case, np.column_stack([a, w]).ravel()
        self.X, self.columns = X, X.T.copy()
        self.outer_products = (X[:, :, None] * X[:, None, :]).reshape(len(X), -1)

    def forward(self, state: Array) -> tuple[Array, Array, Array]:
        """a as a column, the units' values (N, n), and the predictions."""
        theta = state.reshape(self.case.width, -1)
        h = theta[:, 1:] @ self.columns
        np.tanh(h, out=h)
        return theta[:, :1], h, theta[:, 0] @ h / len(h)

    def velocity(self, _: float, state: Array) -> Array:
        a, h, f = self.forward(state)
        u = (self.y - f) / len(f)
        v = np.empty((len(a), 1 + self.case.dim))
        v[:, 0] = h @ u
        h *= h
        np.subtract(1, h, out=h)
        v[:, 1:] = a * (h @ (self.columns * u).T)
        return v.ravel() - self.case.weight_decay * state

    def jacobian(self, _: float, state: Array) -> Array:
        """−GGᵀ/(Nn), where G holds the units' gradients, plus a block for each unit, less λI."""
        a, h, f = self.forward(state)
        (width, samples), dim = h.shape, self.case.dim
        slopes = 1 - h * h
        gradients = np.empty((width, 1 + dim, samples))
        gradients[:, 0] = h
        np.multiply((a * slopes)[:, None], self.columns, out=gradients[:, 1:])
        flat = gradients.reshape(-1, samples)
        matrix = flat @ flat.T  # NumPy sees the symmetry, and does half the work
        matrix *= -1 / (width * samples)

        slopes *= (self.y - f) / samples
        blocks = np.einsum("ijik->ijk", matrix.reshape(width, 1 + dim, width, 1 + dim))  # a view
        mixed = slopes @ self.X
        blocks[:, 0, 1:] += mixed
        blocks[:, 1:, 0] += mixed
        blocks[:, 1:, 1:] -= (2 * a * ((h * slopes) @ self.outer_products)).reshape(-1, dim, dim)
        matrix.flat[:: len(matrix) + 1] -= self.case.weight_decay
        return matrix

    def solve(self, method: str, tol: float) -> Array:
        """The final predictions, or NaN if the solver gives up."""
        options = {"jac": self.jacobian, "rtol": tol, "atol": tol}
        t = self.case.t
        solution = solve_ivp(self.velocity, (0, t), self.start, method, [t], **options)
        if not solution.success:
            return np.full(len(self.y), np.nan)
        return self.forward(solution.y[:, 0])[2]


def _variants(method: str, case: StiffFlow, dtype: str) -> list[Callable[[], Array]]:
    flow = TanhFlow(case)
    return [partial(flow.solve, method, tol) for tol in _TOLERANCES]


lsoda_variants = partial(_variants, "LSODA")
bdf_variants = partial(_variants, "BDF")
