"""A schedule ξ as a change of clock: the flow at time t is the plain flow at s(t) = ∫₀ᵗ ξ.

Time is divided into fixed panels that grow geometrically, so that the unit of time does not matter.
An octave is the run of panels over which the time doubles. Each panel up to t is first surveyed, by
a fixed rule on a few pieces. If the survey's likely error matters to s(t), the panel is then
integrated adaptively. Both results are cached, which saves work and changes no value.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.checks import Floats
from ..._base.schedules import TimeFunction
from .clock_quadrature import NODES, cut, integrate, sample, too_erratic

# The first panel reaches from 0 to 2⁻⁶⁴ = 5e-20. It is as accurate as the others, except that it
# can miss a pulse that is short for its own time.
_FIRST_OCTAVE, _PANELS_AN_OCTAVE = -64, 32
_SURVEY_PIECES = 3  # in a panel, which puts the nodes at most 7.2e-4·t apart
# A panel's survey is accepted if its error is below this share of s(t). A thousand such panels stay
# within 1e-12.
_NEGLIGIBLE = 1e-15

# A panel is crowded, with too many jumps to follow, if ξ is not smooth in this share of some narrow
# probes. Their width is relative to t.
_PROBE_WIDTH, _MOST_ROUGH_PROBES = 2.0**-21, 0.9
_LEAST_PROBED_WIDTH = 100 * _PROBE_WIDTH  # of a panel, relative to t
# The error of crowded panels passes as rounding in ξ, such as float32 has, up to this share of
# s(t).
_NOISE = 1e-7
# But a panel's error above this share of s at its own time is no rounding, however s grows later.
_MOST_LOCAL_NOISE = 1e-3

# A plateau is the time between two jumps. Once jumps are found, pieces are made narrow enough for a
# node to fall within a short plateau, which is one at this quantile of their lengths.
_SHORT_QUANTILE, _PLATEAUS_A_PIECE = 0.1, 8  # nodes are under a tenth of a piece apart
_MOST_PIECES_A_JUMP = 100  # enough for pulses that last a thousandth of their period
# A few short pulses may be all that was seen of a long train, so jumps count as at least this many.
_LEAST_JUMPS = 100
# A rare plateau can be shorter still, as where two waves nearly cancel. More like it are looked for
# with up to this many pieces a jump, and this many an octave: a few million values of ξ.
_SEARCH_PIECES_A_JUMP, _SEARCH_PIECES = 1000, 2**18


class _Survey(NamedTuple):
    """What the fixed rule finds, with one entry for each panel.

    Attributes:
        integral: ∫ξ over the panel.
        least: A low estimate of that integral, from the least value of ξ in each piece.
        error: The likely error of `integral`, or 0 if ξ is smooth on every piece.
        crowded: A mask, which is 1 where the jumps are too many to follow and otherwise 0.
    """

    integral: Floats
    least: Floats
    error: Floats
    crowded: Floats


class Clock:
    """The function s(t) = ∫₀ᵗ ξ, whose value is called the clock's reading at time t.

    A reading depends on t alone, and not on earlier calls. ξ is never evaluated beyond t.

    The error is about 1e-12 of s(t), in any units. Each jump is located to the nearest float,
    which adds at most 2e-16·t times its height. From about a million jumps or turns on, the call
    raises `ValueError`, unless they are so low that they leave s(t) good to 1e-7. Those count as
    the rounding of ξ itself.

    A pulse at time t is found if it lasts 1e-3·t or longer, and a shorter one may be missed. A
    regular train of sharp pulses that starts within a period of t = 0 is followed to any t, if each
    lasts a thousandth of the period or longer. A train that starts later may lose its first pulses.
    Two equal and opposite jumps that nearly coincide, as in a sum of square waves, are a pulse too.

    Attributes:
        schedule: The function ξ.
        stop: The clock stands still from this reading on, where the flow is known to be at rest.
    """

    def __init__(self, schedule: TimeFunction, stop: float = math.inf) -> None:
        self.schedule, self.stop = schedule, stop
        self._surveyed = np.empty((len(_Survey._fields), 0))  # a column for each whole panel
        self._integrated: dict[tuple[float, float, int], tuple[float, Floats]] = {}

    def __call__(self, t: float) -> float:
        if t == 0 or self.schedule.constant == 0:
            return 0.0
        if self.schedule.constant is not None:
            return min(self.schedule.constant * t, self.stop)
        if math.isinf(t):
            raise ValueError("a schedule needs a finite t")
        with np.errstate(over="ignore"):
            reading = self._integral(t)
        if math.isinf(reading):
            raise ValueError(f"the integral of schedule overflows by t = {t:g}; lower t")
        return min(reading, self.stop)

    def time_of(self, reading: float, t: float) -> float:
        """The first time up to t at which the clock reads this much, or t if it never does."""
        # Bisecting the bits of the time finds it at any order of magnitude.
        early, late = -1, int(np.float64(t).view(np.int64))
        while late - early > 1:
            middle = (early + late) // 2
            if self(float(np.int64(middle).view(np.float64))) < reading:
                early = middle
            else:
                late = middle
        return float(np.int64(late).view(np.float64))

    def _integral(self, t: float) -> float:
        """∫₀ᵗ ξ, for a finite t and a schedule that is not constant."""
        edges = _edges(t)
        left, right = edges[:-1], edges[1:]
        survey = self._survey(left, right)
        scale, noise = survey.least.sum(), survey.error * survey.crowded
        if noise.sum() > _NOISE * scale:
            raise too_erratic(left[noise.argmax()])
        if (too_noisy := noise > _MOST_LOCAL_NOISE * survey.integral.cumsum()).any():
            raise too_erratic(left[too_noisy.argmax()])
        # Nothing is gained by following jumps that are lower than the noise elsewhere.
        inexact = survey.error > max(_NEGLIGIBLE * scale, noise.max())
        integrals, width = survey.integral, math.inf
        for first in range(0, len(left), _PANELS_AN_OCTAVE):
            octave = slice(first, first + _PANELS_AN_OCTAVE)
            if width < math.inf or inexact[octave].any():
                integrals[octave], width = self._octave(
                    left[octave], right[octave], integrals[octave], inexact[octave], width
                )
        return float(integrals.sum())

    def _survey(self, left: Floats, right: Floats) -> _Survey:
        """The survey of the panels [left, right], which cover the time from 0 to t.

        The last panel is cut short at t, so it alone is not cached.
        """
        known = min(self._surveyed.shape[1], len(left) - 1)
        fresh = _survey(self.schedule, left[known:], right[known:])
        table = np.hstack([self._surveyed[:, :known], fresh])
        if len(left) - 1 > known:
            self._surveyed = table[:, :-1].copy()
        return _Survey(*table)

    def _octave(
        self,
        left: Floats,
        right: Floats,
        surveyed: Floats,
        inexact: NDArray[np.bool_],
        width: float,
    ) -> tuple[Floats, float]:
        """The integral over each panel of an octave, and the width of piece for the next octave.

        If the jumps that are found show that the pieces could have missed a pulse, the octave is
        integrated again with narrower ones.

        Args:
            left: The start of each panel.
            right: The end of each panel.
            surveyed: Each panel's integral by the survey.
            inexact: For each panel, whether the survey's error matters.
            width: The widest piece that the jumps of the octave before allow, or inf.
        """
        while True:
            counts = np.maximum(np.ceil((right - left) / width), _SURVEY_PIECES).astype(np.intp)
            chosen = inexact | (counts > _SURVEY_PIECES)
            results = self._integrate(left[chosen], right[chosen], counts[chosen])
            jumps = np.concatenate([[], *(times for _, times in results)])
            wanted = _piece_width(jumps, right[-1] - left[0])
            if wanted >= ((right - left) / counts).max() or wanted >= width:
                integrals = surveyed.copy()
                integrals[chosen] = [integral for integral, _ in results]
                return integrals, wanted
            width = wanted

    def _integrate(
        self, left: Floats, right: Floats, counts: NDArray[np.intp]
    ) -> list[tuple[float, Floats]]:
        """As `integrate`, but each panel is worked out only once."""
        keys = list(zip(left.tolist(), right.tolist(), counts.tolist(), strict=True))
        new = [number for number, key in enumerate(keys) if key not in self._integrated]
        if new:
            results = integrate(self.schedule, left[new], right[new], counts[new])
            self._integrated.update(zip([keys[number] for number in new], results, strict=True))
        return [self._integrated[key] for key in keys]


def _edges(t: float) -> Floats:
    """The ends of the panels from 0 to t, which cuts the last one short."""
    within_octave = 2 ** (np.arange(_PANELS_AN_OCTAVE) / _PANELS_AN_OCTAVE)
    octaves = np.ldexp(1.0, np.arange(_FIRST_OCTAVE, math.frexp(t)[1]))
    edges = np.outer(octaves, within_octave).ravel()
    return np.concatenate([[0.0], edges[edges < t], [t]])


def _survey(schedule: TimeFunction, left: Floats, right: Floats) -> _Survey:
    """Survey the panels [left, right], by the fixed rule on a few equal pieces of each."""
    starts, ends = cut(left, right, np.full(len(left), _SURVEY_PIECES))
    samples = sample(schedule, starts, ends)

    def by_panel(heights: Floats) -> Floats:
        return np.asarray((heights * (ends - starts)).reshape(len(left), -1).sum(axis=1))

    error = by_panel(np.where(samples.smooth(starts, ends), 0.0, samples.tail))
    rough, crowded = error > 0, np.zeros(len(left))
    if rough.any():
        crowded[rough] = _crowded(schedule, left[rough], right[rough])
    return _Survey(by_panel(samples.mean), by_panel(samples.least), error, crowded)


def _crowded(schedule: TimeFunction, left: Floats, right: Floats) -> NDArray[np.bool_]:
    """Whether ξ is still rough in most of some very narrow probes, spread over each panel."""
    ends = left[:, None] + (right - left)[:, None] * NODES[1:-1]
    starts = ends * (1 - _PROBE_WIDTH)
    smooth = sample(schedule, starts.ravel(), ends.ravel()).smooth(starts.ravel(), ends.ravel())
    rough = (~smooth).reshape(ends.shape).mean(axis=1) > _MOST_ROUGH_PROBES
    # In a very narrow panel the probes overlap, and could all meet one and the same jump.
    return np.asarray(rough & (right - left > _LEAST_PROBED_WIDTH * right))


def _piece_width(jumps: Floats, span: float) -> float:
    """The widest piece that would find more pulses like those between these jumps.

    `jumps` holds the sorted times of the jumps in an octave, and `span` is the octave's length.
    """
    if len(jumps) < 2:
        return math.inf
    plateaus = np.diff(jumps)
    short = float(np.quantile(plateaus, _SHORT_QUANTILE, method="lower"))
    width = max(
        _PLATEAUS_A_PIECE * short, span / max(len(jumps), _LEAST_JUMPS) / _MOST_PIECES_A_JUMP
    )
    search = min(_SEARCH_PIECES_A_JUMP * len(jumps), _SEARCH_PIECES)
    width = min(width, max(_PLATEAUS_A_PIECE * float(plateaus.min()), span / search))
    # A power of two seldom changes from one t to the next, so the panels' results can be reused.
    return math.ldexp(0.5, math.frexp(width)[1])
