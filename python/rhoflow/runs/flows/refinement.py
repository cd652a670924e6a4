"""Keeps a flow within its tolerance, by comparing paths of different accuracy.

The state at a time comes from the first level whose predictions there agree with those of the level
before it. That depends on the time alone, so records and the end time never change it. A level is
integrated only as far as some record has needed it.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ... import _core
from ..._base.checks import Floats
from ..stepper import BlowUp, OutOfTolerance, Stepper
from .clock import Clock
from .route import TIME_METHODS, Route, Unsuited

State = TypeVar("State")

# Two levels can agree by chance. So a level's error is also taken to be no less than the error of
# the level before, over this many times the refinement.
_MOST_LUCK = 2.0
# Refining does not reduce rounding or drift, so it is not tried once they are this many times tol.
_HOPELESS = 10.0

_LAST_READING = 1e305  # a flow that still moves by then is taken never to rest
# A velocity within rounding may still hide a drift that goes as log t. The drift over the last step
# is taken to go on for this many e-folds of time, at most.
_MOST_DRIFT_FOLDS = 40.0
_LEAST_GROWTH = 1e-3  # of the weights in an e-fold, for them to count as growing for ever


class _OutOfTime(Exception):
    """The turn is over. The search begins again at the next call, from the paths as they are."""


class _Estimate(NamedTuple):
    """A path, and its error in the units of tol at the reading that is wanted."""

    route: int
    level: int
    error: float


class FlowStepper(Stepper[State]):
    """Follows a flow on the user's clock, by the first of these routes that can keep `tol`.

    Args:
        why_endless: Says of a state why the flow from there has no point of rest, if it can tell.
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
        self.why_endless = why_endless
        self.reading = clock if clock.schedule.function is None else lru_cache(maxsize=1)(clock)
        self.end, self.tol = self.reading(t), routes[0].tol
        self.paths: dict[tuple[int, int], _core.Path] = {}  # by route and level
        self.unsuited: set[tuple[int, int]] = set()  # the paths that can go no further
        self.working = (0, 0)  # the path that stepped last
        self.answer: _Estimate | None = None
        self.error = 0.0  # of the state that was last given
        # The reading that is wanted, and what `_look` has found there.
        self.seen: tuple[float, dict[tuple[int, int], tuple[Floats, float]]] = (0.0, {})
        self._check_implicit_steps()

    def advance(self, t: float, seconds: float) -> bool:
        reading = self.reading(t)
        if self.seen[0] != reading:
            self.seen = reading, {}
        best: _Estimate | None = None
        for number in range(len(self.routes)):
            try:
                estimate = self._refine(number, t, seconds)
            except _OutOfTime:
                return False
            if estimate and estimate.error <= self.tol:
                self.answer = estimate
                return True
            if estimate and (best is None or estimate.error < best.error):
                best = estimate
        raise OutOfTolerance(self._why_out_of_reach(t, best))

    def at(self, t: float) -> State:
        assert self.answer is not None
        self.error = self.answer.error
        return self._state(self.answer.route, self.answer.level)

    def coarser(self) -> State | None:
        """The state that confirmed the last one, from the level before it."""
        if self.answer is None:
            return None
        return self._state(self.answer.route, self.answer.level - 1)

    def errors(self) -> dict[str, float]:
        return {"prediction_error": self.error}

    def state(self) -> dict[str, Any]:
        paths = self.paths.items()
        return {"paths": [{"route": r, "level": k} | path.state() for (r, k), path in paths]}

    def restore(self, state: dict[str, Any]) -> None:
        """A state without "paths" has no estimate of its error, so the paths start afresh."""
        for saved in state.get("paths", []):
            number, level = saved["route"], saved["level"]
            if not (0 <= number < len(self.routes) and 0 <= level < self.routes[number].levels):
                raise ValueError("the saved state does not fit this run")
            self._path(number, level).restore(saved)

    def progress(self) -> float:
        if self.end == 0 or self.working not in self.paths:
            return 1.0
        return min(self.paths[self.working].time / self.end, 1.0)

    def stats(self) -> dict[str, Any]:
        """Evaluations are of all paths. The rest is of the path that gave the last state."""
        number, level = self.answer[:2] if self.answer else (0, 0)
        path = self._path(number, level)
        return {
            "steps": sum(path.steps),
            "evaluations": sum(each.evaluations for each in self.paths.values()),
            "rejections": path.rejections,
            "route": self.routes[number].name(path),
            "refinements": max(level - 1, 0),
            **{f"{name}_steps": n for name, n in zip(TIME_METHODS, path.steps, strict=True)},
        }

    def advice(self) -> str:
        return "The flow itself grows without bound; weight_decay or sphere=True may hold it."

    def _check_implicit_steps(self) -> None:
        route = self.routes[-1]
        if math.isinf(self.end) and route.forced not in (None, "implicit"):
            raise ValueError(f"t=inf needs implicit steps, not method={route.forced!r}")
        if (math.isinf(self.end) or route.forced == "implicit") and not route.can_be_implicit:
            raise ValueError(
                "t=inf and method='implicit' need implicit steps, which this flow cannot take: it "
                "is too large, lies across ranks, steps over kinks or has nothing that moves. "
                "Give a finite t, and method='auto'"
            )

    def _path(self, number: int, level: int) -> _core.Path:
        if (number, level) not in self.paths:
            self.paths[number, level] = self.routes[number].new_path(level)
        return self.paths[number, level]

    def _state(self, number: int, level: int) -> State:
        reading = self.seen[0]
        return self.routes[number].state(self.paths[number, level].at(reading), reading)

    def _refine(self, number: int, t: float, seconds: float) -> _Estimate | None:
        """The first estimate of a route that is within tol, or else its last, if it has any."""
        route, estimate = self.routes[number], None
        coarser, disagreement, broke_down = None, 0.0, False
        for level in range(route.levels):
            if not self._reach(number, level, seconds):
                path = self.paths[number, level]
                if not path.broke_down:
                    break
                if broke_down and route is self.routes[-1]:  # so it is not the fault of one path
                    raise route.refusal() or self._blow_up(route, path, t)
                if broke_down:
                    break
                coarser, broke_down = None, True
                continue
            predictions, own_error = self._look(number, level)
            if coarser is not None:
                distance = route.distance(predictions, coarser) / route.distance_per_error
                disagreement = max(distance, disagreement / (_MOST_LUCK * route.refinement))
                estimate = _Estimate(number, level, disagreement + own_error)
                is_hopeless = own_error > self.tol + min(disagreement, _HOPELESS * self.tol)
                if estimate.error <= self.tol or is_hopeless:
                    break
            coarser, broke_down = predictions, False
        return estimate

    def _reach(self, number: int, level: int, seconds: float) -> bool:
        """Step a path to the reading that is wanted. Returns whether it has a state for that."""
        route, path = self.routes[number], self._path(number, level)
        reading, patience = min(self.seen[0], _LAST_READING), route.patience(level)

        def has_state() -> bool:
            return path.at_rest or (path.covers(reading) and not path.broke_down)

        def can_step() -> bool:
            return not (has_state() or path.broke_down or path.evaluations >= patience)

        if can_step() and (number, level) not in self.unsuited:
            self.working = number, level
            # The first two levels are always both needed, and can step side by side.
            together = level == 0 and route.steps_side_by_side
            try:
                route.advance(
                    [path, self._path(number, 1)] if together else [path],
                    reading,
                    seconds,
                    patience,
                )
            except Unsuited:
                self.unsuited.add((number, level))
                return False
            self._check_for_rest(route, path)
            if can_step():
                raise _OutOfTime
        return has_state()

    def _look(self, number: int, level: int) -> tuple[Floats, float]:
        """A path's predictions, and the error that comparing paths cannot show."""
        reading, found = self.seen
        if (number, level) not in found:
            route, path = self.routes[number], self.paths[number, level]
            error = route.rounding_error(path, reading) if level > 0 else 0.0
            if reading > path.time:
                error += self._drift(path, reading)
            found[number, level] = route.predictions(path, reading), error
        return found[number, level]

    def _drift(self, path: _core.Path, reading: float) -> float:
        """How far the predictions may still move after the path's end."""
        if math.isinf(reading) and (path.growth > _LEAST_GROWTH or not path.at_rest):
            raise self._endless(
                f"at t = {path.time:.3g} its weights still grow by {path.growth:.1%} in each "
                "e-fold of time"
            )
        return path.drift * min(math.log(reading / path.time), _MOST_DRIFT_FOLDS)

    def _check_for_rest(self, route: Route[State], path: _core.Path) -> None:
        if self.why_endless and math.isinf(self.seen[0]) and not path.broke_down:
            reason = self.why_endless(route.state(path.at(path.time), path.time))
            if reason:
                raise self._endless(reason)

    def _endless(self, reason: str) -> BlowUp:
        message = f"{self.method} has no point of rest: {reason}. Give weight_decay, or a finite t."
        return BlowUp(0.0, None, message=message)

    def _blow_up(self, route: Route[State], path: _core.Path, t: float) -> BlowUp:
        self.error = math.inf
        with np.errstate(all="ignore"):
            state = route.state(path.at(path.time), path.time)
        return BlowUp(self.clock.time_of(path.time, t), state)

    def _end_time(self, estimate: _Estimate, t: float) -> float:
        return self.clock.time_of(self.paths[estimate.route, estimate.level].time, t)

    def _why_out_of_reach(self, t: float, best: _Estimate | None) -> str:
        if best and self.paths[best.route, best.level].time < self.reading(t):
            return (
                f"the {self.method} cannot be followed to t = {t:.6g} within tol={self.tol:g}. "
                f"Rounding hides its velocity from t = {self._end_time(best, t):.3g} on, where its "
                "predictions still drift. Lower t, or give weight_decay"
            )
        reached = f"to {best.error:.1e}" if best else "to nothing"
        return (
            f"at t = {t:.6g} the predictions of the {self.method} are good {reached}, not to "
            f"tol={self.tol:g}, even at the finest steps. Rounding sets that limit, in the weights "
            "or through an instability of the flow. Raise tol, or record at other times"
        )
