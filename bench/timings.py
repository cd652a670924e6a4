"""rhoflow's own timings, for pytest-benchmark to save and compare: `make timings`."""

from typing import Any

import pytest

from . import ours
from .cases import ODD_SHAPES, TARGETS, Case


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("case", TARGETS + ODD_SHAPES, ids=str)
def test_timing(benchmark: Any, case: Case, dtype: str) -> None:
    benchmark.extra_info["steps"] = case.steps
    benchmark.pedantic(ours.variants(case, dtype)[0], rounds=3, warmup_rounds=1)
