"""The gradient flow: SGD's limit as the step goes to zero."""

from collections.abc import Callable
from typing import Any, TypedDict

from numpy.typing import ArrayLike

from .. import _checks as check
from ..dataset import Dataset
from ..network import Network
from ..objectives import Data, Objective, objective_of
from ..parts import PerPart
from ..ranks.share import spread
from ..run import Run
from ..saving.archive import PathLike
from ..schedules import OfTime, TimeFunction
from .call import Call
from .clock import Clock
from .driver import drive
from .flow_stepper import FlowStepper
from .networks import Motion, measurements
from .records import DEFAULT_RECORDS, Observers
from .rounding import check_resolution
from .span import in_span, span_pays

# By the bytes in a float.
_LEAST_TOL = {4: (1e-6, " in float32 (float64 allows less)"), 8: (1e-12, " in float64")}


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
        call, objective = (
            Call("gradient_flow", given, ranks=ranks),
            objective_of(net, data, shared=True),
        )
        measure = measurements(net, data, test)
        motion = Motion.of(net, rates, weight_decay, sphere=sphere)
        follows_samples = motion.rates[1] and not (motion.weight_decay[1] or sphere)
        if follows_samples and comm is None and isinstance(data, Dataset) and span_pays(net, data):
            small, rows, lifted = in_span(net, data)
            return flow_of("gradient flow", call, small, objective_of(small, rows), measure, lifted)
        return flow_of("gradient flow", call, net, objective, measure)


def flow_of(
    method: str,
    call: Call,
    net: Network,
    objective: Objective,
    measure: Callable[[Network], dict[str, float]] | None = None,
    view: Callable[[Network], Network] = lambda state: state,
) -> Run[Network]:
    """The flow of any objective, with the call's options.

    `view` turns a state into what the user sees of it.
    """
    options = call.arguments
    t = check.non_negative("t", options["t"])
    tol = check.tolerance(options["tol"], *_LEAST_TOL[net.dtype.itemsize])
    check_resolution(net, objective, tol)
    motion = Motion.of(
        net,
        options.get("rates", 1.0),
        options.get("weight_decay", 0.0),
        sphere=options.get("sphere", False),
    )
    schedule = options.get("schedule")
    clock = Clock(TimeFunction("schedule", 1.0 if schedule is None else schedule))
    birth_death = check.non_negative("birth_death", options.get("birth_death", 0.0))
    stepper = FlowStepper(
        method, net, objective, t, tol, motion, birth_death, clock, lambda state, _: view(state)
    )
    return drive(call, stepper, measure or objective.score, view(net), t)
