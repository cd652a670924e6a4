"""The singular value decomposition of the features of a network in which only a moves.

With Φ the (n, N) matrix of the units' values, the scaled features are B = Φ·√(rate·mass/n), and the
kernel is H/n = BBᵀ. Forming it would square the condition number, and lose every mode whose
singular value is under 1e-8 of the largest. Factorising B keeps them down to rounding.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from .._base import checks as check
from .._base.arrays import bands
from .._base.checks import Floats
from ..models.network import Network
from .modes import EPS, gains, has_clear_rank, learned_share, norm

# A tile of features takes 4 MB, but always has enough rows for LAPACK to run at speed.
_TILE_ENTRIES, _LEAST_TILE_ROWS = 2**19, 256
_QR_BLOCK = 32  # LAPACK's usual block size
_SVD_COPIES = 8  # the SVD's memory, in matrices: the input, two factors and LAPACK's work space
# A column of B is faint below this share of the longest. The SVD gives its weight 3 digits fewer.
_FAINT = 1e-3
_ROUNDINGS = 4  # the relative error of a feature and its factorisation, in units of eps


@dataclass(frozen=True)
class FeatureModes:
    """The decomposition B = U diag(s) Vᵀ, with the coordinates of some columns C/√n in U.

    A mode is one singular value with its two vectors. U has a row for each sample, and is not kept.

    Attributes:
        values: The singular values s above the cut, in falling order.
        vectors: The right singular vectors V, (N, rank).
        loads: The coordinates UᵀC/√n of the columns along the modes, (rank, columns).
        outside: The rest of C/√n, in an orthonormal basis of what U leaves out.
        doubtful: The loads on the modes below the cut. It is empty if those are clearly null.
        cut: Singular values up to this count as 0. It is eps·max(n, N) times the largest one, as in
            `numpy.linalg.lstsq`.
    """

    values: Floats
    vectors: Floats
    loads: Floats
    outside: Floats
    doubtful: Floats
    cut: float

    @property
    def rank(self) -> int:
        return len(self.values)

    def gains(self, t: float, ridge: float) -> Floats:
        """Each mode's gain (1 − exp(−λt))/λ at time t, where λ = s² + ridge, as (rank, 1)."""
        return gains(self.values**2 + ridge, t)[:, None]

    def weights(self, amounts: Floats) -> Floats:
        """The weights z = BᵀU·amounts, (N, columns), which move the predictions by √n·Bz."""
        return self.vectors @ (self.values[:, None] * amounts)

    def rounding(self, size: float) -> float:
        """The error in Bz that a relative error of eps in B or z makes, where ‖z‖ is `size`."""
        return _ROUNDINGS * EPS * norm(self.values) * size

    def error(self, columns: slice, t: float, ridge: float) -> float:
        """An estimate of the error in Bz at time t, where these columns are the first residual.

        To first order, a change δB moves the predictions by δB·z, and by the change δBᵀu in the
        force from the remaining residual u. Modes below the cut add what they may have learned.
        """
        values, loads = self.values[:, None], self.loads[:, columns]
        response = values * self.gains(t, ridge)
        remaining = math.hypot(
            norm((1 - values * response) * loads), norm(self.outside[:, columns])
        )
        from_force = float(response.max(initial=0)) * remaining
        rounding = self.rounding(norm(response * loads) + from_force)
        return rounding + learned_share(self.cut**2, t, ridge) * norm(self.doubtful[:, columns])


def only_a_moves(rates: tuple[float, ...]) -> bool:
    """Whether, of these rates for a, w and b, only that of a is positive."""
    return rates[0] > 0 and not any(rates[1:])


def factorisation_work(rows: int, columns: int) -> int:
    """The multiply-adds in `factorise`, up to a small factor."""
    return rows * columns * min(rows, columns)


def factorisation_bytes(rows: int, columns: int) -> int:
    """The memory that `factorise` takes for a matrix B of this shape, not counting one tile."""
    return 8 * _SVD_COPIES * min(rows, columns) * columns


def check_memory(rows: int, columns: int) -> None:
    """Raise MemoryError if a matrix B of this shape is too large to factorise."""
    what = f"factorising {columns:,} features on {rows:,} rows"
    check.fits_in_memory(what, factorisation_bytes(rows, columns), "use fewer particles or rows")


def feature_sums(net: Network, X: Floats, weights: Floats) -> Floats:
    """The product Φ·weights on the inputs X, (n, k), for (N, k) weights. Φ is never stored."""
    return net.replace(a=weights, alpha=1.0, mass=np.ones(net.width)).predict_unchecked(X)


def weight_norm(net: Network, rate: float) -> float:
    """The norm of the weights z for which the network's own predictions are √n·Bz."""
    return net.alpha * norm(np.sqrt(net.mass / rate)[:, None] * net.a_matrix)


def factorise(
    net: Network, X: Floats, scales: Floats, columns: Floats
) -> Generator[float, None, FeatureModes]:
    """Factorise B = Φ·scales/√n. It yields the share of the work that is done, after each tile.

    Args:
        net: The network, in float64.
        X: The inputs, (n, d).
        scales: √(rate·mass) for each particle. A particle with scale 0 is left out of B, and its
            unscaled feature is added to C, after the given columns.
        columns: The columns C to express in the modes, (n, k).
    """
    samples, active = len(X), scales > 0
    count, total = int(active.sum()), net.width + columns.shape[1]
    tall = samples > total
    # A tall [B, C] is reduced, a tile at a time, to the triangle R of its QR factorisation. R has
    # the same inner products between columns, and so the same singular values and loads.
    reduced = np.zeros((min(samples, total), total), order="F")
    for band in bands(samples, max(_LEAST_TILE_ROWS, _TILE_ENTRIES // total)):
        values = net.unit_values(X[band].astype(float, copy=False))
        tile = np.hstack([values[:, active] * scales[active], columns[band], values[:, ~active]])
        tile /= math.sqrt(samples)
        if not math.isfinite(np.vdot(tile[:, :count], tile[:, :count])):
            raise ValueError("the kernel overflows; scale the inputs")
        if tall:
            reduced = _with_rows(reduced, tile)
        else:
            reduced[band] = tile
        yield band.start / samples

    left, values, right = _svd(reduced[:, :count])
    cut = EPS * max(samples, count) * float(values[0])
    rank, loads = int((values > cut).sum()), left.T @ reduced[:, count:]
    outside = reduced[:, count:] - left[:, :rank] @ loads[:rank]
    vectors = np.zeros((net.width, rank))
    vectors[active] = _mend_faint(reduced[:, :count], left[:, :rank], values[:rank], right[:rank].T)
    doubtful = loads[:0] if has_clear_rank(values, cut) else loads[rank:]
    return FeatureModes(values[:rank], vectors, loads[:rank], outside, doubtful, cut)


def _with_rows(triangle: Floats, rows: Floats) -> Floats:
    """The triangle of the QR factorisation of this triangle with more rows below it."""
    from scipy.linalg import lapack

    block = min(_QR_BLOCK, len(triangle))
    return np.asarray(lapack.dtpqrt(0, block, triangle, rows, overwrite_a=True)[0])


def _mend_faint(matrix: Floats, left: Floats, values: Floats, vectors: Floats) -> Floats:
    """Correct the rows of V that belong to faint columns of B, such as those of tiny masses.

    The SVD gives each entry of V to eps. The formula V = BᵀU/s gives it to eps times the column's
    length over s, which is better wherever the column is shorter than s.
    """
    lengths = np.sqrt(np.einsum("nj,nj->j", matrix, matrix))
    faint = lengths < _FAINT * lengths.max()
    by_formula = matrix[:, faint].T @ left / values
    vectors[faint] = np.where(lengths[faint, None] < values, by_formula, vectors[faint])
    return vectors


def _svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    from scipy.linalg import svd

    try:
        left, values, right = svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:  # divide and conquer can fail where the slower QR method does not
        left, values, right = svd(matrix, full_matrices=False, lapack_driver="gesvd")
    return left, values, right
