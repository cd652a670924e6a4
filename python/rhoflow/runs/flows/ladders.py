"""The paths of a flow's routes, and the search among them for one that is accurate enough.

A route is a ladder of paths, each more accurate than the level before. The error of a level is
estimated from the distance between its predictions and those of the level before. A level is
integrated only as far as some record has needed it.
"""

import math
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from ... import _core
from ..._base.checks import Floats
from .route import Route, Unsuited

State = TypeVar("State")
_Place: TypeAlias = tuple[int, int]  # the number of a path's route, and its level

# Two levels can agree by accident. So a level's error is taken to be at least that of the level
# before, divided by the route's refinement and by this factor.
_MOST_LUCK = 2.0
# Finer steps do not reduce rounding or drift. So the search ends once those exceed tol by more than
# the disagreement between levels, or by this many times tol.
_HOPELESS = 10.0

_LAST_READING = 1e305  # a flow that still moves by then is taken never to rest
# A velocity within rounding of 0 may still hide a drift that goes as log t. The drift over the last
# step is taken to go on for at most this many e-folds (factors of e) of time.
_MOST_DRIFT_FOLDS = 40.0
_LEAST_GROWTH = 1e-3  # weights that grow by this share in an e-fold count as growing for ever


class TurnOver(Exception):
    """The turn's seconds are spent. The next call searches again, from the paths as they are."""


class Endless(Exception):
    """The flow was asked for its point of rest, and has none. The text says how that is known."""


class BrokeDown(Exception):
    """Two levels in a row of the last route broke down, so the fault is not that of one path."""

    def __init__(self, path: _core.Path) -> None:
        self.path = path


class Estimate(NamedTuple):
    """A path, by its route's number and its level, with its error in the units of tol."""

    route: int
    level: int
    error: float


class Ladders(Generic[State]):
    """Holds the paths of all routes, and steps them to one reading of the flow's clock at a time.

    Args:
        routes: The routes, in the order in which they are tried.
        why_endless: As for `FlowStepper`.

    Attributes:
        paths: Those that have been begun, by the number of their route and their level.
        last_stepped: The key in `paths` of the path that stepped last.
        reading: The reading at which the paths are being compared.
    """

    def __init__(
        self, routes: Sequence[Route[State]], why_endless: Callable[[State], str | None] | None
    ) -> None:
        self.routes, self._why_endless, self._tol = routes, why_endless, routes[0].tol
        self.paths: dict[_Place, _core.Path] = {}
        self.last_stepped: _Place = (0, 0)
        self.reading = 0.0
        self._unsuited: set[_Place] = set()  # the paths that raised `Unsuited`
        self._measured: dict[_Place, tuple[Floats, float]] = {}  # by `_measure`, at the reading

    def path(self, number: int, level: int) -> _core.Path:
        """The path of this route and level, which is begun if it is new."""
        if (number, level) not in self.paths:
            self.paths[number, level] = self.routes[number].new_path(level)
        return self.paths[number, level]

    def state(self, number: int, level: int) -> State:
        """The state that this path gives at the reading."""
        return self.routes[number].state(self.paths[number, level].at(self.reading), self.reading)

    def search(self, reading: float, seconds: float) -> Estimate | None:
        """Find the first path that is within tol at this reading, stepping for about `seconds`.

        Returns:
            That path's estimate. If there is no such path, the best of the routes' last estimates,
            or None if no route had two paths to compare.

        Raises:
            TurnOver: The paths need more time.
            Endless: The reading is infinite, and the flow never rests.
            BrokeDown: The flow cannot be followed to the reading.
        """
        if reading != self.reading:
            self.reading, self._measured = reading, {}
        best: Estimate | None = None
        for number in range(len(self.routes)):
            estimate = self._climb(number, seconds)
            if estimate and estimate.error <= self._tol:
                return estimate
            if estimate and (best is None or estimate.error < best.error):
                best = estimate
        return best

    def _climb(self, number: int, seconds: float) -> Estimate | None:
        """The first estimate of one route that is within tol, or else its last, if it has any."""
        route, tol, estimate = self.routes[number], self._tol, None
        coarser, disagreement, coarser_broke_down = None, 0.0, False
        for level in range(route.levels):
            if not self._reach(number, level, seconds):
                path = self.paths[number, level]
                if not path.broke_down:  # it is unsuited, or has run out of patience
                    break
                if coarser_broke_down and route is self.routes[-1]:
                    raise BrokeDown(path)
                if coarser_broke_down:
                    break
                coarser, coarser_broke_down = None, True
                continue
            predictions, own_error = self._measure(number, level)
            if coarser is not None:
                distance = route.distance(predictions, coarser) / route.distance_per_error
                disagreement = max(distance, disagreement / (_MOST_LUCK * route.refinement))
                estimate = Estimate(number, level, disagreement + own_error)
                is_hopeless = own_error > tol + min(disagreement, _HOPELESS * tol)
                if estimate.error <= tol or is_hopeless:
                    break
            coarser, coarser_broke_down = predictions, False
        return estimate

    def _reach(self, number: int, level: int, seconds: float) -> bool:
        """Step a path to the reading, and return whether it has a state there."""
        route, path = self.routes[number], self.path(number, level)
        reading, patience = min(self.reading, _LAST_READING), route.patience(level)

        def has_state() -> bool:
            return path.at_rest or (path.covers(reading) and not path.broke_down)

        def can_step() -> bool:
            return not (has_state() or path.broke_down or path.evaluations >= patience)

        if can_step() and (number, level) not in self._unsuited:
            self.last_stepped = number, level
            # The first two levels are always both needed, and can step side by side.
            together = level == 0 and route.steps_side_by_side
            try:
                paths = [path, self.path(number, 1)] if together else [path]
                route.advance(paths, reading, seconds, patience)
            except Unsuited:
                self._unsuited.add((number, level))
                return False
            self._check_can_rest(route, path)
            if can_step():
                raise TurnOver
        return has_state()

    def _measure(self, number: int, level: int) -> tuple[Floats, float]:
        """A path's predictions at the reading, and its error from rounding and from drift.

        Paths share those two errors, so comparing them cannot show either.
        """
        if (number, level) not in self._measured:
            route, path = self.routes[number], self.paths[number, level]
            error = route.rounding_error(path, self.reading) if level > 0 else 0.0
            if self.reading > path.time:
                error += self._drift(path)
            self._measured[number, level] = route.predictions(path, self.reading), error
        return self._measured[number, level]

    def _drift(self, path: _core.Path) -> float:
        """How far the predictions may still move between the path's end and the reading."""
        if math.isinf(self.reading) and (path.growth > _LEAST_GROWTH or not path.at_rest):
            raise Endless(
                f"at t = {path.time:.3g} its weights still grow by {path.growth:.1%} in each "
                "e-fold of time"
            )
        return path.drift * min(math.log(self.reading / path.time), _MOST_DRIFT_FOLDS)

    def _check_can_rest(self, route: Route[State], path: _core.Path) -> None:
        """In a flow to t = inf, raise as soon as the path's state shows that it will never rest."""
        if self._why_endless and math.isinf(self.reading) and not path.broke_down:
            reason = self._why_endless(route.state(path.at(path.time), path.time))
            if reason:
                raise Endless(reason)
