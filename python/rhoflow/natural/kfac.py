"""Kronecker-factored approximate curvature, K-FAC, after Martens and Grosse.

It keeps one block of the matrix S for each layer, and takes that block to be the Kronecker product
of two factors. One is N by N, among the particles. The other is small, among the layer's columns of
theta. Such a product is inverted through the eigenvectors of its factors.
"""

from typing import NamedTuple

import numpy as np

from .._base.checks import Floats
from ..models.activations import ridge_activation
from ..objectives.jacobian import with_ones
from .problem import Problem

# Up to this width the particles' factor can have full rank, and is made from this many samples.
_FULL_RANK_WIDTH, _FULL_RANK_SAMPLES = 1024, 4096
# A wider network's factor has a low rank: as many samples as fit in 128 MB, within these limits.
_MOST_ENTRIES, _LEAST_RANK, _MOST_RANK = 2**24, 32, 512


class Factor(NamedTuple):
    """A symmetric matrix, by its eigendecomposition.

    Attributes:
        values: Some or all of its eigenvalues.
        vectors: Their eigenvectors, as columns.
        rest: The eigenvalue in all the directions that `vectors` leaves out.
    """

    values: Floats
    vectors: Floats
    rest: float

    @classmethod
    def of(cls, rows: Floats, *, sampled: bool) -> "Factor":
        """The mean outer product of the rows.

        With `sampled`, the rows are only some of the data. Directions that they leave out may then
        have curvature all the same, and are given the least eigenvalue that was seen.
        """
        if rows.shape[1] <= len(rows):
            values, vectors = np.linalg.eigh(rows.T @ rows / len(rows))
            return cls(np.maximum(values, 0), vectors, 0.0)
        values, left = np.linalg.eigh(rows @ rows.T / len(rows))
        kept = values > 1e-12 * values[-1]
        rest = float(max(values[0], 0)) if sampled else 0.0
        return cls(values[kept], rows.T @ (left[:, kept] / np.sqrt(len(rows) * values[kept])), rest)


class Kfac:
    """The K-FAC approximation to a problem's S, for ridge units on a data set.

    Attributes:
        layers: For the outer and then the inner layer, if it is trainable: the factor among the
            particles, and the eigenvalues and eigenvectors of the factor among the columns.
    """

    def __init__(self, problem: Problem) -> None:
        net, outputs, count = problem.net, problem.net.outputs or 1, len(problem.X)
        wanted = _FULL_RANK_SAMPLES
        if net.width > _FULL_RANK_WIDTH:
            wanted = max(min(_MOST_RANK, _MOST_ENTRIES // net.width), _LEAST_RANK)
        rng = np.random.default_rng(0)
        sampled = count > wanted
        samples = rng.choice(count, wanted, replace=False) if sampled else np.arange(count)
        X, R = with_ones(net, problem.X[samples]), problem.curvature_root
        shape = len(X), outputs, outputs
        R = np.broadcast_to(np.eye(outputs), shape) if R is None else R[samples]
        z, self.width = X @ net.theta[:, outputs:].T, net.width
        self.layers: list[tuple[Factor, Floats, Floats]] = []

        def add_layer(unit_terms: Floats, column_factor: Floats) -> None:
            values, vectors = np.linalg.eigh(column_factor)
            particle_factor = Factor.of(unit_terms * problem.root_masses.T, sampled=sampled)
            self.layers.append((particle_factor, np.maximum(values, 0), vectors))

        if problem.trainable_columns[0]:
            add_layer(ridge_activation(net.activation)(z), (R @ R.mT).mean(axis=0))
        if problem.trainable_columns[outputs:].any():
            # One random direction in the outputs stands for them all, for each sample.
            probes = (R @ rng.choice([-1.0, 1.0], (len(X), outputs, 1)))[..., 0]
            inputs = X[:, problem.trainable_columns[outputs:]]
            add_layer(
                ridge_activation(net.activation)(z, 1) * (probes @ net.theta[:, :outputs].T),
                inputs.T @ inputs / len(X),
            )

    def solve(self, vector: Floats, damping: float) -> Floats:
        """Apply the inverse of (the approximation + damping) to a packed vector."""
        columns, parts, start = vector.reshape(self.width, -1), [], 0
        for particles, values, axes in self.layers:
            rotated = columns[:, start : start + len(axes)] @ axes
            floor = max(damping, 1e-12 * particles.values.max(initial=0) * values[-1], 1e-300)
            within, outside = particles.vectors.T @ rotated, 1 / (particles.rest * values + floor)
            result = particles.vectors @ (within / (np.outer(particles.values, values) + floor))
            if len(particles.values) < self.width:
                result += (rotated - particles.vectors @ within) * outside
            parts.append(result @ axes.T)
            start += len(axes)
        return np.hstack(parts).ravel()
