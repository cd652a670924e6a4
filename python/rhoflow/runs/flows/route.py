"""A route: one way to integrate a flow, as a ladder of ever more accurate paths."""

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
# The two ways to treat kinks on a data set.
EVENTS, STEP_OVER = "events", "step_over"

# The explicit method's share of its interval of stability. It falls from level to level, so that
# two paths differ even where stability, and not accuracy, sets their steps.
_FIRST_STABILITY_SHARE, _STABILITY_FACTOR, _LEAST_STABILITY_SHARE = 1.0, 0.7, 0.3
# A part that shrinks is followed on its own scale through 3 + 2·level² decades, up to this many.
_MOST_DECADES = 120
# Later levels may take this many times the evaluations of the first.
_LATER_PATIENCE = 6.0
# The last level aims for this multiple of the arithmetic's precision, or more.
_FINEST_ACCURACY = 2.0


class Unsuited(Exception):
    """Raised by a field that has met what its route is not made for. The next route takes over."""


class Route(ABC, Generic[State]):
    """Level 0 aims for the error `tol`, and each later level for `refinement` times less.

    Attributes:
        distance_per_error: A level's error is taken for its distance from the level before, over
            this. With 2, that is a bound if the level before is at least three times as far off.
        events_share: The share of a level's accuracy by which an event may be off.
        methods: Which of `TIME_METHODS` its paths may use.
        jumps: Whether their steps go over jumps in the velocity.
        steps_side_by_side: Whether two paths can step at once, which needs the core alone.
        first_patience: The evaluations after which level 0 is given up, and the route with it.
        precision: The relative rounding error of its arithmetic.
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
        """Over jumps no method is better than the first order, so the cheapest stable one serves.

        The cost then goes as 1/accuracy, so the levels lie closer. Their errors fall erratically,
        as units end up on one side of a kink or the other, so a distance counts for more.
        """
        self.jumps, self.methods = True, [name == "stabilised" for name in TIME_METHODS]
        self.refinement, self.distance_per_error = 4.0, 0.5

    @abstractmethod
    def new_path(self, level: int) -> _core.Path:
        """The path of this level, at time 0."""

    @abstractmethod
    def state(self, y: Floats, reading: float) -> State:
        """What the user sees of a path's flat state, at this reading of the flow's clock."""

    @property
    @abstractmethod
    def can_be_implicit(self) -> bool:
        """Whether the linear systems of implicit steps can be solved, and fit in memory."""

    def advance(
        self, paths: list[_core.Path], reading: float, seconds: float, patience: float
    ) -> None:
        """Step toward the reading, for about this long, and up to this many evaluations."""
        _core.advance_paths(paths, reading, seconds, patience)

    def predictions(self, path: _core.Path, reading: float) -> Floats:
        """The numbers whose error the tolerance bounds, as a flat array."""
        return path.predictions_at(reading)

    def refusal(self) -> Exception | None:
        """The error to raise if the paths broke down where the field has no formula."""
        return None

    def rounding_error(self, path: _core.Path, reading: float) -> float:
        """What `state` adds to the error, in the units of tol, by rounding."""
        return 0.0

    def name(self, path: _core.Path) -> str:
        """The `method` that would force what this path did: the most stable one that it used."""
        if self.jumps:
            return self.forced or STEP_OVER
        used = [name for name, steps in zip(TIME_METHODS, path.steps, strict=True) if steps > 0]
        return self.forced or (used or TIME_METHODS[:1])[-1]

    @property
    def levels(self) -> int:
        headroom = self.tol / (_FINEST_ACCURACY * self.precision)
        return 1 + math.floor(math.log(headroom, self.refinement))

    def patience(self, level: int) -> float:
        return self.first_patience * (1 if level == 0 else _LATER_PATIENCE)

    def accuracy(self, level: int) -> float:
        return self.tol / self.refinement**level

    def distance(self, predictions: Floats, others: Floats) -> float:
        """In the units of tol."""
        scale = max(self.scale, rms(predictions)) if self.predictions_grow else self.scale
        return rms(np.subtract(predictions, others, dtype=float)) / scale

    def _path_settings(self, level: int) -> _core.PathSettings:
        depth = 10.0 ** -min(3 + 2 * level**2, _MOST_DECADES)
        share = max(_FIRST_STABILITY_SHARE * _STABILITY_FACTOR**level, _LEAST_STABILITY_SHARE)
        return _core.PathSettings(
            self.accuracy(level), self.events_share, depth, share, self.methods, self.jumps
        )


class FieldRoute(Route[State]):
    """Integrates a `Field`, which `field_for` gives for each accuracy that is aimed for."""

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
