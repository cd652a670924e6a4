"""A model's kernels, as matrices and as an operator."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Floats
from ..models.infinite_network import InfiniteNetwork, Model, checked_model
from ..models.layout import PARTS, PerPart, listed_parts
from ..models.network import Network, checked_network
from .base import Kernel
from .finite import FiniteKernel
from .infinite import InfiniteKernel

if TYPE_CHECKING:
    from .._base.symmetric_operator import SymmetricOperator


def ntk(
    model: Model,
    X: ArrayLike,
    Z: ArrayLike | None = None,
    *,
    parts: Iterable[str] = PARTS,
    rates: PerPart = 1.0,
) -> Floats:
    """The tangent kernel H(x, z) = ∫ ∇σ*(x; θ)·∇σ*(z; θ) ρ(dθ), over the trainable parts.

    It has no α in it. The result is (n, m), or (n, c, m, c) for a finite network with c outputs.

    Args:
        model: A `Network`, or an `InfiniteNetwork`.
        X: Inputs, (n, d).
        Z: Inputs, (m, d); X again by default.
        parts: Keep only the terms of these, such as "a" for the outer layer or "wb" for the inner.
        rates: A factor for each part's term, such as {"a": 10.0}, as in the dynamics.
    """
    return _matrix(tangent_kernel(model, rates, parts), X, Z)


def nngp(model: Model, X: ArrayLike, Z: ArrayLike | None = None) -> Floats:
    """K(x, z) = ∫ σ*(x; θ) σ*(z; θ) ρ(dθ), the covariance of f at α = √N, shaped as `ntk` is."""
    return _matrix(kernel_of(model, None), X, Z)


def ntk_operator(
    model: Model, X: ArrayLike, *, parts: Iterable[str] = PARTS, rates: PerPart = 1.0
) -> "SymmetricOperator":
    """`ntk(model, X)` as a SciPy operator, which never holds the matrix.

    For a finite network with c outputs it acts on arrays of shape (n, c), ravelled.
    """
    from .._base.symmetric_operator import SymmetricOperator

    kernel = tangent_kernel(model, rates, parts)
    x = kernel.like.checked_inputs("X", X).copy()
    return SymmetricOperator(kernel.product(x, x), len(x) * kernel.coupled, kernel.dtype(x))


def tangent_kernel(model: Model, rates: PerPart = 1.0, parts: Iterable[str] = PARTS) -> Kernel:
    like, kept = shape_of(model), listed_parts("parts", parts)
    gains = zip(PARTS, like.layout.rates(rates), strict=True)
    return kernel_of(model, tuple(rate * (part in kept) for part, rate in gains))


def kernel_of(model: Model, rates: tuple[float, ...] | None) -> Kernel:
    if isinstance(model, InfiniteNetwork):
        return InfiniteKernel(model, rates)
    return FiniteKernel(shape_of(model), rates)


def shape_of(model: Model) -> Network:
    """A network with the model's inputs, outputs and trainable parts."""
    checked_model("model", model)
    return checked_network("model", model) if isinstance(model, Network) else model.template


def _matrix(kernel: Kernel, X: ArrayLike, Z: ArrayLike | None) -> Floats:
    x = kernel.like.checked_inputs("X", X)
    z = x if Z is None or Z is X else kernel.like.checked_inputs("Z", Z)
    rows, columns, dtype = len(x) * kernel.coupled, len(z) * kernel.coupled, kernel.dtype(x)
    check.fits_in_memory(
        f"a dense kernel of {rows:,} by {columns:,}",
        1.1 * dtype.itemsize * rows * columns,
        "ntk_operator and kernel_flow work without it",
    )
    matrix = kernel.matrix(x, z)
    # An entry overflows only if one of the longest rows' does.
    longest = (int(np.einsum("nk,nk->n", side, side).argmax()) * kernel.coupled for side in (x, z))
    if not np.isfinite(matrix[*longest]):
        raise ValueError(f"the kernel overflows {dtype}; scale the inputs")
    if isinstance(kernel, FiniteKernel) and kernel.like.outputs is not None:
        return matrix.reshape(len(x), kernel.coupled, len(z), kernel.coupled)
    return matrix
