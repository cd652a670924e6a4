"""The limit N = ∞: the flow of a quadrature of the initial law, refined until it is accurate."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.schedules import OfTime
from ..models.infinite_network import InfiniteNetwork
from ..models.layout import PerPart
from ..models.network import Network
from ..objectives import Data, objective_of
from ..runs.call import Call
from ..runs.driver import drive
from ..runs.dynamic import dynamic
from ..runs.options import DEFAULT_RECORDS, Observers, RunOptions
from ..runs.records import record_times
from ..runs.run import Run, ToleranceError
from ..runs.saving.archive import PathLike
from ..runs.scores import Tests, measurements
from .flow_settings import FlowSettings
from .gradient_flow import flow_stepper
from .mean_field_stepper import MeanFieldStepper, NetworkFlow
from .motion import Motion

# The default `max_width`. The cost is linear in the width on a data set, and quadratic by formulas.
_WIDEST_ON_SAMPLES, _WIDEST_BY_FORMULAS = 2**20, 2**14


@dynamic("mean_field")
def mean_field(
    model: InfiniteNetwork,
    data: Data,
    t: float,
    *,
    tol: float = 1e-3,
    max_width: int | None = None,
    seed: int = 0,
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
) -> Run[Network]:
    """Follow the gradient flow of an infinitely wide network, within `tol` in the loss.

    This solves the distributional PDE from the model's law. It runs eight independent clouds of
    quasi-Monte Carlo particles, and doubles their width until the error is within `tol` at every
    record. The arguments from `method` on are those of `gradient_flow`.

    Args:
        model: The initial law of the particles.
        data: A data set, or a population that has exact formulas.
        t: The end time, which may be inf.
        tol: The absolute error allowed in the loss.
        max_width: The most particles in a cloud: by default 2²⁰ on a data set, 2¹⁴ on a population.
        seed: The seed that scrambles the quasi-Monte Carlo points.

    Returns:
        The run of the cloud whose loss is nearest to the mean of the eight. `run["loss_error"]` is
            the sum of its distance from that mean, the mean's 99% interval, the mean's bias, and
            the error from the time steps. `run.stats["width"]` is the width that was reached.

    Raises:
        ToleranceError: `max_width` particles are not enough. Its `.run` is the best one found.
    """
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint))
    template = check.instance("model", model, InfiniteNetwork).template
    objective, measure = objective_of(template, data), measurements(template, data, test)
    tol, t = check.positive("tol", tol), check.non_negative_or_infinite("t", t)
    if max_width is None:
        max_width = _WIDEST_ON_SAMPLES if objective.samples > 0 else _WIDEST_BY_FORMULAS
    motion = Motion.of(template, rates, weight_decay, sphere=sphere)

    def flow_from(start: Network, flow_tol: float) -> NetworkFlow:
        settings = FlowSettings.of(start, t, flow_tol, method, motion, schedule, birth_death)
        return flow_stepper(settings, data, objective)

    stepper = MeanFieldStepper(
        model,
        objective,
        flow_from,
        record_times(record, t),
        tol,
        check.integer("max_width", max_width, 16),
        call.settle_seed(seed),
    )
    run = drive(call, stepper, measure, model.quadrature(2, seed=0), t)
    if run["loss_error"].max() > tol:
        raise ToleranceError(
            f"with {run.stats['width']:,} particles the loss is good to "
            f"{run['loss_error'].max():.1e}, not to tol={tol:g}; raise tol or max_width, or see "
            "rf.reduced. The run is in this exception's .run",
            run,
        )
    return run
