"""Natural-gradient steps for a loss with a quadratic penalty on the parameters."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ..._base.checks import Floats
from ..._base.threads import one_blas_thread
from ...data.dataset import Dataset
from ...models.network import Network
from ...natural.kfac import Kfac
from ...natural.problem import Problem

# A rough solution is enough, since every iterate of conjugate gradients is a descent direction.
_RESIDUAL, _MOST_ITERATIONS = 1e-2, 50


class PenalisedSteps:
    """Euler steps of dθ/dt = (S + Λ + δ)⁻¹ (v − Λθ), with S the scaled Fisher matrix (N/α²) G.

    The steps come to rest where `gradient_flow` with the same weight decay does. The network must
    have a bias, and all its parts must be trainable.

    Args:
        data: The training set.
        decay: The weight decay of each of "a", "w" and "b", which makes the diagonal matrix Λ.
        damping: The damping δ.
        batch: The number of samples that each step draws, with replacement; or None for all.
        seed: The seed of those draws.
    """

    def __init__(
        self, data: Dataset, decay: dict[str, float], damping: float, batch: int | None, seed: int
    ) -> None:
        self.data, self.decay, self.damping, self.batch = data, decay, damping, batch
        self.rng = np.random.default_rng(seed)

    def taken(self, net: Network, count: int, step: float) -> Network:
        """The network after `count` more steps of size `step`."""
        for _ in range(count):
            samples = self.data
            if self.batch is not None:
                samples = samples.resampled(self.batch, self.rng)
            with one_blas_thread():
                net = net.replace(theta=net.theta + step * self._direction(Problem(net, samples)))
        return net

    def _direction(self, problem: Problem) -> Floats:
        """dθ/dt, with the shape of theta, by conjugate gradients that K-FAC preconditions."""
        net, shape = problem.net, (problem.size, problem.size)
        by_column = np.repeat([self.decay[part] for part in "awb"], [net.outputs or 1, net.dim, 1])
        decay, kfac = np.tile(by_column, net.width), Kfac(problem)
        force, shift = problem.velocity - decay * problem.packed(net.theta), decay + self.damping
        matrix = LinearOperator(shape, lambda x: problem.product(x) + shift * x, dtype=float)
        inverse = LinearOperator(shape, lambda x: kfac.solve(x, shift.mean()), dtype=float)
        solution = cg(matrix, force, rtol=_RESIDUAL, maxiter=_MOST_ITERATIONS, M=inverse)[0]
        return problem.unpacked(solution)
