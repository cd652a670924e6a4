"""The settings that determine a flow, apart from its objective."""

from typing import Generic, NamedTuple

from .._base import checks as check
from .._base.schedules import OfTime, schedule_of
from ..kernels.routes import FeatureRoute
from ..models.particles import ParticlesT
from ..runs.flows.clock import Clock
from ..runs.flows.route import EVENTS, STEP_OVER, TIME_METHODS
from .motion import Motion

# For each size of float, in bytes: the least `tol`, and the end of the message that refuses less.
_LEAST_TOL = {4: (1e-6, " in float32 (float64 allows less)"), 8: (1e-12, " in float64")}

FEATURES = FeatureRoute.NAME  # the closed form, for a network in which only a moves
METHODS = ("auto", *TIME_METHODS, EVENTS, STEP_OVER, FEATURES)


class FlowSettings(NamedTuple, Generic[ParticlesT]):
    """The checked arguments of `gradient_flow`. `net` is the start; `clock` holds the schedule."""

    net: ParticlesT
    t: float
    tol: float
    method: str
    motion: Motion
    clock: Clock
    birth_death: float

    @classmethod
    def of(
        cls,
        net: ParticlesT,
        t: float,
        tol: float,
        method: str,
        motion: Motion,
        schedule: OfTime | None = None,
        birth_death: float = 0.0,
    ) -> "FlowSettings[ParticlesT]":
        """Check a dynamic's arguments of these names."""
        return cls(
            net,
            check.non_negative_or_infinite("t", t),
            check.tolerance(tol, *_LEAST_TOL[net.dtype.itemsize]),
            check.one_of("method", method, METHODS),
            motion,
            Clock(schedule_of(schedule)),
            check.non_negative("birth_death", birth_death),
        )
