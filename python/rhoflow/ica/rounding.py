"""Finds combinations of channels that hold nothing but the rounding of the recording.

Average-referenced channels sum to 0. Once they are written with two decimals, or as a converter's
counts, they sum to a small noise, which whitening would make as large as any source.
"""

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import bands, thinned
from .._base.checks import Floats
from .likelihood import Recording

_MOST_VARIANCE = 0.05  # the most that rounding is taken to explain, in standardised channels
_MOST_SAMPLES, _FIRST_SAMPLES = 2000, 100  # looked at in one go, and in a first quick test
_LEAST_GAPS, _MOST_GAPS = 8, 32  # a channel with fewer levels, such as on and off, is exact
_DIGITS = (6, 5, 4, 3, 2)  # the counts of significant digits that are tried
_ON_LATTICE = 0.05  # a gap is a multiple of a step if it misses one by under this share of the step


def only_rounding(recording: Recording, variances: Floats, vectors: Floats) -> NDArray[np.bool_]:
    """Return a mask of the combinations of channels that never exceed what rounding can make.

    The columns of `vectors` are the combinations, in standardised channels, and `variances` has the
    variance of each.
    """
    X, suspected = recording.X, variances < _MOST_VARIANCE
    if not suspected.any():
        return suspected
    first = thinned(X, _FIRST_SAMPLES)
    digits, gaps = _significant_digits(first), np.diff(np.sort(thinned(X, _MOST_SAMPLES).T), axis=1)
    # A combination that is estimated from n samples holds √(channels/n) of its size in sources.
    slack = 0.2 + 4 * np.sqrt(len(vectors) / len(X))

    def rule_out(samples: Floats, steps: Floats) -> None:
        """Clear each combination that exceeds, at some sample, half a step in every channel."""
        weights = recording.scale[:, None] * vectors[:, suspected]
        bounds = np.maximum(steps, 10.0 ** (_exponents(samples) + 1 - digits)) / 2 @ np.abs(weights)
        combined = np.abs((samples - recording.mean) @ weights)
        suspected[suspected] = (combined <= bounds + slack * bounds.mean(axis=0)).all(axis=0)

    # A channel's rounding step is at most the least gap between its values. With that bound, a few
    # samples settle most recordings.
    rule_out(first, gaps.min(axis=1, where=gaps > 0, initial=gaps.max()))
    if suspected.any():
        steps = np.array([_lattice_step(channel) for channel in gaps])
        # Every sample is checked, since a source of rare spikes may show in only a few.
        for band in bands(len(X), _MOST_SAMPLES):
            rule_out(X[band], steps)
    return suspected


def _lattice_step(all_gaps: Floats) -> float:
    """Return the step of which the gaps between a channel's values are multiples, or 0 if none.

    That is their greatest common divisor, which a few rounds of Euclid's algorithm look for.
    """
    gaps = np.sort(all_gaps[all_gaps > 0])[:_MOST_GAPS].astype(float)
    if len(gaps) < _LEAST_GAPS:
        return 0.0
    step = gaps[0]
    for _ in range(5):
        remainders = np.abs(gaps - step * np.round(gaps / step))
        if remainders.max() < _ON_LATTICE * step:
            return float(step)
        step = remainders[remainders >= _ON_LATTICE * step].min()
    return 0.0


def _significant_digits(samples: Floats) -> Floats:
    """Return the fewest significant digits in which each channel is written, or inf if over 6."""
    leading, digits = samples / 10.0 ** _exponents(samples), np.full(samples.shape[1], np.inf)
    for count in _DIGITS:
        fits = np.abs(leading - leading.round(count - 1)) <= 20 * np.finfo(samples.dtype).eps
        digits[fits.all(axis=0)] = count
    return digits


def _exponents(samples: Floats) -> Floats:
    """Return each value's decimal exponent, ⌊log₁₀ |value|⌋."""
    return np.asarray(np.floor(np.log10(np.maximum(np.abs(samples), 1e-300, dtype=float))))
