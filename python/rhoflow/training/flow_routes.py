"""The routes for a network's flow, in the order in which they are tried."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from .. import _core
from .._base.arrays import rms, thinned
from .._base.checks import Floats
from .._base.native import NativeActivation, sized
from ..models.activations import FitError
from ..models.activations.fitted import Fitted
from ..models.network import Network
from ..models.particles import ParticlesT
from ..objectives import Forces
from ..objectives.on_dataset import NativeObjective
from ..runs.flows.route import EVENTS, STEP_OVER, FieldRoute, Route
from .flow_settings import FlowSettings
from .particle_field import ParticleField, moves_as_a_whole, network_at

T = TypeVar("T")
State = TypeVar("State")
View: TypeAlias = Callable[[Network], Network]

IMPLICIT_BYTES = 2.0**30  # for the matrices of one path's implicit steps
MOST_KINKS = 2**28  # over all particles; a saved run holds a byte for each

# A float32 network is integrated in float32 if it has this many pairs of a particle and a sample
# (or, on a population, of two particles). Below that, float64 costs no more.
_PAIRS_FOR_FLOAT32 = 2**15
# It goes over to float64, which has implicit steps, after the work of this many of them.
_IMPLICIT_STEPS_OF_PATIENCE = 200

# One kink moves the predictions by about 1/(N n) of their size. Stepping over kinks is tried first
# where `tol` is this many times that, and the pairs are enough for events to cost more.
_KINKS_WITHIN_TOL, _PAIRS_FOR_STEPPING_OVER = 10.0, 2**15
# Following the events costs less once the coarsest path over them takes this many evaluations.
_STEPPING_OVER_PATIENCE = 1000.0

# A late event can leave a unit on the wrong side of a kink for good. So events get a small share of
# the accuracy, which grows as the square of tol·N·n once a single kink is within tol.
_EVENTS_SHARE, _ONE_KINK, _MOST_LOOSENING = 0.05, 0.4, 300.0

# A unit with large weights can rest with one row in its activation's bend, and leave it abruptly.
# When it does depends on that row's z, so an error in z counts against no more than this.
_LARGEST_Z_SCALE = 10.0

_LEAST_TOL_OVER_TIPS = 1e-5
_BLUR_SHARE = 1.0  # of the accuracy; see `Forces.flow_velocity`


class _DataRoute(Route[Network]):
    """On a data set, in the core. `net` is the start in the precision of the work."""

    steps_side_by_side = True
    # Once a fitted activation has refused to widen: why, and the fit that serves from then on.
    fit_refusal: FitError | None = None
    widest: NativeActivation | None = None

    def __init__(
        self, net: Network, objective: NativeObjective, settings: FlowSettings[Network], view: View
    ) -> None:
        super().__init__(settings.tol, settings.method)
        self.net, self.objective, self.view, self.given = net, objective, view, settings.net
        self.scale, self.predictions_grow = objective.scale, objective.predictions_grow
        self.precision = float(np.finfo(net.dtype).eps)
        self.network = _core.NetworkSettings(
            settings.motion.native(),
            settings.birth_death,
            objective.scale,
            moves_as_a_whole(net, settings.motion),
            *_largest_inner_scales(net, objective.data.X),
        )

    def new_path(self, level: int) -> _core.Path:
        settings, data = self._path_settings(level), self.objective.native
        begin: Callable[..., _core.Path] = sized("network_path", self.net.dtype.itemsize)
        return begin(self.net.native, data, self.network, settings, IMPLICIT_BYTES)

    def advance(
        self, paths: list[_core.Path], reading: float, seconds: float, patience: float
    ) -> None:
        self._with_activation(paths, lambda: _core.advance_paths(paths, reading, seconds, patience))

    def predictions(self, path: _core.Path, reading: float) -> Floats:
        return self._with_activation([path], lambda: path.predictions_at(reading))

    def _with_activation(self, paths: list[_core.Path], work: Callable[[], T]) -> T:
        """A fitted activation may have to be widened, after which the work is tried again.

        A trial step can land where there is no fit to be had. NaNs then make that step shorter.
        """

        def attempt(activation: NativeActivation) -> T:
            for path in paths:
                path.use(activation)
            return work()

        if self.widest is None:
            try:
                return self.net.with_native_activation(attempt)
            except FitError as refusal:
                assert isinstance(self.net.activation, Fitted)
                self.fit_refusal, self.widest = (
                    refusal,
                    self.net.activation.widest_native(self.net.dtype),
                )
        return attempt(self.widest)

    def refusal(self) -> Exception | None:
        return self.fit_refusal

    def state(self, y: Floats, reading: float) -> Network:
        return self.view(network_at(self.given, y))

    def rounding_error(self, path: _core.Path, reading: float) -> float:
        if self.net.dtype == self.given.dtype:
            return 0.0
        return _rounding_error(
            self,
            network_at(self.net, path.at(reading)),
            lambda net: net.predict_unchecked(self.objective.data.X),
        )

    @cached_property
    def implicit_cost(self) -> float:
        """Of one step, in evaluations of the velocity; inf if there are no implicit steps."""
        if self.net.native_ranks() is not None:
            return math.inf
        cloud = self.net.in_float64().native
        return _core.implicit_cost(cloud, self.objective.native, self.network, IMPLICIT_BYTES)

    @property
    def can_be_implicit(self) -> bool:
        return math.isfinite(self.implicit_cost) and not self.jumps


class _EventsRoute(_DataRoute):
    def __init__(
        self, net: Network, objective: NativeObjective, settings: FlowSettings[Network], view: View
    ) -> None:
        super().__init__(net, objective, settings, view)
        kinks_within_tol = settings.tol * net.width * objective.samples / _ONE_KINK
        self.events_share = _EVENTS_SHARE * min(max(kinks_within_tol**2, 1.0), _MOST_LOOSENING)

    def new_path(self, level: int) -> _core.Path:
        hinges = self.net.activation.hinges()
        assert hinges is not None
        settings, data = self._path_settings(level), self.objective.native
        return _core.kinked_path(
            self.net.native, data, self.network, settings, IMPLICIT_BYTES, *hinges
        )

    def name(self, path: _core.Path) -> str:
        return self.forced or EVENTS


class _FormulaRoute(FieldRoute[State], Generic[ParticlesT, State]):
    """Under forces that Python works out. `net` is the start in the precision of the work."""

    def __init__(
        self,
        net: ParticlesT,
        forces: Forces[ParticlesT],
        settings: FlowSettings[ParticlesT],
        view: Callable[[ParticlesT], State],
        *,
        avoids_tips: bool = False,
    ) -> None:
        # The blur is a length in w: small beside w, and beside what would move the predictions.
        gain = net.alpha * float(np.abs(net.a).max()) / forces.scale
        length = min(float(np.abs(net.w).max()), 1 / max(gain, 1.0))
        has_tip = net.activation.kinked and settings.motion.moves_inner_layer

        def field_for(accuracy: float) -> ParticleField[ParticlesT]:
            blur = _BLUR_SHARE * accuracy * length if has_tip else 0.0
            return ParticleField(
                net, forces, settings.motion, settings.birth_death, blur, avoids_tips=avoids_tips
            )

        def state(y: Floats, reading: float) -> State:
            return view(network_at(settings.net, y))

        super().__init__(field_for, state, settings.tol, settings.method)
        self.net, self.given, self.probe_predictions = net, settings.net, forces.probe_predictions

    def rounding_error(self, path: _core.Path, reading: float) -> float:
        if self.net.dtype == self.given.dtype:
            return 0.0
        return _rounding_error(self, network_at(self.net, path.at(reading)), self.probe_predictions)


def _largest_inner_scales(net: Network, X: Floats) -> tuple[float, float]:
    """The w and the b that give a pre-activation of `_LARGEST_Z_SCALE`."""
    if not net.activation.has_bend:
        return math.inf, math.inf
    input_size = rms(thinned(X, 64).astype(float)) * math.sqrt(net.dim)
    return _LARGEST_Z_SCALE / input_size if input_size > 0 else math.inf, _LARGEST_Z_SCALE


def _rounding_error(
    route: Route[State], state: ParticlesT, predict: Callable[[ParticlesT], Floats]
) -> float:
    """What it does to the predictions to round a state to float32."""
    with np.errstate(all="ignore"):
        rounded = state.moved_to(state.theta.astype(np.float32).astype(float))
        return route.distance(predict(state), predict(rounded))


def network_routes(
    forces: Forces[Network], settings: FlowSettings[Network], view: View
) -> list[Route[Network]]:
    """Each route is given up for the next when it runs out of patience or of levels."""
    net, method = settings.net, settings.method
    if not isinstance(forces, NativeObjective):
        return formula_routes(forces, settings, view)

    pairs = net.total_width * forces.samples
    if not (net.activation.kinked and settings.motion.moves_inner_layer):
        _refuse_kink_methods(method, "this flow crosses no kinks")
        routes = [_DataRoute(each, forces, settings, view) for each in _precisions(settings, pairs)]
        for route in routes[:-1]:
            route.first_patience = _IMPLICIT_STEPS_OF_PATIENCE * routes[-1].implicit_cost
        return list(routes)

    obstacle = _why_no_events(net, pairs)
    if obstacle and method in (EVENTS, "explicit", "implicit"):
        raise ValueError(f"method={method!r} must follow the kinks, but {obstacle}")
    stepping_over = [
        _DataRoute(each, forces, settings, view) for each in _precisions(settings, pairs)
    ]
    for route in stepping_over:
        route.step_over_jumps()
    if obstacle or method == STEP_OVER:
        return list(stepping_over)
    events = _EventsRoute(net.in_float64(), forces, settings, view)
    if method != "auto" or pairs < max(_PAIRS_FOR_STEPPING_OVER, _KINKS_WITHIN_TOL / settings.tol):
        return [events]
    stepping_over[0].first_patience = _STEPPING_OVER_PATIENCE
    return [stepping_over[0], events]


def formula_routes(
    forces: Forces[ParticlesT],
    settings: FlowSettings[ParticlesT],
    view: Callable[[ParticlesT], State],
) -> list[Route[State]]:
    """A kink leaves the velocity on a population smooth, but for a jump at w = 0.

    Few flows get there. For those that do, a loose tol is cheapest to keep by stepping over it.
    """
    _refuse_kink_methods(settings.method, "this flow is under formulas")
    starts = _precisions(settings, settings.net.width**2)
    routes: list[Route[State]] = [_FormulaRoute(net, forces, settings, view) for net in starts]
    has_tip = moves_as_a_whole(settings.net, settings.motion)
    if not has_tip or settings.method != "auto" or settings.tol < _LEAST_TOL_OVER_TIPS:
        return routes
    until_a_tip = _FormulaRoute(starts[0], forces, settings, view, avoids_tips=True)
    over_tips = _FormulaRoute(starts[0], forces, settings, view)
    over_tips.step_over_jumps()
    over_tips.first_patience = _STEPPING_OVER_PATIENCE
    return [until_a_tip, over_tips, routes[-1]]


def _precisions(settings: FlowSettings[ParticlesT], pairs: int) -> list[ParticlesT]:
    """The start, in each precision that is worth trying."""
    net = settings.net
    if net.dtype == np.float32 and pairs >= _PAIRS_FOR_FLOAT32 and settings.method != "implicit":
        return [net, net.in_float64()]
    return [net.in_float64()]


def _why_no_events(net: Network, pairs: int) -> str | None:
    hinges = net.activation.hinges()
    if hinges is None:
        return "only those of relu, leaky_relu and a PiecewiseLinear are known"
    if net.native_ranks() is not None:
        return "that is not done across ranks"
    if pairs * len(hinges[2]) > MOST_KINKS:
        return f"there are {pairs * len(hinges[2]):,}, and at most {MOST_KINKS:,} can be followed"
    return None


def _refuse_kink_methods(method: str, reason: str) -> None:
    if method in (EVENTS, STEP_OVER):
        raise ValueError(f"method={method!r} is for kinks on a data set, and {reason}")
