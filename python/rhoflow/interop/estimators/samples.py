"""The rows that an estimator is fitted to, with scikit-learn's `sample_weight`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._base.checks import Floats
from ...data.weights import checked_weights

_MOST_COPIES = 8  # whole weights become copies of their rows, up to this many for the average row


class Samples(NamedTuple):
    """Inputs (n, d) and targets, with a positive weight for each row, or None for no weights."""

    X: Floats
    y: NDArray[Any]
    weights: Floats | None

    @classmethod
    def of(cls, X: Floats, y: NDArray[Any], sample_weight: ArrayLike | None) -> "Samples":
        """Check the weights, and leave out the rows that have none.

        scikit-learn asks that a whole weight k give the same fit as k copies of a row, wherever
        those stand. Batches and the held-out rows are drawn by position. So small whole weights are
        turned into copies, and rows among which there are copies are sorted.
        """
        if sample_weight is not None:
            weights = checked_weights("sample_weight", sample_weight, len(X))
            kept = np.flatnonzero(weights)
            if (weights % 1).any() or weights[kept].mean() > _MOST_COPIES:
                return cls(X[kept], y[kept], weights[kept])
            rows = np.repeat(kept, weights[kept].astype(np.intp))
            X, y = X[rows], y[rows]
        # Equal rows have equal keys. einsum, unlike BLAS, rounds every row alike.
        keys = np.einsum("nk,k->n", X, np.random.default_rng(0).normal(size=X.shape[1]))
        columns = y.reshape(len(y), -1)
        order = np.lexsort([*columns.T, keys])
        same_key = np.flatnonzero(keys[order[1:]] == keys[order[:-1]])
        if (columns[order[same_key]] == columns[order[same_key + 1]]).all(axis=1).any():
            return cls(X[order], y[order], None)
        return cls(X, y, None)
