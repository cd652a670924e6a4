"""Shrinks a flow that has fewer samples than input dimensions.

The velocity of each w is a combination of the inputs, so w moves only within their span. The flow
can then be followed in n coordinates in place of d, which is cheaper.
"""

from collections.abc import Callable

import numpy as np

from .. import _core
from .._base.checks import Floats
from .._base.immutable import changed
from .._base.threads import one_blas_thread
from ..data.dataset import Dataset
from ..models.network import Network
from .motion import Motion

_MOST_SAMPLES = 1000  # the basis is found on one thread, which is slow for more
_LEAST_WORK = 10**6  # of N·n·d; a smaller problem does not repay the change of basis


def span_pays(net: Network, data: Dataset, motion: Motion) -> bool:
    """Whether w stays in the samples' span, and following it there saves enough work."""
    stays_in_span = motion.rates[1] > 0 and not (motion.weight_decay[1] or motion.sphere)
    has_few_samples = len(data) <= min(data.dim / 2, net.width, _MOST_SAMPLES)
    return (
        stays_in_span
        and has_few_samples
        and net.activation.ridge
        and net.width * data.X.size >= _LEAST_WORK
    )


def in_span(net: Network, data: Dataset) -> tuple[Network, Dataset, Callable[[Network], Network]]:
    """The same problem in n dimensions: its network, its data, and the map of its states back."""
    X = data.X.astype(float, copy=False)
    basis, columns = _basis(X), net.layout.columns["w"]
    a, _, b = np.hsplit(net.theta, [columns.start, columns.stop])
    start = _core.product(net.w.astype(float), basis).astype(net.dtype)
    small = changed(net, theta=np.hstack([a, start, b]), dim=len(data))
    from_span = np.ascontiguousarray(basis.T)

    def lifted(state: Network) -> Network:
        a, w, b = np.hsplit(state.theta, [columns.start, columns.start + len(data)])
        moved = _core.product(np.subtract(w, start, dtype=float), from_span)
        moved += net.w
        return net.moved_to(np.hstack([a, moved, b], dtype=net.dtype), state.given_mass)

    return small, changed(data, X=_core.product(X, basis)), lifted


def _basis(X: Floats) -> Floats:
    """A basis Q of the inputs' span, (d, n), with X Q Qᵀ = X to rounding.

    Each input is extended by 10⁻⁸ of its size along an axis of its own. Q is then unique even if
    the inputs are linearly dependent, so that a saved state means the same on another machine.
    """
    sizes = np.abs(X).max(axis=1)
    with one_blas_thread():
        Q, R = np.linalg.qr(np.vstack([X.T, np.diag(np.where(sizes > 0, 1e-8 * sizes, 1.0))]))
    return np.asarray(Q[: X.shape[1]] * np.sign(R.diagonal()))
