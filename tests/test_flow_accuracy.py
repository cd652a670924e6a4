"""A fixed sample of `make accuracy`: every run is within its tolerance at every record."""

import pytest
from accuracy import report
from accuracy.cache import Cache
from accuracy.draw import problem
from accuracy.sweep import sweep
from accuracy.trial import flow, predictions

OVERFLOWING_MASSES = 5405  # they start at rates whose exponential is beyond float64
DECAYING_FITTED_UNITS = 5212  # they end far below the error of an ordinary fit
UNITS_AT_A_VERTEX = 5392  # of a piecewise linear activation with a knot at 0
HARD_SEEDS = [OVERFLOWING_MASSES, DECAYING_FITTED_UNITS, UNITS_AT_A_VERTEX]


@pytest.mark.parametrize("seed", [*range(60), *HARD_SEEDS])
def test_a_drawn_flow_is_within_tol(seed, tmp_path):
    (row,) = sweep([seed], Cache(tmp_path))
    assert row.outcome.error <= 1, report.line(row)


@pytest.mark.parametrize("seed", [38, 253])
def test_a_trial_step_beyond_any_fit_is_only_rejected(seed):
    """At this tol, a step that is too long takes a Python activation past |z| = 10⁴⁰."""
    drawn = problem(seed)
    loose, tight = (
        predictions(drawn, flow(drawn, drawn.times, tol=share * drawn.tol).final)
        for share in (5, 1)
    )
    assert drawn.error(loose, tight) <= 6 * drawn.tol
