"""Maximum-likelihood ICA of a whole recording."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from .._base import checks as check
from .._base.checks import Floats
from .._base.stored import stored_as
from .._base.threads import one_blas_thread
from .kinds import KINDS
from .likelihood import Recording
from .rounding import only_rounding
from .search import missed_sources, search


@stored_as("ica.Unmixing")
@dataclass(frozen=True, repr=False, eq=False)
class Unmixing:
    """sources = (X − mean) @ unmixing.T, and X ≈ sources @ mixing.T + mean.

    Call it for the sources.

    They come in order of the variance that they give the channels, at the likelihood's own scale.

    Attributes:
        converged: Whether `gradient`, the largest entry of E[φ(y) yᵀ] − I, is under the tolerance,
            and no source was left mixed for being of another `kind` than the one asked for.
        peaked: Which sources were taken as super-Gaussian.
        gaussian: Which are too near to a Gaussian to be told from one. If two or more are, their
            mixture is arbitrary.
        rank: Of the data.
    """

    unmixing: Floats
    mixing: Floats
    mean: Floats
    converged: bool
    gradient: float
    steps: int
    peaked: NDArray[np.bool_]
    gaussian: NDArray[np.bool_]
    rank: int

    def __call__(self, X: ArrayLike) -> Floats:
        rows = check.rows("X", X, len(self.mean), "the unmixing", "channels")
        return _core.product(rows - self.mean, self.unmixing.T).astype(rows.dtype, copy=False)

    def __repr__(self) -> str:
        verdict = "converged" if self.converged else "not converged"
        return (
            "Unmixing({} sources from {} channels, ".format(*self.unmixing.shape)
            + f"{verdict} in {self.steps} steps)"
        )


def unmix(
    X: ArrayLike,
    n_components: int | None = None,
    *,
    seed: int | None = None,
    kind: str = "auto",
    tol: float = 1e-7,
    max_steps: int = 1000,
) -> Unmixing:
    """Find independent sources in the channels of X, (samples, channels). Work is in float64.

    Args:
        X: The recording. If its channels are dependent, exactly or but for their rounding, it is
            reduced to their rank, with a warning.
        n_components: Keep only so many principal components.
        seed: For the first rotation.
        kind: "super"-Gaussian sources, "sub"-Gaussian ones, or "auto" to choose for each.
        tol: For the relative gradient.
        max_steps: After so many it returns with `converged` false.
    """
    rows = check.matrix("X", X, "(samples, channels)")
    wanted = (
        None
        if n_components is None
        else check.integer("n_components", n_components, most=rows.shape[1])
    )
    kind, tol = check.one_of("kind", kind, KINDS), check.positive("tol", tol)
    max_steps = check.integer("max_steps", max_steps, 0)
    rng = np.random.default_rng(check.seed(seed))
    if len(rows) <= (wanted or rows.shape[1]):
        raise ValueError(
            f"X must have more samples (rows) than components, not shape {rows.shape}; is it "
            "transposed?"
        )
    recording = Recording(rows)
    with one_blas_thread():
        white, rank = _whitening(recording, wanted)
        start = 1.4 * np.linalg.qr(rng.normal(size=(len(white),) * 2))[0] @ white
        point, peaked, steps = search(recording, start, kind, tol, max_steps)
        gradient = float(np.abs(point.gradient(peaked)).max())
        converged = gradient <= tol
        if (
            converged
            and kind != "auto"
            and (missed := missed_sources(recording, start, point, kind))
        ):
            converged = False
            warnings.warn(
                f"{missed} of the sources are not {kind}-Gaussian, and kind={kind!r} has left them "
                "mixed; take kind='auto'",
                stacklevel=2,
            )

        stds = np.divide(
            1, recording.scale, where=recording.scale > 0, out=np.zeros_like(recording.scale)
        )
        mixing = (
            stds[:, None] * np.linalg.solve(point.covariance, point.W @ recording.correlation).T
        )
    order = np.argsort(
        -np.square(mixing / np.abs(mixing).max()).sum(axis=0) * point.covariance.diagonal()
    )
    signs = np.sign(mixing[np.abs(mixing).argmax(axis=0), np.arange(len(order))])
    gaussian = np.abs(point.peakedness()) < recording.chance(len(order))
    unmixing = signs[:, None] * point.W * recording.scale
    return Unmixing(
        unmixing[order],
        (mixing * signs)[:, order],
        recording.mean,
        converged,
        gradient,
        steps,
        peaked[order],
        gaussian[order],
        rank,
    )


def _whitening(recording: Recording, wanted: int | None) -> tuple[Floats, int]:
    """The rank is told from correlations, so that channels in different units all count."""
    values, vectors = np.linalg.eigh(recording.correlation)
    kept = (
        values
        > 1e-11 * values[-1] + np.square(recording.noise) @ np.square(vectors) * len(values) ** 0.5
    )
    if kept.any():
        kept[kept] = ~only_rounding(recording, values[kept], vectors[:, kept])
    rank, channels = int(kept.sum()), len(values)
    if rank == 0:
        raise ValueError("every channel of X is constant")
    if rank < (wanted or channels):
        warnings.warn(
            f"the {channels} channels have rank {rank}, so there are {rank} components",
            stacklevel=3,
        )
    white = (vectors[:, kept] / np.sqrt(values[kept])).T
    if wanted is None or wanted >= rank:
        return white, rank
    scale = recording.scale
    stds = np.divide(scale[scale > 0].min(), scale, where=scale > 0, out=np.zeros_like(scale))
    principal = np.linalg.svd(
        stds[:, None] * vectors[:, kept] * np.sqrt(values[kept]), full_matrices=False
    )[2]
    return principal[:wanted] @ white, rank
