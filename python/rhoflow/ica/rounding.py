"""Combinations of channels that hold nothing but the rounding of the recording.

Average-referenced channels sum to 0. Once they are written with two decimals, or as a converter's
counts, they sum to a small noise, which whitening would make as large as any source.
"""

import numpy as np
from numpy.typing import NDArray

from .._arrays import bands, thinned
from .._checks import Floats
from .likelihood import Recording

_MOST_VARIANCE = 0.05  # of a combination of standardised channels that rounding could explain
_MOST_ROWS, _FIRST_ROWS = 8000, 100
_LEAST_GAPS, _MOST_GAPS = 8, 32  # a channel with fewer levels, such as on and off, is exact
_DIGITS = (6, 5, 4, 3, 2)


def only_rounding(recording: Recording, variances: Floats, vectors: Floats) -> NDArray[np.bool_]:
    """Which of these combinations of standardised channels never exceed what rounding can make."""
    X, found = recording.X, variances < _MOST_VARIANCE
    if not found.any():
        return found
    steps = np.array([_lattice_step(column) for column in thinned(X, _MOST_ROWS).T])
    digits = _significant_digits(thinned(X, _FIRST_ROWS))
    # A combination that is estimated from n samples holds √(channels/n) of its size in sources.
    slack = 0.2 + 4 * np.sqrt(len(vectors) / len(X))
    # A few rows rule out most. A source of rare spikes shows only among all of them.
    for rows in (thinned(X, _FIRST_ROWS), *(X[band] for band in bands(len(X), _MOST_ROWS))):
        weights = recording.scale[:, None] * vectors[:, found]
        errors = np.maximum(steps, 10.0 ** (_exponents(rows) + 1 - digits)) / 2
        bounds = errors @ np.abs(weights)
        combined = np.abs((rows - recording.mean) @ weights)
        found[found] = (combined <= bounds + slack * bounds.mean(axis=0)).all(axis=0)
        if not found.any():
            break
    return found


def _lattice_step(column: Floats) -> float:
    """The greatest common divisor of the gaps between values, by Euclid's method; or 0."""
    gaps = np.sort(np.diff(np.unique(column).astype(float)))[:_MOST_GAPS]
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
