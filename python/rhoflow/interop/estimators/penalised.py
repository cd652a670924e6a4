"""Natural gradient of a loss with a quadratic penalty on the parameters."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ..._base.checks import Floats
from ..._base.threads import one_blas_thread
from ...data.dataset import Dataset
from ...models.network import Network
from ...natural.kfac import Kfac
from ...natural.problem import Problem

_RESIDUAL, _MOST_ITERATIONS = 1e-2, 50  # any iterate of conjugate gradients is a way down


class PenalisedSteps:
    """Euler steps of dθ/dt = (S + Λ + δ)⁻¹ (v − Λθ), with Λ the weight decay and δ the damping.

    They rest where `gradient_flow` with that decay does.
    """

    def __init__(
        self, data: Dataset, decay: dict[str, float], damping: float, batch: int | None, seed: int
    ) -> None:
        self.data, self.decay, self.damping, self.batch = data, decay, damping, batch
        self.rng = np.random.default_rng(seed)

    def taken(self, net: Network, count: int, step: float) -> Network:
        """The network after so many more steps."""
        for _ in range(count):
            rows = self.data
            if self.batch is not None:
                rows = rows.subset(self.rng.integers(len(rows), size=self.batch))
            with one_blas_thread():
                net = net.replace(theta=net.theta + step * self._direction(Problem(net, rows)))
        return net

    def _direction(self, problem: Problem) -> Floats:
        net, shape = problem.net, (problem.size, problem.size)
        by_column = np.repeat([self.decay[part] for part in "awb"], [net.outputs or 1, net.dim, 1])
        decay, kfac = np.tile(by_column, net.width), Kfac(problem)
        force, shift = problem.velocity - decay * problem.packed(net.theta), decay + self.damping
        matrix = LinearOperator(shape, lambda x: problem.product(x) + shift * x, dtype=float)
        inverse = LinearOperator(shape, lambda x: kfac.solve(x, shift.mean()), dtype=float)
        solution = cg(matrix, force, rtol=_RESIDUAL, maxiter=_MOST_ITERATIONS, M=inverse)[0]
        return problem.unpacked(solution)
