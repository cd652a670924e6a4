"""Functions of a network for `observe=`, that follow its tangent kernel through training."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Floats
from .._base.stored import stored_function
from ..models.infinite_network import Model
from ..objectives import Data, dataset_for
from .matrices import ntk


def kernel_drift(start: Model, X: ArrayLike | Data) -> Callable[[Model], float]:
    """The observer ‖H − H₀‖/‖H₀‖, in Frobenius's norm, where H₀ is the kernel of `start` on X."""
    inputs = (
        dataset_for("kernel_drift", X).X if isinstance(X, Data) else check.floats("X", X).copy()
    )
    first = ntk(start, inputs)
    if not first.any():
        raise ValueError("the kernel of start is zero on X, so it has no relative drift")
    return partial(_drift, inputs, first)


def kernel_alignment(data: Data, *, centered: bool = False) -> Callable[[Model], float]:
    """The observer ⟨H, yyᵀ⟩/(‖H‖ ‖yyᵀ‖), between 0 and 1.

    Class labels count as one-hot rows, and with several outputs H is summed over them. `centered`
    first takes the mean over the rows out of y, and out of both sides of H.
    """
    rows = dataset_for("kernel_alignment", data)
    y = (rows.y[:, None] == rows.classes if rows.loss == "softmax" else rows.y).astype(float)
    y = y.reshape(len(y), -1)
    y -= check.flag("centered", centered) * y.mean(axis=0)
    return partial(_alignment, rows.X, y / (_norm(y) or 1), centered)


@stored_function("kernel_drift")
def _drift(X: Floats, first: Floats, model: Model) -> float:
    now = ntk(model, X)
    if now.ndim != first.ndim:  # the one at infinite width treats the outputs apart
        apart = np.eye(max(first, now, key=np.ndim).shape[1])
        first, now = (
            H if H.ndim == 4 else np.einsum("nm,cd->ncmd", H, apart) for H in (first, now)
        )
    return _norm(now - first) / _norm(first)


@stored_function("kernel_alignment")
def _alignment(X: Floats, y: Floats, centered: bool, model: Model) -> float:
    H = ntk(model, X)
    H = np.einsum("ncmc->nm", H) if H.ndim == 4 else H
    for axis in (0, 1) if centered else ():
        H -= H.mean(axis=axis, keepdims=True)
    size = _norm(H) * _norm(np.einsum("nc,nd->cd", y, y))
    return float((np.einsum("nm,mc->nc", H, y) * y).sum() / size) if size else 0.0


def _norm(array: Floats) -> float:
    """Without overflow; and BLAS does this one on a single thread."""
    from scipy.linalg import norm

    return float(norm(array.ravel().astype(float, copy=False), check_finite=False))
