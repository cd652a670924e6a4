"""A fixed sample of `make accuracy`: every run is within its tolerance at every record."""

import pytest
from accuracy import report
from accuracy.cache import Cache
from accuracy.sweep import sweep

OVERFLOWING_MASSES = 5405  # they start at rates whose exponential is beyond float64
DECAYING_FITTED_UNITS = 5212  # they end far below the error of an ordinary fit
UNITS_AT_A_VERTEX = 5392  # of a piecewise linear activation with a knot at 0
HARD_SEEDS = [OVERFLOWING_MASSES, DECAYING_FITTED_UNITS, UNITS_AT_A_VERTEX]


@pytest.mark.parametrize("seed", [*range(60), *HARD_SEEDS])
def test_a_drawn_flow_is_within_tol(seed, tmp_path):
    (row,) = sweep([seed], Cache(tmp_path))
    assert row.outcome.error <= 1, report.line(row)
