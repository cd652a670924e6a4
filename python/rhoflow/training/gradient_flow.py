"""The gradient flow: SGD's limit as the step goes to zero."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from .._base.schedules import OfTime
from ..data.dataset import Dataset
from ..models.layout import PerPart
from ..models.network import Network
from ..models.particles import ParticlesT
from ..objectives import Data, Forces, Objective, objective_of
from ..runs.call import Call
from ..runs.driver import drive
from ..runs.dynamic import dynamic
from ..runs.flows.refinement import FlowStepper
from ..runs.options import DEFAULT_RECORDS, Observers, RunOptions
from ..runs.ranks.share import joined_across_ranks
from ..runs.records import Row
from ..runs.run import Run
from ..runs.saving.archive import PathLike
from ..runs.scores import Tests, measurements, timeless
from .feature_flow import FeatureStepper, features_apply, features_pay
from .flow_settings import FEATURES, FlowSettings
from .motion import Motion
from .rounding import check_resolution
from .route_choice import formula_routes, network_routes
from .sample_span import in_span, span_pays

State = TypeVar("State")

_NAME = "gradient flow"


@dynamic("gradient_flow")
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
    test: Tests | None = None,
    keep: bool = False,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    comm: Any = None,
) -> Run[Network]:
    """Follow the gradient flow dθ/dt = ξ(t)(v − λθ) up to time t, within `tol` at every record.

    `run["prediction_error"]` estimates the true error at each record, and `run.stats["route"]`
    names the method that was chosen. With kinks on a data set, the flow is the limit of gradient
    descent as its step goes to zero, in which a unit may slide along a kink.

    Args:
        net: The network to start from. It is not changed.
        data: A data set, or a population that has exact formulas.
        t: The end time. With inf, the run ends at the point where the flow comes to rest.
        tol: The root mean square error allowed in the predictions on the data. It is relative to
            the targets' root mean square, or to 1 for logits. Under the correlation loss it is
            relative to the predictions' own size, if that is larger.
        method: "auto" chooses one. "explicit", "stabilised" or "implicit" forces that kind of step.
            With kinks on a data set, "events" locates each crossing of a kink, and "step_over" lets
            steps pass over them. "features" is the closed form for the square loss when only a
            moves.
        birth_death: The rate γ at which masses change too, by dm/dt = −γξ (Ψ − ∫Ψ dρ) m.
        schedule: The factor ξ, a function of t.
        weight_decay: λ, a number or one for each part, such as {"w": 0.1}.
        rates: A factor on ξ, a number or one for each part, such as {"a": 10.0}.
        sphere: Whether to keep each w at the length with which it began.
        record: The number of records, both ends included, or their times. With t = inf, a number
            gives just the two ends.
        observe: {name: function of the network}, each giving a number or an array at each record.
        until: A function of the network. The run ends at the first record where it is true.
        test: Data on which to record "test_loss" as well; or {name: data}, for name + "_loss".
        keep: Whether to store the network at each record, in `run.states`.
        progress: Whether to show a bar. By default long work shows one in a terminal or a notebook.
        checkpoint: A file to save to as the run goes. Repeating the call resumes from that file.
        comm: An mpi4py communicator. `net` is then this rank's particles of one network.

    Returns:
        The run, with its records and the trained network `run.final`.

    Raises:
        DivergenceError: The flow itself blows up, or with t = inf has no point of rest.
        ToleranceError: No refinement keeps `tol` at some record, because of rounding or because
            the flow is unstable. Its `.run` holds the records before that one.
    """
    options = RunOptions(record, observe, until, keep, progress, checkpoint)
    with joined_across_ranks(net, comm) as (net, ranks):
        call = Call(options, ranks=ranks)
        objective = objective_of(net, data, shared=True)
        measure = measurements(net, data, test)
        motion = Motion.of(net, rates, weight_decay, sphere=sphere)
        settings = FlowSettings.of(net, t, tol, method, motion, schedule, birth_death)
        return drive(call, flow_stepper(settings, data, objective), measure, net, settings.t)


def flow_stepper(
    settings: FlowSettings[Network], data: Data, objective: Objective
) -> FlowStepper[Network] | FeatureStepper:
    """The stepper that follows a network's gradient flow on the data, whose objective is given."""
    net, motion = settings.net, settings.motion
    view: Callable[[Network], Network] = _itself
    if isinstance(data, Dataset):
        if _uses_closed_form(data, settings):
            return FeatureStepper(_NAME, net, data, motion, settings.clock, settings.tol)
        if not net.is_share and span_pays(net, data, motion):
            small, samples, view = in_span(net, data)
            settings, objective = settings._replace(net=small), objective_of(small, samples)
    _check_integrable(settings, objective)
    routes = network_routes(objective, settings, view)
    why_endless = partial(_why_endless, data=data, motion=motion)
    return FlowStepper(_NAME, routes, settings.clock, settings.t, why_endless)


def particle_flow(
    name: str,
    call: Call[State],
    settings: FlowSettings[ParticlesT],
    forces: Forces[ParticlesT],
    view: Callable[[ParticlesT], State],
    score: Callable[[State], Row],
) -> Run[State]:
    """Run the flow of particles under any forces, as the reduced equations do.

    Args:
        name: The dynamic's name.
        call: The dynamic's call.
        settings: The flow's settings, which hold the particles to start from.
        forces: What gives the particles' velocity.
        view: Turns particles into the state that the user sees.
        score: Gives the measurements of such a state, for a record.
    """
    _check_integrable(settings, forces)
    stepper = FlowStepper(name, formula_routes(forces, settings, view), settings.clock, settings.t)
    return drive(call, stepper, timeless(score), view(settings.net), settings.t)


def _check_integrable(settings: FlowSettings[ParticlesT], forces: Forces[ParticlesT]) -> None:
    """Refuse settings under which time steps cannot follow the flow."""
    if settings.method == FEATURES:
        raise ValueError(
            f"method={FEATURES!r} needs a data set with the square loss and no weights, a network "
            "in which only a moves, and neither birth_death nor comm"
        )
    check_resolution(settings.net, forces, settings.tol)


def _itself(net: Network) -> Network:
    return net


def _uses_closed_form(data: Dataset, settings: FlowSettings[Network]) -> bool:
    if not features_apply(settings.net, data, settings.motion, settings.birth_death):
        return False
    if settings.method == "auto":
        # Implicit steps square the matrix of features, and so lose its weakest modes to rounding.
        # Only t = inf reaches those modes, so it always takes the closed form.
        return features_pay(settings.net, data) or math.isinf(settings.t)
    return settings.method == FEATURES


def _why_endless(net: Network, data: Data, motion: Motion) -> str | None:
    """The reason why the flow from `net` never comes to rest, or None if none is known.

    Below a classification loss of log(2)/n, times the least relative weight, every sample is
    classified correctly, and stays so. A larger a then always lowers the loss.
    """
    if not (isinstance(data, Dataset) and data.loss.has_exponential_tail):
        return None
    if motion.rates[0] == 0 or motion.weight_decay[0] > 0:
        return None
    least_weight = data.weight_factors[data.weight_factors > 0].min()
    if objective_of(net, data).score(net)["loss"] * len(data) >= least_weight * math.log(2):
        return None
    return "the network separates the data, so the loss falls for ever as the weights grow"
