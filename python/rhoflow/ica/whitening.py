"""Whitening, which also finds how many independent signals a recording's channels hold."""

import warnings

import numpy as np

from .._base.checks import Floats
from .likelihood import Recording
from .rounding import only_rounding

_ROUNDING = 1e-11  # an eigenvalue under this share of the largest counts as 0


def whitening(recording: Recording, wanted: int | None) -> tuple[Floats, int]:
    """Return a matrix that whitens the standardised channels, and the recording's rank.

    The matrix is (components, channels). It keeps the `wanted` leading principal components, or as
    many as the rank allows. The rank is told from the correlations, so that channels in different
    units all count.
    """
    values, vectors = np.linalg.eigh(recording.correlation)
    floor = np.square(recording.noise) @ np.square(vectors) * len(values) ** 0.5
    kept = values > _ROUNDING * values[-1] + floor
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
    # The principal components are those of the channels in their own units, up to one factor.
    scale = recording.scale
    stds = np.divide(scale[scale > 0].min(), scale, where=scale > 0, out=np.zeros_like(scale))
    principal = np.linalg.svd(
        stds[:, None] * vectors[:, kept] * np.sqrt(values[kept]), full_matrices=False
    )[2]
    return principal[:wanted] @ white, rank
