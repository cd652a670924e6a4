"""The gradient flow: SGD's limit as the step goes to zero."""

from collections.abc import Callable
from typing import Any, TypedDict

from numpy.typing import ArrayLike

from ..dataset import Dataset
from ..network import Network
from ..objectives import Data, Objective, objective_of
from ..parts import PerPart
from ..ranks.share import spread
from ..run import Run
from ..saving.archive import PathLike
from ..schedules import OfTime
from .call import Call
from .driver import drive
from .flow_settings import FlowSettings
from .flow_stepper import FlowStepper
from .records import DEFAULT_RECORDS, Observers
from .rounding import check_resolution
from .scores import measurements
from .span import in_span, span_pays


class RecordOptions(TypedDict, total=False):
    record: int | ArrayLike
    observe: Observers[Network] | None
    until: Callable[[Network], Any] | None
    keep: bool
    progress: bool | None
    checkpoint: PathLike | None


class FlowOptions(RecordOptions, total=False):
    """The options of `gradient_flow`, for the dynamics that are built on it."""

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
    """Follow dθ/dt = ξ(t)(v − λθ) up to time t, with steps that adapt to the error.

    Args:
        net: The start.
        data: A data set, or a population that has exact formulas.
        t: The end time.
        tol: The error aimed for in the predictions: its root mean square, relative to the targets'
            (to 1 for logits). A flow that amplifies small differences amplifies this too. Cost
            grows as tol^(−1/4), but as 1/tol for an activation with kinks on a data set.
        birth_death: γ. Masses then change too, by dm/dt = −γξ (Ψ − ∫Ψ dρ) m.
        schedule: ξ, a function of t.
        weight_decay: λ, a number or one for each part, such as {"w": 0.1}.
        rates: A factor on ξ, a number or one for each part, such as {"a": 10.0}.
        sphere: Keep each w on the sphere where it began.
        record: A count of records, both ends included, or their times.
        observe: {name: function of the network}, each giving a number or an array at each record.
        until: A function of the network. The run ends at the first record where it is true.
        test: Data on which to record "test_loss" as well.
        keep: Store the network at each record, in `run.states`.
        progress: Show a bar. By default, on long work in a terminal or a notebook.
        checkpoint: A file to save to as the run goes. The same call again goes on from it.
        comm: An mpi4py communicator. `net` is then this rank's particles of one network.

    Raises:
        DivergenceError: The flow itself blows up.
    """
    given = dict(locals())
    with spread(net, comm) as (net, ranks):
        call = Call("gradient_flow", given, ranks=ranks)
        objective, measure = objective_of(net, data, shared=True), measurements(net, data, test)
        settings = FlowSettings.of(net, given)
        if comm is None and isinstance(data, Dataset) and span_pays(net, data, settings.motion):
            small, rows, lifted = in_span(net, data)
            settings, objective = settings._replace(net=small), objective_of(small, rows)
            return flow_of("gradient flow", call, settings, objective, measure, lifted)
        return flow_of("gradient flow", call, settings, objective, measure)


def flow_of(
    method: str,
    call: Call,
    settings: FlowSettings,
    objective: Objective,
    measure: Callable[[Network], dict[str, float]] | None = None,
    view: Callable[[Network], Network] = lambda state: state,
) -> Run[Network]:
    """The flow of any objective. `view` turns a state into what the user sees of it."""
    check_resolution(settings.net, objective, settings.tol)
    stepper = FlowStepper(method, settings, objective, lambda state, _: view(state))
    return drive(call, stepper, measure or objective.score, view(settings.net), settings.t)
