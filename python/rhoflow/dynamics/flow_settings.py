"""All that determines a flow, apart from its objective."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import _checks as check
from ..kernels.routes import FeatureRoute
from ..network import Network
from ..schedules import schedule_of
from .clock import Clock
from .flows.route import EVENTS, STEP_OVER, TIME_METHODS
from .motion import Motion

# By the bytes in a float.
_LEAST_TOL = {4: (1e-6, " in float32 (float64 allows less)"), 8: (1e-12, " in float64")}

FEATURES = FeatureRoute.NAME  # the closed form, for a network in which only a moves
METHODS = ("auto", *TIME_METHODS, EVENTS, STEP_OVER, FEATURES)


class FlowSettings(NamedTuple):
    net: Network
    t: float
    tol: float
    motion: Motion
    clock: Clock
    birth_death: float
    method: str

    @classmethod
    def of(cls, net: Network, options: Mapping[str, Any]) -> "FlowSettings":
        """From the arguments of `gradient_flow`, of which only t and tol must be there."""
        return cls(
            net,
            check.non_negative_or_infinite("t", options["t"]),
            check.tolerance(options["tol"], *_LEAST_TOL[net.dtype.itemsize]),
            Motion.of(net, options),
            Clock(schedule_of(options.get("schedule"))),
            check.non_negative("birth_death", options.get("birth_death", 0.0)),
            check.one_of("method", options.get("method", "auto"), METHODS),
        )
