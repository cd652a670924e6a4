"""Kronecker-factored curvature (Martens and Grosse): a layer's block of S as a product of two."""

from typing import NamedTuple

import numpy as np

from .._base.checks import Floats
from ..models.activations import ridge_activation
from ..objectives.jacobian import with_ones
from .problem import Problem

_WHOLE, _ROWS, _MOST_ENTRIES = 1024, 4096, 2**24


class Factor(NamedTuple):
    """Eigenvalues with their vectors as columns, and the eigenvalue `rest` in other directions."""

    values: Floats
    vectors: Floats
    rest: float

    @classmethod
    def of(cls, rows: Floats, *, sampled: bool) -> "Factor":
        """The rows' mean outer product.

        A sample of rows that leaves directions out cannot call them flat.
        """
        if rows.shape[1] <= len(rows):
            values, vectors = np.linalg.eigh(rows.T @ rows / len(rows))
            return cls(np.maximum(values, 0), vectors, 0.0)
        values, left = np.linalg.eigh(rows @ rows.T / len(rows))
        kept = values > 1e-12 * values[-1]
        rest = float(max(values[0], 0)) * sampled
        return cls(values[kept], rows.T @ (left[:, kept] / np.sqrt(len(rows) * values[kept])), rest)


class Kfac:
    """Among the units a factor is whole up to a width of 1,024, and of low rank beyond that."""

    def __init__(self, problem: Problem) -> None:
        net, outputs, count = problem.net, problem.net.outputs or 1, len(problem.X)
        wanted = _ROWS if net.width <= _WHOLE else max(min(512, _MOST_ENTRIES // net.width), 32)
        rng = np.random.default_rng(0)
        rows = rng.choice(count, wanted, replace=False) if count > wanted else np.arange(count)
        X, R = with_ones(net, problem.X[rows]), problem.root_of_loss
        R = np.broadcast_to(np.eye(outputs), (len(X), outputs, outputs)) if R is None else R[rows]
        z, self.width = X @ net.theta[:, outputs:].T, net.width
        self.layers: list[tuple[Factor, Floats, Floats]] = []

        def add(units: Floats, other: Floats) -> None:
            values, vectors = np.linalg.eigh(other)
            self.layers.append(
                (
                    Factor.of(units * problem.roots.T, sampled=count > wanted),
                    np.maximum(values, 0),
                    vectors,
                )
            )

        if problem.moving[0]:
            add(ridge_activation(net.activation)(z), (R @ R.mT).mean(axis=0))
        if problem.moving[outputs:].any():
            # One random direction in the outputs stands for them all, for each row.
            probes = (R @ rng.choice([-1.0, 1.0], (len(X), outputs, 1)))[..., 0]
            inputs = X[:, problem.moving[outputs:]]
            add(
                ridge_activation(net.activation)(z, 1) * (probes @ net.theta[:, :outputs].T),
                inputs.T @ inputs / len(X),
            )

    def solve(self, vector: Floats, damping: float) -> Floats:
        columns, parts, start = vector.reshape(self.width, -1), [], 0
        for units, values, axes in self.layers:
            turned = columns[:, start : start + len(axes)] @ axes
            floor = max(damping, 1e-12 * units.values.max(initial=0) * values[-1], 1e-300)
            within, outside = units.vectors.T @ turned, 1 / (units.rest * values + floor)
            result = units.vectors @ (within / (np.outer(units.values, values) + floor))
            if len(units.values) < self.width:
                result += (turned - units.vectors @ within) * outside
            parts.append(result @ axes.T)
            start += len(axes)
        return np.hstack(parts).ravel()
