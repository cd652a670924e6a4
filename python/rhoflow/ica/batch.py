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
from .search import missed_sources, search
from .whitening import whitening

_FIRST_STD = 1.4  # of the sources at the start; the likelihood's own scale is near it


@stored_as("ica.Unmixing")
@dataclass(frozen=True, repr=False, eq=False)
class Unmixing:
    """The result of `unmix`. Call it on samples (n, channels) for their sources (n, sources).

    sources = (X − mean) @ unmixing.T, and X ≈ sources @ mixing.T + mean. The sources come in order
    of the variance that they give the channels. Each has the scale that the likelihood prefers, so
    its own variance is not 1.

    Attributes:
        unmixing: The matrix (sources, channels) that gives the sources.
        mixing: The matrix (channels, sources) that gives the channels back.
        mean: Each channel's mean.
        converged: Whether `gradient` is under the tolerance, and no source was left mixed because
            it is of another `kind` than the one asked for.
        gradient: The largest entry, in size, of the relative gradient E[φ(y) yᵀ] − I.
        steps: The number of steps that the search took.
        peaked: Whether each source was taken as super-Gaussian.
        gaussian: Whether each source is too near to a Gaussian to be told from one. If two or more
            are, the way in which they are mixed is arbitrary.
        rank: The rank of the data.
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
        """Return the sources (n, sources) of the samples X, (n, channels)."""
        samples = check.rows("X", X, len(self.mean), "the unmixing", "channels")
        return _core.product(samples - self.mean, self.unmixing.T).astype(samples.dtype, copy=False)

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
    """Find independent sources in the channels of X, by maximum likelihood. Work is in float64.

    Args:
        X: The recording, (samples, channels). If its channels are linearly dependent, exactly or
            but for their rounding, it is reduced to their rank, with a warning.
        n_components: The number of principal components to keep, and so of sources. By default all
            are kept.
        seed: The seed of the random rotation from which the search starts.
        kind: "super" for super-Gaussian sources, "sub" for sub-Gaussian ones, or "auto" to choose
            for each source.
        tol: The search ends when no entry of the relative gradient is larger than this.
        max_steps: After this many steps it returns, with `converged` false.
    """
    samples = check.matrix("X", X, "(samples, channels)")
    wanted = (
        None
        if n_components is None
        else check.integer("n_components", n_components, most=samples.shape[1])
    )
    kind, tol = check.one_of("kind", kind, KINDS), check.positive("tol", tol)
    max_steps = check.integer("max_steps", max_steps, 0)
    rng = np.random.default_rng(check.seed(seed))
    if len(samples) <= (wanted or samples.shape[1]):
        raise ValueError(
            f"X must have more samples (rows) than components, not shape {samples.shape}; is it "
            "transposed?"
        )
    recording = Recording(samples)
    with one_blas_thread():
        white, rank = whitening(recording, wanted)
        start = _FIRST_STD * np.linalg.qr(rng.normal(size=(len(white),) * 2))[0] @ white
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

        # The mixing matrix regresses the channels, in their own units, on the sources.
        stds = np.divide(
            1, recording.scale, where=recording.scale > 0, out=np.zeros_like(recording.scale)
        )
        mixing = (
            stds[:, None] * np.linalg.solve(point.covariance, point.W @ recording.correlation).T
        )
    # Sort by the variance given to the channels, and make each source's largest weight positive.
    order = np.argsort(
        -np.square(mixing / np.abs(mixing).max()).sum(axis=0) * point.covariance.diagonal()
    )
    signs = np.sign(mixing[np.abs(mixing).argmax(axis=0), np.arange(len(order))])
    gaussian = np.abs(point.peakedness()) < recording.peakedness_noise(len(order))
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
