"""The public functions that give a model's kernels, as matrices and as an operator."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Floats
from ..models.infinite_network import InfiniteNetwork, Model, checked_model
from ..models.layout import PARTS, PerPart, listed_parts
from ..models.network import Network, checked_network
from .finite import FiniteKernel
from .infinite import InfiniteKernel
from .interface import Kernel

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
        parts: The parts whose terms to keep: "a" is the outer layer, and "wb" the inner one.
        rates: A factor for each part's term, such as {"a": 10.0}, as in the dynamics.
    """
    return _matrix(tangent_kernel(model, rates, parts), X, Z)


def nngp(model: Model, X: ArrayLike, Z: ArrayLike | None = None) -> Floats:
    """The NNGP kernel K(x, z) = ∫ σ*(x; θ) σ*(z; θ) ρ(dθ), the covariance of f at α = √N.

    The arguments and the shape of the result are those of `ntk`.
    """
    return _matrix(kernel_of(model, None), X, Z)


def ntk_operator(
    model: Model, X: ArrayLike, *, parts: Iterable[str] = PARTS, rates: PerPart = 1.0
) -> "SymmetricOperator":
    """Return `ntk(model, X)` as a SciPy linear operator, which never stores the matrix.

    `parts` and `rates` are as in `ntk`. For a finite network with c outputs, the operator acts on
    arrays of shape (n, c), ravelled.
    """
    from .._base.symmetric_operator import SymmetricOperator

    kernel = tangent_kernel(model, rates, parts)
    x = kernel.template.checked_inputs("X", X).copy()
    return SymmetricOperator(kernel.product(x, x), len(x) * kernel.coupled_outputs, kernel.dtype(x))


def tangent_kernel(model: Model, rates: PerPart = 1.0, parts: Iterable[str] = PARTS) -> Kernel:
    """The model's tangent kernel, for a user's `rates` and `parts`, which are checked here."""
    template, kept = template_of(model), listed_parts("parts", parts)
    gains = zip(PARTS, template.layout.rates(rates), strict=True)
    return kernel_of(model, tuple(rate if part in kept else 0.0 for part, rate in gains))


def kernel_of(model: Model, rates: tuple[float, ...] | None) -> Kernel:
    """The model's tangent kernel with these rates for a, w and b; with None, its NNGP kernel."""
    if isinstance(model, InfiniteNetwork):
        return InfiniteKernel(model, rates)
    return FiniteKernel(template_of(model), rates)


def template_of(model: Model) -> Network:
    """Check the model, and return a network with its inputs, outputs and trainable parts."""
    checked_model("model", model)
    return checked_network("model", model) if isinstance(model, Network) else model.template


def _matrix(kernel: Kernel, X: ArrayLike, Z: ArrayLike | None) -> Floats:
    """The kernel's matrix on a user's inputs, with checks of them, of memory and of overflow."""
    x = kernel.template.checked_inputs("X", X)
    z = x if Z is None or Z is X else kernel.template.checked_inputs("Z", Z)
    rows, columns, dtype = (
        len(x) * kernel.coupled_outputs,
        len(z) * kernel.coupled_outputs,
        kernel.dtype(x),
    )
    check.fits_in_memory(
        f"a dense kernel of {rows:,} by {columns:,}",
        1.1 * dtype.itemsize * rows * columns,
        "ntk_operator and kernel_flow work without it",
    )
    matrix = kernel.matrix(x, z)
    # If any entry overflows, then so does the one between the longest x and the longest z.
    longest = (
        int(np.einsum("nk,nk->n", side, side).argmax()) * kernel.coupled_outputs for side in (x, z)
    )
    if not np.isfinite(matrix[*longest]):
        raise ValueError(f"the kernel overflows {dtype}; scale the inputs")
    if isinstance(kernel, FiniteKernel) and kernel.template.outputs is not None:
        return matrix.reshape(len(x), kernel.coupled_outputs, len(z), kernel.coupled_outputs)
    return matrix
