"""The term of the overlap ODEs by which SGD's noise makes Q grow; see `overlaps`."""

import math

import numpy as np

from .._base.checks import Floats
from ..models.activations import activation, ridge_activation
from ..models.network import Network

_POINTS = 2**14  # quasi-Monte Carlo points for SGD's noise term, where it has no closed form


class NoiseTerm:
    """Works out the noise term for students in the teacher's own dimension, on x ~ N(0, I).

    Args:
        teacher: The network that gives the labels.
        noise: The standard deviation of the labels' noise.
    """

    def __init__(self, teacher: Network, noise: float) -> None:
        self.teacher, self.noise = teacher, noise
        self.points: Floats | None = None  # drawn when they are first needed

    def __call__(self, students: Network) -> Floats:
        """E[u² σ′(zᵢ) σ′(zⱼ)] for all pairs of students, (K, K)."""
        if students.activation is self.teacher.activation is activation("erf"):
            return self._for_erf(students)
        if self.points is None:
            from scipy.stats import qmc

            self.points = qmc.MultivariateNormalQMC(np.zeros(students.dim), rng=0).random(_POINTS)
        squares = (
            np.square(self.teacher(self.points).ravel() - students(self.points)) + self.noise**2
        )
        slopes = ridge_activation(students.activation)(
            np.einsum("nk,ik->ni", self.points, students.w), 1
        )
        return np.asarray(np.einsum("ni,nj->ij", slopes * squares[:, None], slopes) / _POINTS)

    def _for_erf(self, students: Network) -> Floats:
        """The noise term for erf units, in closed form.

        σ′(zᵢ) σ′(zⱼ) is a Gaussian factor, under which the pre-activations stay Gaussian with a
        smaller covariance. E u² under that covariance is a sum of arc-sine kernels.
        """
        both = (self.teacher, students)
        w = np.vstack([net.w for net in both])
        signed = np.concatenate(
            [
                sign * net.alpha * net.mass * net.a.ravel()
                for sign, net in zip((1, -1), both, strict=True)
            ]
        )
        cov, noise_term = w @ w.T, np.empty((students.width,) * 2)
        for i, j in zip(*np.triu_indices(students.width), strict=True):
            pair = self.teacher.width + np.array([i, j])
            block = np.eye(2) + cov[np.ix_(pair, pair)]
            tilted = cov - cov[:, pair] @ np.linalg.solve(block, cov[pair])
            spreads = np.sqrt(1 + tilted.diagonal())
            square = 2 / math.pi * signed @ np.arcsin(tilted / np.outer(spreads, spreads)) @ signed
            noise_term[i, j] = noise_term[j, i] = (
                2 / math.pi * (square + self.noise**2) / math.sqrt(np.linalg.det(block))
            )
        return noise_term
