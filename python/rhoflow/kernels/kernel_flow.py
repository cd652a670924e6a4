"""The kernel limit: the flow as α → ∞, where the tangent kernel stays as it began."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.schedules import OfTime, schedule_of
from ..data.dataset import Dataset
from ..models.infinite_network import Model
from ..models.layout import PerPart
from ..objectives import Data, dataset_for
from ..runs.call import Call
from ..runs.driver import drive
from ..runs.dynamic import dynamic
from ..runs.flows.clock import Clock
from ..runs.options import DEFAULT_RECORDS, Observers, RunOptions
from ..runs.records import record_times
from ..runs.run import Run, ToleranceError
from ..runs.saving.archive import PathLike
from ..runs.scores import Scorer, Tests, pieces_of, pooled, timeless, with_tests
from ..runs.stepper import Stepper
from . import equilibrium
from .features import feature_sums
from .infinite import InfiniteKernel
from .interface import Product
from .matrices import template_of
from .predictor import KernelPredictor
from .routes import FeatureRoute
from .steppers import SolvedStepper, integrating_stepper

_DECAY_TIMES = 40  # after this many times 1/ridge, exp(−ridge·t) is below rounding


@dynamic("kernel_flow")
def kernel_flow(
    model: Model,
    data: Dataset,
    t: float,
    *,
    ridge: float = 0.0,
    tol: float = 1e-6,
    rates: PerPart = 1.0,
    schedule: OfTime | None = None,
    record: int | ArrayLike = DEFAULT_RECORDS,
    observe: Observers[KernelPredictor] | None = None,
    until: Callable[[KernelPredictor], Any] | None = None,
    test: Tests | None = None,
    keep: bool = False,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
) -> Run[KernelPredictor]:
    """Train in the kernel limit up to time t, and return a run of `KernelPredictor` states.

    The predictions follow ∂f(x) = ξ(t) (E_z[H(x, z) u(z)] − ridge (f(x) − f₀(x))), where H is the
    tangent kernel at the start, u the residual and f₀ the first prediction.

    The square loss is solved in closed form, and the others are integrated. Work is in float64.
    If only a moves, in a finite network, the closed form comes from the features wherever their
    kernel would lose digits. At t = inf it is then what `numpy.linalg.lstsq` gives on them, with
    their rank in `run.stats["rank"]` and the error left by rounding in `run.stats["error"]`.

    Args:
        model: A `Network`, which gives H and f₀; or an `InfiniteNetwork`, with f₀ = 0. Under the
            square loss that is the mean over starts f₀ ~ GP(0, nngp); see `run.final.variance`.
        data: A data set.
        t: The end time. It may be inf, for which losses other than the square need a ridge.
        ridge: The rate at which f is drawn toward f₀. At t = inf it gives kernel ridge regression
            with H + n·ridge.
        tol: The error allowed in the predictions, relative to the first residual, or 1 for logits.
        rates: A factor on each part's term of H, such as {"a": 10.0}.
        schedule: The factor ξ on the flow's speed, a function of t.
        record: A count of records, both ends included, or their times. With t = inf, a count gives
            just the two ends.
        observe: {name: function of the predictor}, each giving a number or an array at each record.
        until: A function of the predictor. The run ends at the first record where it is true.
        test: Data on which to record "test_loss" as well; or {name: data}, for name + "_loss".
        keep: Store the predictor at each record, in `run.states`.
        progress: Show a bar. By default, on long work in a terminal or a notebook.
        checkpoint: A file to save to as the run goes. The same call again goes on from it.

    Raises:
        ToleranceError: A large, ill-conditioned kernel needs more Krylov steps than memory allows,
            or has features that are too many to factorise.
    """
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint))
    template, dataset = template_of(model), dataset_for("kernel_flow", data)
    dataset.targets_for(template)
    ridge, tol = check.non_negative("ridge", ridge), check.tolerance(tol, 1e-12)
    t = check.non_negative_or_infinite("t", t)
    clock, times = _clock(t, schedule, dataset, ridge), record_times(record, t)

    start = KernelPredictor(model, dataset, template.layout.rates(rates), ridge, tol)
    if isinstance(start._kernel, InfiniteKernel) and start._kernel.a_mean:
        raise ValueError("the law of a must have mean 0, or f₀ grows with α; see model.quadrature")
    measure = _measurements(start, test, len(times))
    end_only = set(times) <= {0, t}
    only_equilibrium = end_only and math.isinf(t) and equilibrium.has_dense_jacobian(start)
    stepper: Stepper[KernelPredictor] = (
        SolvedStepper(start, t, clock, end_only=end_only)
        if dataset.is_least_squares or only_equilibrium
        else integrating_stepper(start, t, clock)
    )
    run = drive(call, stepper, timeless(measure), start, t)
    # The features leave only their own rounding, which no other route or setting would reduce.
    if run.stats.get("error", 0) > tol and run.stats["route"] != FeatureRoute.NAME:
        raise ToleranceError(
            f"after {run.stats['steps']:,} {run.stats['route']} steps the predictions are good to "
            f"{run.stats['error']:.1e}, not to tol={tol:g}; raise tol or ridge, or lower t. "
            "The run is in this exception's .run",
            run,
        )
    return run


def _clock(t: float, schedule: OfTime | None, data: Dataset, ridge: float) -> Clock:
    """The flow's clock ∫ξ dt. It refuses an infinite t at which the flow has no known limit."""
    if math.isinf(t) and schedule is not None:
        raise ValueError("a schedule needs a finite t")
    if math.isinf(t) and not data.loss.is_convex:
        raise ValueError(f"the {data.loss} loss is not known to be convex; give a finite t")
    if math.isinf(t) and not data.is_least_squares and ridge == 0:
        subject = f"under the {data.loss} loss" if data.weights is None else "with weights"
        raise ValueError(
            f"{subject} the flow has no limit in closed form; give a ridge, or a finite t"
        )
    # The flow comes to rest at least as fast as exp(−ridge t).
    stop = _DECAY_TIMES / ridge if ridge and not data.is_least_squares else math.inf
    return Clock(schedule_of(schedule), stop=stop)


def _measurements(
    start: KernelPredictor, test: Tests | None, records: int
) -> Scorer[KernelPredictor]:
    """The function that scores a state on the training data, and on `test` if there is one."""

    def score(state: KernelPredictor) -> dict[str, float]:
        return start.residuals(state._change)[1]

    scorer_on = partial(_test_scorer, start, records)
    return with_tests(score, start.template, start.data, test, scorer_on)


def _test_scorer(
    start: KernelPredictor, records: int, test: Data, argument: str
) -> Scorer[KernelPredictor]:
    """Scores states on test data: a population on its fixed sample, with the standard error."""
    template, dataset = start.template, test.scoring_sample
    dataset.targets_for(template, argument)
    X = dataset.X.astype(float, copy=False)
    first = start._start_predictions(X)

    @cache
    def product() -> Product:
        return start._kernel.repeated_product(X, start._X, records - 1)

    def score(state: KernelPredictor) -> dict[str, float]:
        if state.time == 0:
            f = first
        elif state.weights is None:
            f = first + start._apply(product(), state.coefficients)
        else:
            f = first + feature_sums(template, X, state.weights)
        if isinstance(test, Dataset):
            return dataset.residuals(template, f)[1]
        return pooled(
            [dataset.residuals(template, f[some], some)[1] for some in pieces_of(dataset)]
        )

    return score
