"""The stepper of a flow, which keeps a tolerance by comparing paths of different accuracy.

The state at a time comes from the first level whose predictions there agree with those of the level
before it; `ladders.py` finds that level. The choice depends on the time alone, so records and the
end time never change it.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from ... import _core
from ..stepper import BlowUp, OutOfTolerance, Stepper
from .clock import Clock
from .ladders import BrokeDown, Endless, Estimate, Ladders, TurnOver
from .route import TIME_METHODS, Route

State = TypeVar("State")


class FlowStepper(Stepper[State]):
    """Follows a flow by the first of its routes that can keep their tolerance.

    Args:
        method: The dynamic's name.
        routes: The ways to integrate the flow, in the order in which they are tried.
        clock: Turns the user's time into the time of the flow without a schedule, in which the
            paths run. That time is called a reading.
        t: The end time, which may be inf for the flow's point of rest.
        why_endless: Given a state, returns the reason why the flow from there has no point of rest,
            or None if it cannot tell. It is asked only if t is inf.
    """

    def __init__(
        self,
        method: str,
        routes: Sequence[Route[State]],
        clock: Clock,
        t: float,
        why_endless: Callable[[State], str | None] | None = None,
    ) -> None:
        self.method, self.routes, self.clock = method, routes, clock
        self.ladders = Ladders(routes, why_endless)
        # Each turn asks for the same reading, and integrating a schedule for it is slow.
        self.reading = clock if clock.schedule.function is None else lru_cache(maxsize=1)(clock)
        self.end, self.tol = self.reading(t), routes[0].tol
        self.answer: Estimate | None = None  # the path that `advance` last found within tol
        self.error = 0.0  # of the state that was last given
        self._check_implicit_steps()

    def advance(self, t: float, seconds: float) -> bool:
        try:
            estimate = self.ladders.search(self.reading(t), seconds)
        except TurnOver:
            return False
        except Endless as reason:
            advice = "Give weight_decay, or a finite t."
            message = f"{self.method} has no point of rest: {reason}. {advice}"
            raise BlowUp(0.0, None, message=message) from None
        except BrokeDown as failure:
            path = failure.path
        else:
            if estimate and estimate.error <= self.tol:
                self.answer = estimate
                return True
            raise OutOfTolerance(self._why_out_of_reach(t, estimate))
        raise self._breakdown_error(path, t)

    def at(self, t: float) -> State:
        assert self.answer is not None
        self.error = self.answer.error
        return self.ladders.state(self.answer.route, self.answer.level)

    def coarser(self) -> State | None:
        """The state of the level before the one that gave the last state, or None at the start."""
        if self.answer is None:
            return None
        return self.ladders.state(self.answer.route, self.answer.level - 1)

    def errors(self) -> dict[str, float]:
        return {"prediction_error": self.error}

    def state(self) -> dict[str, Any]:
        paths = self.ladders.paths.items()
        return {"paths": [{"route": r, "level": k} | path.state() for (r, k), path in paths]}

    def restore(self, state: dict[str, Any]) -> None:
        """Restore the saved paths.

        A state without "paths" has no estimate of its error, so the paths then start again from 0.
        """
        for saved in state.get("paths", []):
            number, level = saved["route"], saved["level"]
            if not (0 <= number < len(self.routes) and 0 <= level < self.routes[number].levels):
                raise ValueError("the saved state does not fit this run")
            self.ladders.path(number, level).restore(saved)

    def progress(self) -> float:
        path = self.ladders.paths.get(self.ladders.last_stepped)
        if self.end == 0 or path is None:
            return 1.0
        return min(path.time / self.end, 1.0)

    def stats(self) -> dict[str, Any]:
        """The evaluations of all paths, and the other counts of the path of the last state."""
        number, level = self.answer[:2] if self.answer else (0, 0)
        path = self.ladders.path(number, level)
        return {
            "steps": sum(path.steps),
            "evaluations": sum(each.evaluations for each in self.ladders.paths.values()),
            "rejections": path.rejections,
            "route": self.routes[number].name(path),
            "refinements": max(level - 1, 0),
            **{f"{name}_steps": n for name, n in zip(TIME_METHODS, path.steps, strict=True)},
        }

    def advice(self) -> str:
        return "The flow itself grows without bound; weight_decay or sphere=True may hold it."

    def _check_implicit_steps(self) -> None:
        """Refuse a call that needs implicit steps, if the last route cannot take them."""
        route = self.routes[-1]
        if math.isinf(self.end) and route.forced not in (None, "implicit"):
            raise ValueError(f"t=inf needs implicit steps, not method={route.forced!r}")
        if (math.isinf(self.end) or route.forced == "implicit") and not route.can_be_implicit:
            raise ValueError(
                "t=inf and method='implicit' need implicit steps, which this flow cannot take: it "
                "is too large, lies across ranks, steps over kinks or has nothing that moves. "
                "Give a finite t, and method='auto'"
            )

    def _breakdown_error(self, path: _core.Path, t: float) -> Exception:
        """The error for a path of the last route that broke down before time t."""
        route = self.routes[-1]
        if refusal := route.refusal():
            return refusal
        self.error = math.inf
        with np.errstate(all="ignore"):
            state = route.state(path.at(path.time), path.time)
        return BlowUp(self.clock.time_of(path.time, t), state)

    def _why_out_of_reach(self, t: float, best: Estimate | None) -> str:
        """The message for a time at which no path is within tol."""
        path_end = self.ladders.paths[best.route, best.level].time if best else math.inf
        if path_end < self.reading(t):
            end_time = self.clock.time_of(path_end, t)
            return (
                f"the {self.method} cannot be followed to t = {t:.6g} within tol={self.tol:g}. "
                f"Rounding hides its velocity from t = {end_time:.3g} on, where its "
                "predictions still drift. Lower t, or give weight_decay"
            )
        reached = f"to {best.error:.1e}" if best else "to nothing"
        return (
            f"at t = {t:.6g} the predictions of the {self.method} are good {reached}, not to "
            f"tol={self.tol:g}, even at the finest steps. Rounding sets that limit, in the weights "
            "or through an instability of the flow. Raise tol, or record at other times"
        )
