"""The routes that integrate a flow of particles. `route_choice` chooses among them."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from .. import _core
from .._base.arrays import rms, thinned
from .._base.checks import Floats
from .._base.native import NativeActivation, sized
from ..data.dataset import Dataset
from ..models.activations import FitError
from ..models.activations.fitted import Fitted
from ..models.network import Network
from ..models.particles import ParticlesT
from ..objectives import Forces
from ..objectives.on_dataset import NativeObjective
from ..runs.flows.route import EVENTS, TIME_METHODS, FieldRoute, Route
from .flow_settings import FlowSettings
from .particle_field import ParticleField, network_at, parts_share_a_scale

T = TypeVar("T")
State = TypeVar("State")
View: TypeAlias = Callable[[Network], Network]

IMPLICIT_BYTES = 2.0**30  # for the matrices of one path's implicit steps

# An event that is found late can leave a unit on the wrong side of a kink for good. So events may
# use only a small share of the accuracy. One kink moves the predictions by about `_ONE_KINK`/(N n).
# Once that is within tol, the share grows as the square of tol·N·n, up to the last factor here.
_EVENTS_SHARE, _ONE_KINK, _MOST_LOOSENING = 0.05, 0.4, 300.0

# A unit with large weights can rest with one sample in its activation's bend, and then leave
# abruptly. When it leaves depends on that sample's pre-activation z. So an error in z is judged
# against a scale of at most this, however large the weights are.
_LARGEST_Z_SCALE = 10.0

_BLUR_SHARE = 1.0  # the blur of `Forces.flow_velocity`, as a share of the accuracy


class DatasetRoute(Route[Network]):
    """Integrates a network's flow on a data set, wholly in the core.

    Args:
        net: The start, in the precision in which to integrate.
        objective: The loss on the data set.
        settings: The flow's settings. Their `net` is the start in the user's own precision.
        view: Turns a state into the one that the user sees.
    """

    steps_side_by_side = True
    # If a fitted activation has refused to widen, these are the error that it gave and its widest
    # fit, which serves from then on.
    fit_refusal: FitError | None = None
    widest: NativeActivation | None = None

    def __init__(
        self, net: Network, objective: NativeObjective, settings: FlowSettings[Network], view: View
    ) -> None:
        super().__init__(settings.tol, settings.method)
        self.net, self.objective, self.view, self.given_net = net, objective, view, settings.net
        self.scale, self.predictions_grow = objective.scale, objective.predictions_grow
        self.precision = float(np.finfo(net.dtype).eps)
        self.implicit_bytes = 0.0 if why_no_implicit_steps(objective.data) else IMPLICIT_BYTES
        if objective.data.loss.kinked and self.forced is None:
            # A rounded kink turns stiff at once, and the explicit method is slow to give way.
            self.methods = [name == "stabilised" for name in TIME_METHODS]
        self.network_settings = _core.NetworkSettings(
            settings.motion.native(),
            settings.birth_death,
            objective.scale,
            parts_share_a_scale(net, settings.motion),
            *_largest_inner_scales(net, objective.data.X),
        )

    def new_path(self, level: int) -> _core.Path:
        settings, data = self._path_settings(level), self._data_for(level)
        make_path: Callable[..., _core.Path] = sized("network_path", self.net.dtype.itemsize)
        return make_path(
            self.net.native, data, self.network_settings, settings, self.implicit_bytes
        )

    def _data_for(self, level: int) -> _core.Data:
        return self.objective.data.for_flow(self.accuracy(level)).native_for(self.net)

    def advance(
        self, paths: list[_core.Path], reading: float, seconds: float, patience: float
    ) -> None:
        self._with_activation(paths, lambda: _core.advance_paths(paths, reading, seconds, patience))

    def predictions(self, path: _core.Path, reading: float) -> Floats:
        return self._with_activation([path], lambda: path.predictions_at(reading))

    def _with_activation(self, paths: list[_core.Path], work: Callable[[], T]) -> T:
        """Do the work on these paths. If a fitted activation has to be widened, it is repeated.

        A trial step can land where no fit is possible. The widest fit gives NaN there, which makes
        the path take a shorter step.
        """

        def attempt(activation: NativeActivation) -> T:
            for path in paths:
                path.set_activation(activation)
            return work()

        if self.widest is None:
            try:
                return self.net.with_native_activation(attempt)
            except FitError as refusal:
                assert isinstance(self.net.activation, Fitted)
                widest = self.net.activation.widest_native(self.net.dtype)
                self.fit_refusal, self.widest = refusal, widest
        return attempt(self.widest)

    def refusal(self) -> Exception | None:
        return self.fit_refusal

    def state(self, y: Floats, reading: float) -> Network:
        return self.view(network_at(self.given_net, y))

    def rounding_error(self, path: _core.Path, reading: float) -> float:
        if self.net.dtype == self.given_net.dtype:
            return 0.0
        return _rounding_error(
            self,
            network_at(self.net, path.at(reading)),
            lambda net: net.predict_unchecked(self.objective.data.X),
        )

    @cached_property
    def implicit_cost(self) -> float:
        """The cost of an implicit step, in evaluations of the velocity; inf if there are none."""
        if self.net.native_ranks() is not None:
            return math.inf
        cloud = self.net.in_float64().native
        return _core.implicit_cost(
            cloud, self.objective.native, self.network_settings, self.implicit_bytes
        )

    @property
    def can_be_implicit(self) -> bool:
        return math.isfinite(self.implicit_cost) and not self.jumps


class EventsRoute(DatasetRoute):
    """Integrates piecewise linear units on a data set, and locates each crossing of a kink."""

    def __init__(
        self, net: Network, objective: NativeObjective, settings: FlowSettings[Network], view: View
    ) -> None:
        super().__init__(net, objective, settings, view)
        kinks_within_tol = settings.tol * net.width * objective.samples / _ONE_KINK
        self.events_share = _EVENTS_SHARE * min(max(kinks_within_tol**2, 1.0), _MOST_LOOSENING)

    def new_path(self, level: int) -> _core.Path:
        hinges = self.net.activation.hinges()
        assert hinges is not None
        settings, data = self._path_settings(level), self._data_for(level)
        return _core.kinked_path(
            self.net.native, data, self.network_settings, settings, self.implicit_bytes, *hinges
        )

    def name(self, path: _core.Path) -> str:
        return self.forced or EVENTS


class FormulaRoute(FieldRoute[State], Generic[ParticlesT, State]):
    """Integrates a flow under forces that Python works out.

    `net`, `settings` and `view` are as for `DatasetRoute`. With `avoids_tips`, the route gives up
    when a particle comes near to w = 0.
    """

    def __init__(
        self,
        net: ParticlesT,
        forces: Forces[ParticlesT],
        settings: FlowSettings[ParticlesT],
        view: Callable[[ParticlesT], State],
        *,
        avoids_tips: bool = False,
    ) -> None:
        # The blur is a distance in w. It must be small beside w itself, and beside the change in w
        # that would move the predictions by their own scale.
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
        self.net, self.given_net, self.probe_predictions = (
            net,
            settings.net,
            forces.probe_predictions,
        )

    def rounding_error(self, path: _core.Path, reading: float) -> float:
        if self.net.dtype == self.given_net.dtype:
            return 0.0
        return _rounding_error(self, network_at(self.net, path.at(reading)), self.probe_predictions)


def why_no_implicit_steps(data: Dataset) -> str | None:
    """What in the loss rules out the core's implicit steps, or None.

    They divide by the root of each sample's curvature, wherever it has a residual.
    """
    if not (data.loss.curves_everywhere or data.loss.is_linear):
        return f"the curvature of the {data.loss} loss may vanish"
    if data.weights is not None and not data.weights.all():
        return "some weights are zero"
    return None


def _largest_inner_scales(net: Network, X: Floats) -> tuple[float, float]:
    """The sizes of w and of b that give a pre-activation of `_LARGEST_Z_SCALE`."""
    if not net.activation.has_bend:
        return math.inf, math.inf
    input_size = rms(thinned(X, 64).astype(float)) * math.sqrt(net.dim)
    return _LARGEST_Z_SCALE / input_size if input_size > 0 else math.inf, _LARGEST_Z_SCALE


def _rounding_error(
    route: Route[State], state: ParticlesT, predict: Callable[[ParticlesT], Floats]
) -> float:
    """The error that rounding a state to float32 causes in its predictions."""
    with np.errstate(all="ignore"):
        rounded = state.moved_to(state.theta.astype(np.float32).astype(float))
        return route.distance(predict(state), predict(rounded))
