"""Euler's method, which is rhoflow's own full-batch `sgd`, over a ladder of step counts."""

from collections.abc import Callable
from functools import partial

import numpy as np
import rhoflow as rf

from ..cases import Array, KinkedFlow
from ..ours import network_and_data

# Each count is √2 times the last, so Euler's method takes at most that much more than it needs.
_STEP_COUNTS = [round(2 ** (half / 2)) for half in range(6, 55)]


def variants(case: KinkedFlow, dtype: str) -> list[Callable[[], Array]]:
    net, data = network_and_data(case)
    descend = partial(rf.sgd, net, data, case.t, weight_decay=case.weight_decay)

    def run(steps: int) -> Array:
        try:
            return descend(step=case.t / steps, batch=None, record=2).predict(data.X)
        except rf.DivergenceError:
            return np.full(len(data), np.nan)

    return [partial(run, steps) for steps in _STEP_COUNTS]
