"""Adaptive quadrature of a schedule, which may have many jumps, over many panels of time at once.

A panel's result never depends, even in its last bit, on which other panels are in the same call.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import bands
from ..._base.checks import Floats
from ..._base.schedules import TimeFunction

_EPS, _TINY = np.finfo(float).eps, np.finfo(float).tiny

# A piece of a panel is sampled at Chebyshev's points. They include both ends, so no jump can hide
# near an end, and their spacings are incommensurate, so no period divides them all.
_DEGREE = 16
NODES = (1 - np.cos(np.pi * np.arange(_DEGREE + 1) / _DEGREE)) / 2  # on [0, 1]
# This matrix turns the values at the nodes into the coefficients of their Chebyshev series.
_TO_SERIES = np.linalg.inv(np.polynomial.chebyshev.chebvander(2 * NODES - 1, _DEGREE))
_WEIGHTS = (1 / (1 - np.arange(0.0, _DEGREE + 1, 2) ** 2)) @ _TO_SERIES[::2]  # Clenshaw–Curtis
# The tail of the series is its last four coefficients. Equal jumps can cancel in one of them, but
# not in all four.
_TO_TAIL = _TO_SERIES[-4:]

_TOLERANCE = 1e-13  # for the tail, relative to ξ; it is well above the rounding of the sums
_KINK_MARGIN = 100  # a piece with a kink is done at an error this far below the rounding of ξ·t
_PIECES_AT_ONCE = 2**12  # their samples fit in the cache
_MOST_PIECES = 2**19  # in one panel; at this count a hopeless panel is given up within a second


class Samples(NamedTuple):
    """What the values of ξ at the nodes show, for each piece.

    Attributes:
        mean: The mean of ξ by the Clenshaw–Curtis rule.
        least: The least value.
        tail: The largest of the last Chebyshev coefficients, which estimates the mean's error.
        variation: The sum of the changes of ξ from each node to the next.
        before, after: The neighbouring nodes between which ξ changes most.
        change: The size of that change.
    """

    mean: Floats
    least: Floats
    tail: Floats
    variation: Floats
    before: Floats
    after: Floats
    change: Floats

    def smooth(
        self, left: Floats, right: Floats, typical: Floats | float = 0.0
    ) -> NDArray[np.bool_]:
        """For each piece [left, right], whether ξ is smooth enough there for `mean` to be trusted.

        The tail is compared with the mean of ξ, or with its `typical` size nearby if that is more.
        """
        size, width = np.maximum(self.mean, typical), right - left
        # Times are rounded by eps·t, which blurs ξ by its slope times that. And a piece around a
        # kink is narrow enough once its error is far below the rounding of ξ·t.
        rounding = (
            _EPS * right / np.maximum(width, _TINY) * (2 * self.variation + size / _KINK_MARGIN)
        )
        return np.asarray(self.tail <= _TOLERANCE * size + rounding + _TINY)


def sample(schedule: TimeFunction, left: Floats, right: Floats) -> Samples:
    """Read the schedule at the nodes of each piece [left, right], and at no time outside it."""
    found = np.empty((len(Samples._fields), len(left)))
    for some in bands(len(left), _PIECES_AT_ONCE):
        times = left[some, None] + (right - left)[some, None] * NODES
        times[:, -1] = right[some]
        values = schedule(times.ravel()).reshape(times.shape)
        changes = np.abs(np.diff(values))
        piece, steepest = np.arange(len(times)), changes.argmax(axis=1)
        # These sums avoid BLAS, whose rounding depends on a row's place in the matrix.
        found[:, some] = (
            (values * _WEIGHTS).sum(axis=1),
            values.min(axis=1),
            np.max([np.abs((values * row).sum(axis=1)) for row in _TO_TAIL], axis=0),
            changes.sum(axis=1),
            times[piece, steepest],
            times[piece, steepest + 1],
            changes[piece, steepest],
        )
    return Samples(*found)


def cut(left: Floats, right: Floats, counts: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """Cut each panel [left, right] into its count of equal pieces; return their starts and ends."""
    place = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    starts = np.repeat(left, counts) + np.repeat((right - left) / counts, counts) * place
    ends = np.roll(starts, -1)
    ends[counts.cumsum() - 1] = right
    return starts, ends


def integrate(
    schedule: TimeFunction, left: Floats, right: Floats, counts: NDArray[np.intp]
) -> list[tuple[float, Floats]]:
    """For each panel, ∫ξ and the times of the jumps that were found in it.

    A panel starts as its count of equal pieces. A piece on which ξ is not smooth is split at its
    jump if it has a clear one, and otherwise in half.
    """
    panels, totals, spent = np.arange(len(left)), np.zeros(len(left)), counts.copy()
    _check_work(spent, left)
    (starts, ends), panel = cut(left, right, counts), np.repeat(panels, counts)
    samples = sample(schedule, starts, ends)
    typical = np.array([np.median(part) for part in np.split(samples.mean, counts.cumsum()[:-1])])
    jump_times: list[Floats] = [np.empty(0)]
    jump_panels = [panels[:0]]
    while True:
        done = samples.smooth(starts, ends, typical[panel])
        totals += np.bincount(panel[done], (samples.mean * (ends - starts))[done], len(panels))
        if done.all():
            break
        starts, ends, panel = starts[~done], ends[~done], panel[~done]
        spent += 2 * np.bincount(panel, minlength=len(panels))
        _check_work(spent, left)

        jumped, before, after = _find_jumps(schedule, Samples(*(part[~done] for part in samples)))
        if jumped.any():
            # Between two neighbouring floats, ξ keeps the value that it has at the first.
            slivers = schedule(before[jumped]) * (after - before)[jumped]
            totals += np.bincount(panel[jumped], slivers, len(panels))
            jump_times.append(after[jumped])
            jump_panels.append(panel[jumped])
        middle = starts + (ends - starts) / 2
        starts = np.concatenate([starts, np.where(jumped, after, middle)])
        ends = np.concatenate([np.where(jumped, before, middle), ends])
        panel = np.tile(panel, 2)
        samples = sample(schedule, starts, ends)
    times, owners = np.concatenate(jump_times), np.concatenate(jump_panels)
    return [(float(totals[number]), np.sort(times[owners == number])) for number in panels]


def too_erratic(time: float) -> ValueError:
    """The error for a schedule that cannot be integrated near this time."""
    return ValueError(
        f"schedule is too erratic to integrate near t = {time:g}: it is noise there, or it "
        "jumps or turns about every millionth of that time or faster. Give its running mean "
        "instead, or a smaller t"
    )


def _check_work(pieces: NDArray[np.intp], left: Floats) -> None:
    """Give up if a panel has needed too many pieces. `left` holds the panels' starts."""
    if pieces.max() > _MOST_PIECES:
        raise too_erratic(left[pieces.argmax()])


def _find_jumps(
    schedule: TimeFunction, samples: Samples
) -> tuple[NDArray[np.bool_], Floats, Floats]:
    """Whether each piece has a clear jump, and if so the neighbouring floats on its two sides.

    Where the change between two nodes outweighs all the others, bisection narrows it down, with one
    value of ξ at each step. A jump keeps its height as the bracket shrinks, and a steep slope does
    not.
    """
    jumped = samples.change > samples.variation / 2
    # Positive floats are ordered as their bits are, so bisecting the bits takes under 64 steps.
    before, after = samples.before.copy().view(np.int64), samples.after.copy().view(np.int64)
    first, last = np.zeros((2, len(jumped)))
    if jumped.any():
        first[jumped] = schedule(samples.before[jumped])
        last[jumped] = schedule(samples.after[jumped])
    while len(pending := np.flatnonzero(jumped & (after - before > 1))):
        middle = before[pending] + (after[pending] - before[pending]) // 2
        value = schedule(middle.view(np.float64))
        rise, remainder = np.abs(value - first[pending]), np.abs(last[pending] - value)
        early = rise > remainder
        after[pending[early]], last[pending[early]] = middle[early], value[early]
        before[pending[~early]], first[pending[~early]] = middle[~early], value[~early]
        jumped[pending] = np.maximum(rise, remainder) > samples.change[pending] / 2
    return jumped, before.view(np.float64), after.view(np.float64)
