"""A fixed sample of `make accuracy`: every run is within its tolerance at every record."""

import numpy as np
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
    167,  # large mish units move in fits and starts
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


@pytest.mark.parametrize("tol", [1e-4, 3e-4, 6e-4, 2e-3])
def test_a_large_unit_leaves_its_activations_bend_on_time(tol):
    """At t = 3.5e8 a unit of length 200 slips out of mish's dip, which is about 1 wide."""
    drawn, times = problem(167), np.r_[0, np.linspace(3.4e8, 3.7e8, 31)]
    found, exact = (flow(drawn, times, tol=each).states for each in (tol, 1e-8))
    for state, truth in zip(found, exact, strict=True):
        assert drawn.error(predictions(drawn, state), predictions(drawn, truth)) <= tol + 1e-8
