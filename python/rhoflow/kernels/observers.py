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
    """Make an observer that measures how far a model's tangent kernel has moved from the start's.

    Args:
        start: The model whose kernel H₀ is the reference.
        X: The inputs on which the kernels are compared, (n, d), or a data set.

    Returns:
        The function from a model with the kernel H to ‖H − H₀‖/‖H₀‖, in Frobenius's norm.
    """
    inputs = (
        dataset_for("kernel_drift", X).X if isinstance(X, Data) else check.floats("X", X).copy()
    )
    first = ntk(start, inputs)
    if not first.any():
        raise ValueError("the kernel of start is zero on X, so it has no relative drift")
    return partial(_drift, inputs, first)


def kernel_alignment(data: Data, *, centered: bool = False) -> Callable[[Model], float]:
    """Make an observer that measures how well a model's tangent kernel H fits the targets y.

    Args:
        data: A data set. Class labels count as one-hot rows. With several outputs, H is summed over
            them.
        centered: First take the mean over the samples out of y, and out of both sides of H.

    Returns:
        The function from a model to ⟨H, yyᵀ⟩/(‖H‖ ‖yyᵀ‖), which lies between 0 and 1.
    """
    dataset = dataset_for("kernel_alignment", data)
    if dataset.weights is not None:
        raise ValueError("kernel_alignment takes no weights; repeat the rows instead")
    y = dataset.y[:, None] == dataset.classes if dataset.loss.takes_classes else dataset.y
    y = y.astype(float).reshape(len(y), -1)
    if check.flag("centered", centered):
        y -= y.mean(axis=0)
    return partial(_alignment, dataset.X, y / (_norm(y) or 1), centered)


@stored_function("kernel_drift")
def _drift(X: Floats, first: Floats, model: Model) -> float:
    current = ntk(model, X)
    if current.ndim != first.ndim:  # a kernel at infinite width has no axes for the outputs
        identity = np.eye(max(first, current, key=np.ndim).shape[1])
        first, current = (
            H if H.ndim == 4 else np.einsum("nm,cd->ncmd", H, identity) for H in (first, current)
        )
    return _norm(current - first) / _norm(first)


@stored_function("kernel_alignment")
def _alignment(X: Floats, y: Floats, centered: bool, model: Model) -> float:
    H = ntk(model, X)
    H = np.einsum("ncmc->nm", H) if H.ndim == 4 else H
    if centered:
        for axis in (0, 1):
            H -= H.mean(axis=axis, keepdims=True)
    size = _norm(H) * _norm(np.einsum("nc,nd->cd", y, y))
    return float((np.einsum("nm,mc->nc", H, y) * y).sum() / size) if size else 0.0


def _norm(array: Floats) -> float:
    """Frobenius's norm, by a BLAS routine that does not overflow and that uses one thread."""
    from scipy.linalg import norm

    return float(norm(array.ravel().astype(float, copy=False), check_finite=False))
