"""Functions of a network for `observe=`, that follow its tangent kernel through training."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Floats
from ..dataset import Dataset
from ..network import Network
from ..objectives import Data, dataset_for
from .matrices import Model, ntk


def kernel_drift(start: Model, X: ArrayLike | Dataset) -> Callable[[Network], float]:
    """The observer ‖H − H₀‖/‖H₀‖, in Frobenius's norm, where H₀ is the kernel of `start` on X."""
    inputs = X.X if isinstance(X, Dataset) else np.array(X)
    first = ntk(start, inputs)
    if not first.any():
        raise ValueError("the kernel of start is zero on X, so it has no relative drift")

    def drift(net: Network) -> float:
        now, reference = ntk(net, inputs), first
        if now.ndim > first.ndim:
            reference = np.einsum("nm,cd->ncmd", first, np.eye(now.shape[1]))
        now -= reference
        return _norm(now) / _norm(reference)

    return drift


def kernel_alignment(data: Data, *, centered: bool = False) -> Callable[[Model], float]:
    """The observer ⟨H, yyᵀ⟩/(‖H‖ ‖yyᵀ‖), between 0 and 1.

    Class labels count as one-hot rows, and with several outputs H is summed over them. `centered`
    first takes the mean over the rows out of y, and out of both sides of H.
    """
    rows = dataset_for("kernel_alignment", data)
    y = (rows.y[:, None] == rows.classes if rows.loss == "softmax" else rows.y).astype(float)
    y = y.reshape(len(y), -1)
    y -= centered * y.mean(axis=0)

    def alignment(model: Model) -> float:
        H = ntk(model, rows.X)
        H = np.einsum("ncmc->nm", H) if H.ndim == 4 else H
        for axis in (0, 1) if centered else ():
            H -= H.mean(axis=axis, keepdims=True)
        size = _norm(H) * _norm(np.einsum("nc,nd->cd", y, y))
        return float((np.einsum("nm,mc->nc", H, y) * y).sum() / size) if size else 0.0

    return alignment


def _norm(array: Floats) -> float:
    """Not by BLAS, whose idle threads would spin into the run."""
    return math.sqrt(np.einsum("i,i->", array.ravel(), array.ravel(), dtype=float))
