"""The features of a network whose inner weights stand still, and their singular values.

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

_TILE_ENTRIES, _LEAST_TILE_ROWS = 2**19, 256  # 4 MB, but enough rows for LAPACK to run at speed
_QR_BLOCK = 32  # LAPACK's usual block size
_SVD_COPIES = 8  # of the reduced matrix: itself, two factors, and LAPACK's work space
_FAINT = 1e-3  # of the longest column of B; the SVD gives a shorter one's weight 3 digits fewer
_ROUNDINGS = 4  # in a feature and its factorisation, in units of eps


@dataclass(frozen=True)
class FeatureModes:
    """B = U diag(s) Vᵀ, and some columns C/√n in the basis U, which itself is not kept.

    Attributes:
        values: The singular values s above the cut, in falling order.
        vectors: V, (N, rank).
        loads: UᵀC/√n, (rank, columns).
        outside: The rest of C/√n, in an orthonormal basis of what U leaves out.
        doubtful: The loads on the modes below the cut, unless those are clearly null.
        cut: eps·max(n, N) times the largest singular value, as in `numpy.linalg.lstsq`.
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
        """Each mode's gain at time t, as a column."""
        return gains(self.values**2 + ridge, t)[:, None]

    def weights(self, amounts: Floats) -> Floats:
        """z = BᵀU·amounts, (N, columns), which moves the predictions by √n·Bz."""
        return self.vectors @ (self.values[:, None] * amounts)

    def rounding(self, size: float) -> float:
        """The error in Bz, for weights z of this norm, from a relative error of eps in B or z."""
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
    return rates[0] > 0 and not any(rates[1:])


def factorisation_work(rows: int, columns: int) -> int:
    """The multiply-adds in `factorise`, up to a small factor."""
    return rows * columns * min(rows, columns)


def factorisation_bytes(rows: int, columns: int) -> int:
    """The memory that `factorise` takes, beside a tile."""
    return 8 * _SVD_COPIES * min(rows, columns) * columns


def check_memory(rows: int, columns: int) -> None:
    what = f"factorising {columns:,} features on {rows:,} rows"
    check.fits_in_memory(what, factorisation_bytes(rows, columns), "use fewer particles or rows")


def feature_sums(net: Network, X: Floats, weights: Floats) -> Floats:
    """Φ·weights, (n, k), for weights of shape (N, k), without holding Φ."""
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
    rows, active = len(X), scales > 0
    count, total = int(active.sum()), net.width + columns.shape[1]
    tall = rows > total
    # A tall [B, C] is reduced, a tile at a time, to the triangle R of its QR factorisation. R has
    # the same inner products between columns, and so the same singular values and loads.
    reduced = np.zeros((min(rows, total), total), order="F")
    for band in bands(rows, max(_LEAST_TILE_ROWS, _TILE_ENTRIES // total)):
        values = net.unit_values(X[band].astype(float, copy=False))
        tile = np.hstack([values[:, active] * scales[active], columns[band], values[:, ~active]])
        tile /= math.sqrt(rows)
        if not math.isfinite(np.vdot(tile[:, :count], tile[:, :count])):
            raise ValueError("the kernel overflows; scale the inputs")
        if tall:
            reduced = _with_rows(reduced, tile)
        else:
            reduced[band] = tile
        yield band.start / rows

    left, values, right = _svd(reduced[:, :count])
    cut = EPS * max(rows, count) * float(values[0])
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
    """V, with the rows of faint columns, such as those of tiny masses, made good to their own size.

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
