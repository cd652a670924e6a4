"""A fixed sample of `make accuracy`: every run is within its tolerance at every record."""

import pytest
from accuracy import report
from accuracy.cache import Cache
from accuracy.draw import problem
from accuracy.sweep import sweep
from accuracy.trial import flow, predictions

HARD_SEEDS = [
    5405,  # masses start at rates whose exponential is beyond float64
    5212,  # fitted units decay to far below the error of an ordinary fit
    5392,  # piecewise linear units rest at the origin, where their kinks meet
    6442,  # a dead ReLU unit decays for ever, and would revive if a step changed its sign
]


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
