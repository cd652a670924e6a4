"""The gradient flow: SGD's limit as the step goes to zero."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypedDict

from numpy.typing import ArrayLike

from ..dataset import Dataset
from ..network import Network
from ..objectives import Data, objective_of
from ..parts import PerPart
from ..ranks.share import spread
from ..run import Run
from ..saving.archive import PathLike
from ..schedules import OfTime
from .call import Call
from .driver import drive
from .feature_flow import FeatureStepper, features_apply, features_pay
from .flow_settings import FEATURES, FlowSettings
from .flows.network_routes import View, network_routes
from .flows.particle_field import Forces
from .flows.refinement import FlowStepper
from .motion import Motion
from .records import DEFAULT_RECORDS, Observers
from .rounding import check_resolution
from .scores import measurements
from .span import in_span, span_pays

_NAME = "gradient flow"
# How far the loss of the next coarser path lies above the recorded one. It is over its own error.
STEP_BIAS = "step_bias"


class RecordOptions(TypedDict, total=False):
    record: int | ArrayLike
    observe: Observers[Network] | None
    until: Callable[[Network], Any] | None
    keep: bool
    progress: bool | None
    checkpoint: PathLike | None


class FlowOptions(RecordOptions, total=False):
    """The options of `gradient_flow`, for the dynamics that are built on it."""

    method: str
    birth_death: float
    schedule: OfTime | None
    weight_decay: PerPart
    rates: PerPart
    sphere: bool


def gradient_flow(
    net: Network,
    data: Data,
    t: float,
    *,
    tol: float = 1e-4,
    method: str = "auto",
    birth_death: float = 0.0,
    schedule: OfTime | None = None,
    weight_decay: PerPart = 0.0,
    rates: PerPart = 1.0,
    sphere: bool = False,
    record: int | ArrayLike = DEFAULT_RECORDS,
    observe: Observers[Network] | None = None,
    until: Callable[[Network], Any] | None = None,
    test: Data | None = None,
    keep: bool = False,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    comm: Any = None,
) -> Run[Network]:
    """Follow dθ/dt = ξ(t)(v − λθ) up to time t, within `tol` at every record.

    `run["prediction_error"]` estimates the true error at each record, and `run.stats["route"]`
    names the method that was chosen. With kinks on a data set, the flow is the limit of gradient
    descent as its step goes to zero, in which a unit may slide along a kink.

    Args:
        net: The start.
        data: A data set, or a population that has exact formulas.
        t: The end time. With inf, the run ends at the point where the flow comes to rest.
        tol: The error allowed in the predictions on the data: its root mean square, relative to
            the targets', to 1 for logits, and under the correlation loss to their own if larger.
        method: "auto" chooses. "explicit", "stabilised" or "implicit" forces that kind of step.
            With kinks on a data set, "events" follows each and "step_over" does not. "features" is
            the closed form for the square loss when only a moves.
        birth_death: γ. Masses then change too, by dm/dt = −γξ (Ψ − ∫Ψ dρ) m.
        schedule: ξ, a function of t.
        weight_decay: λ, a number or one for each part, such as {"w": 0.1}.
        rates: A factor on ξ, a number or one for each part, such as {"a": 10.0}.
        sphere: Keep each w on the sphere where it began.
        record: A count of records, both ends included, or their times. With t = inf, a count gives
            just the two ends.
        observe: {name: function of the network}, each giving a number or an array at each record.
        until: A function of the network. The run ends at the first record where it is true.
        test: Data on which to record "test_loss" as well.
        keep: Store the network at each record, in `run.states`.
        progress: Show a bar. By default, on long work in a terminal or a notebook.
        checkpoint: A file to save to as the run goes. The same call again goes on from it.
        comm: An mpi4py communicator. `net` is then this rank's particles of one network.

    Raises:
        DivergenceError: The flow itself blows up, or with t = inf has no point of rest.
        ToleranceError: No refinement keeps `tol` at some record, because of rounding or because
            the flow is unstable. Its `.run` holds the records before that one.
    """
    return network_flow(dict(locals()))


def network_flow(given: dict[str, Any], *, with_step_bias: bool = False) -> Run[Network]:
    """`gradient_flow` from its arguments by name. It can also record the loss's `STEP_BIAS`."""
    data, comm = given["data"], given.get("comm")
    with spread(given["net"], comm) as (net, ranks):
        call = Call("gradient_flow", given, ranks=ranks)
        objective = objective_of(net, data, shared=True)
        measure = measurements(net, data, given.get("test"))
        settings = FlowSettings.of(net, given)
        why_endless = partial(_why_endless, data=data, motion=settings.motion)
        stepper: FeatureStepper | FlowStepper[Network]
        if isinstance(data, Dataset) and _has_closed_form(data, settings):
            stepper = FeatureStepper(
                _NAME, net, data, settings.motion, settings.clock, settings.tol
            )
        elif comm is None and isinstance(data, Dataset) and span_pays(net, data, settings.motion):
            small, rows, lifted = in_span(net, data)
            stepper = _stepper(
                _NAME, settings._replace(net=small), objective_of(small, rows), lifted, why_endless
            )
        else:
            stepper = _stepper(_NAME, settings, objective, why_endless=why_endless)

        def measure_with_bias(state: Network) -> dict[str, float]:
            row = measure(state)
            coarser = stepper.coarser() if isinstance(stepper, FlowStepper) else None
            bias = objective.score(coarser)["loss"] - row["loss"] if coarser else 0.0
            return row | {STEP_BIAS: bias}

        return drive(
            call, stepper, measure_with_bias if with_step_bias else measure, net, settings.t
        )


def flow_of(
    name: str,
    call: Call,
    settings: FlowSettings,
    forces: Forces,
    view: View,
    measure: Callable[[Network], dict[str, Any]] | None = None,
) -> Run[Network]:
    """The flow of particles under any forces. `view` turns a state into what the user sees."""
    stepper = _stepper(name, settings, forces, view)
    return drive(call, stepper, measure or forces.score, view(settings.net), settings.t)


def _stepper(
    name: str,
    settings: FlowSettings,
    forces: Forces,
    view: View = lambda state: state,
    why_endless: Callable[[Network], str | None] | None = None,
) -> FlowStepper[Network]:
    if settings.method == FEATURES:
        raise ValueError(
            f"method={FEATURES!r} needs a data set with the square loss, a network in which only a "
            "moves, and neither birth_death nor comm"
        )
    check_resolution(settings.net, forces, settings.tol)
    return FlowStepper(
        name, network_routes(forces, settings, view), settings.clock, settings.t, why_endless
    )


def _has_closed_form(data: Dataset, settings: FlowSettings) -> bool:
    if not features_apply(settings.net, data, settings.motion, settings.birth_death):
        return False
    if settings.method == "auto":
        # Implicit steps square the features, and so lose the modes that only t = inf reaches.
        return features_pay(settings.net, data) or math.isinf(settings.t)
    return settings.method == FEATURES


def _why_endless(net: Network, data: Data, motion: Motion) -> str | None:
    """Below a loss of log(2)/n every row is right for good, and a larger a always does better."""
    if not (isinstance(data, Dataset) and data.loss in ("logistic", "softmax")):
        return None
    if motion.rates[0] == 0 or motion.weight_decay[0] > 0:
        return None
    if objective_of(net, data).score(net)["loss"] * len(data) >= math.log(2):
        return None
    return "the network separates the data, so the loss falls for ever as the weights grow"
