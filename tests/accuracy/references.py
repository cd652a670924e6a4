"""A problem's true predictions, as far as two solutions of it agree."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .activations import Kinked
from .equations import Equations
from .inclusion import kinked_flow
from .integration import OutOfReach, smooth_flow
from .objectives import Samples

# The two solutions must agree to this share of tol. The finer one, which is kept, is closer still.
AGREEMENT = 0.1
# The coarser solution's rtol is this share of tol, which leaves room for errors to be amplified,
_COARSE_SHARE = 1e-4
# within these limits. At the lower one the finer solution is near the least rtol that LSODA takes.
_COARSE_LIMITS = (2e-12, 1e-9)
_REFINEMENT = 20
# Where fewer records than this are confirmed, as many spare times take their place.
_FEWEST_RECORDS = 8
_SPARE_TIMES = np.logspace(-9, 10, 58)


class Reference(NamedTuple):
    """The confirmed times and their predictions. `shortened` is why they end early, or empty."""

    times: np.ndarray
    predictions: np.ndarray
    shortened: str


def solve(problem, times, rtol, *, rounded=False):
    """The predictions at the leading times that were reached, and why the others were not.

    With `rounded`, the start and the recorded states are disturbed as rounding to the problem's
    precision would, so that a comparison also fails where that precision cannot meet `tol`.
    """
    rng, half_eps = np.random.default_rng(0), float(np.finfo(problem.dtype).eps) / 2

    def disturbed(values):
        if not rounded:
            return values
        return values * (1 + half_eps * rng.choice([-1, 1], values.shape))

    equations = Equations(replace(problem, a=disturbed(problem.a), inner=disturbed(problem.inner)))
    kinked = isinstance(problem.activation, Kinked) and isinstance(problem.objective, Samples)
    flow = kinked_flow if kinked else smooth_flow
    clock = problem.schedule.integral(times) if problem.schedule else times
    predictions = []
    # Trial steps may overflow, and LSODA warns before it fails. Both end in `OutOfReach`.
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            for state in flow(equations, clock, rtol):
                a, inner, mass = equations.unpack(state)
                predictions.append(problem.predictions(disturbed(a), disturbed(inner), mass[:, 0]))
        except OutOfReach as reason:
            return predictions, str(reason)
    return predictions, ""


def reference(problem):
    """Solve at two tolerances, and keep the leading records at which the solutions agree."""
    spare = np.array([0, *(time for time in _SPARE_TIMES if time < problem.times[-1])])
    times = np.union1d(problem.times, spare)
    rtol = np.clip(_COARSE_SHARE * problem.tol, *_COARSE_LIMITS)
    fine, fine_stop = solve(problem, times, rtol / _REFINEMENT)
    coarse, coarse_stop = [], ""
    if len(fine) > 1:
        coarse, coarse_stop = solve(problem, times[: len(fine)], rtol, rounded=True)
    errors = np.full(len(times), np.inf)
    errors[: len(coarse)] = list(map(problem.error, coarse, fine))

    def confirmed(wanted):
        indices = np.searchsorted(times, wanted)
        return indices[np.logical_and.accumulate(errors[indices] <= AGREEMENT * problem.tol)]

    kept, shortened = confirmed(problem.times), ""
    if len(kept) < len(problem.times):
        both_reached = len(coarse) > np.searchsorted(times, problem.times[len(kept)])
        shortened = "disagreement" if both_reached else coarse_stop or fine_stop
        if len(kept) < _FEWEST_RECORDS:
            earlier = confirmed(spare[spare < problem.times[len(kept)]])
            kept = np.union1d(kept, earlier[-_FEWEST_RECORDS:])
    return Reference(times[kept], np.array([fine[k] for k in kept]), shortened)
