"""`Route`, the interface of one way to integrate a flow, and the route of a `Field`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from ... import _core
from ..._base.arrays import rms
from ..._base.checks import Floats
from .field import Field

State = TypeVar("State")

# The integration methods, in the core's order, from the least stable to the most.
TIME_METHODS = ("explicit", "stabilised", "implicit")
# The two ways to treat an activation's kinks on a data set: locate each crossing, or step over it.
EVENTS, STEP_OVER = "events", "step_over"

# The explicit method's share of its interval of stability. It falls from level to level, so that
# two paths differ even where stability, and not accuracy, sets their steps.
_FIRST_STABILITY_SHARE, _STABILITY_FACTOR, _LEAST_STABILITY_SHARE = 1.0, 0.7, 0.3
# A part that shrinks has its error measured against its own size, until it has fallen by 3 +
# 2·level² decades, or by the most that is allowed.
_FIRST_DECADES, _DECADES_GROWTH, _MOST_DECADES = 3, 2, 120
# Later levels may take this many times the evaluations that the first may take.
_LATER_PATIENCE = 6.0
# The last level aims for an error of at least this multiple of the arithmetic's precision.
_FINEST_ACCURACY = 2.0
# `refinement` and `distance_per_error` for paths that step over jumps.
_REFINEMENT_OVER_JUMPS, _DISTANCE_PER_ERROR_OVER_JUMPS = 4.0, 0.5


class Unsuited(Exception):
    """Raised by a field that has met what its route is not made for. The next route takes over."""


class Route(ABC, Generic[State]):
    """One way to integrate a flow, as a ladder of ever more accurate paths.

    The path of level 0 aims for the error `tol`, and each later level for `refinement` times less.
    A subclass sets `scale` and `predictions_grow`, and gives `new_path`, `state` and
    `can_be_implicit`. Paths run in the time of the flow without a schedule, which is called a
    reading of its `Clock`.

    Args:
        tol: The error allowed in the predictions, relative to their scale.
        method: One of `TIME_METHODS` forces that method. Any other name leaves the choice to the
            core.

    Attributes:
        forced: The method that was forced, or None.
        methods: For each of `TIME_METHODS`, whether the paths may use it.
        refinement: The factor by which each level is more accurate than the one before.
        distance_per_error: A level's error is estimated as its distance from the level before,
            divided by this. With 2, that is a bound if the error of the level before is at least
            three times as large.
        events_share: The share of a level's accuracy by which an event may be off.
        jumps: Whether the steps go over jumps in the velocity without locating them.
        steps_side_by_side: Whether two paths can step at once, on different threads. That needs a
            field that never calls Python.
        first_patience: The evaluations after which level 0 is given up, and the route with it.
        precision: The relative rounding error of the route's arithmetic.
        scale, predictions_grow: As for a `Field`.
    """

    refinement = 16.0
    distance_per_error = 2.0
    events_share = 0.0
    jumps = False
    steps_side_by_side = False
    first_patience = math.inf
    precision = float(np.finfo(float).eps)
    scale: float
    predictions_grow: bool

    def __init__(self, tol: float, method: str) -> None:
        self.tol, self.forced = tol, method if method in TIME_METHODS else None
        self.methods = [self.forced in (None, name) for name in TIME_METHODS]

    def step_over_jumps(self) -> None:
        """Make this a route whose steps go over jumps in the velocity.

        Over a jump no method is better than first order, so the cheapest stable one is used. The
        cost then goes as 1/accuracy, so the levels lie closer together. Their errors fall
        erratically, as units end up on one side of a kink or the other, so a distance between
        levels is taken to mean a larger error.
        """
        self.jumps, self.methods = True, [name == "stabilised" for name in TIME_METHODS]
        self.refinement = _REFINEMENT_OVER_JUMPS
        self.distance_per_error = _DISTANCE_PER_ERROR_OVER_JUMPS

    @abstractmethod
    def new_path(self, level: int) -> _core.Path:
        """A new path at time 0, which aims for `accuracy(level)`."""

    @abstractmethod
    def state(self, y: Floats, reading: float) -> State:
        """The state that the user sees, such as a network.

        Args:
            y: A path's flat state.
            reading: The reading of the flow's clock at which the path has that state.
        """

    @property
    @abstractmethod
    def can_be_implicit(self) -> bool:
        """Whether the linear systems of implicit steps can be solved, and fit in memory."""

    def advance(
        self, paths: list[_core.Path], reading: float, seconds: float, patience: float
    ) -> None:
        """Step these paths of the route toward a reading.

        Args:
            paths: One path, or two if `steps_side_by_side`.
            reading: The reading to reach.
            seconds: Return after about this long, even if the reading is not reached.
            patience: The count of its evaluations at which a path stops.
        """
        _core.advance_paths(paths, reading, seconds, patience)

    def predictions(self, path: _core.Path, reading: float) -> Floats:
        """The numbers whose error the tolerance bounds, at a reading that the path has reached."""
        return path.predictions_at(reading)

    def refusal(self) -> Exception | None:
        """The error to raise if the paths broke down where the field has no formula."""
        return None

    def rounding_error(self, path: _core.Path, reading: float) -> float:
        """The error, in the units of tol, that `state` adds by rounding to the user's dtype."""
        return 0.0

    def name(self, path: _core.Path) -> str:
        """The name for `stats["route"]`: the `method` that would force what this path did.

        If the path used several methods, that is the most stable of them.
        """
        if self.forced is not None:
            return self.forced
        if self.jumps:
            return STEP_OVER
        used = [name for name, steps in zip(TIME_METHODS, path.steps, strict=True) if steps > 0]
        return used[-1] if used else TIME_METHODS[0]

    @property
    def levels(self) -> int:
        """The number of levels, which the arithmetic's precision limits."""
        headroom = self.tol / (_FINEST_ACCURACY * self.precision)
        return 1 + math.floor(math.log(headroom, self.refinement))

    def patience(self, level: int) -> float:
        """The number of evaluations after which the path of this level is given up."""
        return self.first_patience * (1 if level == 0 else _LATER_PATIENCE)

    def accuracy(self, level: int) -> float:
        """The error that the path of this level aims for."""
        return self.tol / self.refinement**level

    def distance(self, predictions: Floats, others: Floats) -> float:
        """The root mean square difference of two paths' predictions, divided by their scale.

        This is the unit in which `tol` and all errors are given.
        """
        scale = max(self.scale, rms(predictions)) if self.predictions_grow else self.scale
        return rms(np.subtract(predictions, others, dtype=float)) / scale

    def _path_settings(self, level: int) -> _core.PathSettings:
        """The core's settings for the path of this level."""
        depth = 10.0 ** -min(_FIRST_DECADES + _DECADES_GROWTH * level**2, _MOST_DECADES)
        share = max(_FIRST_STABILITY_SHARE * _STABILITY_FACTOR**level, _LEAST_STABILITY_SHARE)
        return _core.PathSettings(
            self.accuracy(level), self.events_share, depth, share, self.methods, self.jumps
        )


class FieldRoute(Route[State]):
    """The route that integrates a `Field`.

    Args:
        field_for: Gives the field for a path that aims for a given accuracy. A field whose formulas
            are exact can ignore that argument.
        view: Turns a flat state and its reading into the state that the user sees.
        tol: As for a `Route`.
        method: As for a `Route`.
    """

    def __init__(
        self,
        field_for: Callable[[float], Field],
        view: Callable[[Floats, float], State],
        tol: float,
        method: str = "auto",
    ) -> None:
        super().__init__(tol, method)
        self.field_for, self.field, self.view = field_for, field_for(tol), view
        self.scale, self.predictions_grow = self.field.scale, self.field.predictions_grow
        self.precision, self.last_field = self.field.precision, self.field

    def new_path(self, level: int) -> _core.Path:
        self.last_field = self.field_for(self.accuracy(level))
        return _core.array_path(self.last_field, self._path_settings(level))

    def refusal(self) -> Exception | None:
        return self.last_field.refusal

    def state(self, y: Floats, reading: float) -> State:
        return self.view(y, reading)

    @property
    def can_be_implicit(self) -> bool:
        return math.isfinite(self.field.factor_work)
