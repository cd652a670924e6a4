"""Combinations of channels that hold nothing but the rounding of the recording.

Average-referenced channels sum to 0. Once they are written with two decimals, or as a converter's
counts, they sum to a small noise, which whitening would make as large as any source.
"""

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import bands, thinned
from .._base.checks import Floats
from .likelihood import Recording

_MOST_VARIANCE = 0.05  # of a combination of standardised channels that rounding could explain
_MOST_ROWS, _FIRST_ROWS = 2000, 100
_LEAST_GAPS, _MOST_GAPS = 8, 32  # a channel with fewer levels, such as on and off, is exact
_DIGITS = (6, 5, 4, 3, 2)


def only_rounding(recording: Recording, variances: Floats, vectors: Floats) -> NDArray[np.bool_]:
    """Which of these combinations of standardised channels never exceed what rounding can make."""
    X, found = recording.X, variances < _MOST_VARIANCE
    if not found.any():
        return found
    first = thinned(X, _FIRST_ROWS)
    digits, gaps = _significant_digits(first), np.diff(np.sort(thinned(X, _MOST_ROWS).T), axis=1)
    # A combination that is estimated from n samples holds √(channels/n) of its size in sources.
    slack = 0.2 + 4 * np.sqrt(len(vectors) / len(X))

    def rule_out(rows: Floats, steps: Floats) -> None:
        weights = recording.scale[:, None] * vectors[:, found]
        bounds = np.maximum(steps, 10.0 ** (_exponents(rows) + 1 - digits)) / 2 @ np.abs(weights)
        combined = np.abs((rows - recording.mean) @ weights)
        found[found] = (combined <= bounds + slack * bounds.mean(axis=0)).all(axis=0)

    # No step exceeds the least gap, and so a few rows settle most recordings.
    rule_out(first, gaps.min(axis=1, where=gaps > 0, initial=gaps.max()))
    if found.any():
        steps = np.array([_lattice_step(channel) for channel in gaps])
        for band in bands(len(X), _MOST_ROWS):  # a source of rare spikes shows only among all rows
            rule_out(X[band], steps)
    return found


def _lattice_step(all_gaps: Floats) -> float:
    """The greatest common divisor of the gaps between a channel's values, by Euclid; or 0."""
    gaps = np.sort(all_gaps[all_gaps > 0])[:_MOST_GAPS].astype(float)
    if len(gaps) < _LEAST_GAPS:
        return 0.0
    step = gaps[0]
    for _ in range(5):
        remainders = np.abs(gaps - step * np.round(gaps / step))
        if remainders.max() < 0.05 * step:
            return float(step)
        step = remainders[remainders >= 0.05 * step].min()
    return 0.0


def _significant_digits(rows: Floats) -> Floats:
    """The fewest in which each column is written, or inf."""
    leading, digits = rows / 10.0 ** _exponents(rows), np.full(rows.shape[1], np.inf)
    for count in _DIGITS:
        fits = np.abs(leading - leading.round(count - 1)) <= 20 * np.finfo(rows.dtype).eps
        digits[fits.all(axis=0)] = count
    return digits


def _exponents(rows: Floats) -> Floats:
    return np.asarray(np.floor(np.log10(np.maximum(np.abs(rows), 1e-300, dtype=float))))
