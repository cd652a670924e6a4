"""A fixed sample of `make accuracy`: every run is within its tolerance at every record."""

import pytest
from accuracy import report
from accuracy.cache import Cache
from accuracy.sweep import sweep

OVERFLOWING_MASSES = 5405  # they start at rates whose exponential is beyond float64


@pytest.mark.parametrize("seed", [*range(60), OVERFLOWING_MASSES])
def test_a_drawn_flow_is_within_tol(seed, tmp_path):
    (row,) = sweep([seed], Cache(tmp_path))
    assert row.outcome.error <= 1, report.line(row)
