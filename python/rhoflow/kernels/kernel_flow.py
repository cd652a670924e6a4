"""The kernel limit: the flow as α → ∞, where the tangent kernel stays as it began."""

import math
from collections.abc import Callable
from functools import cache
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
from ..runs.scores import Scorer, matching_test, pieces_of, pooled, timeless, with_test
from ..runs.stepper import Stepper
from . import rest
from .base import Product
from .features import feature_sums
from .infinite import InfiniteKernel
from .matrices import shape_of
from .predictor import KernelPredictor
from .routes import FeatureRoute
from .steppers import SolvedStepper, integrated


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
    test: Data | None = None,
    keep: bool = False,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
) -> Run[KernelPredictor]:
    """Follow ∂f(x) = ξ(t) (E_z[H(x, z) u(z)] − ridge (f(x) − f₀(x))) up to time t.

    The square loss is solved in closed form, and the others are integrated. Work is in float64.
    If only a moves, in a finite network, the closed form comes from the features wherever their
    kernel would lose digits. At t = inf it is then what `numpy.linalg.lstsq` gives on them, with
    their rank in `run.stats["rank"]` and the error left by rounding in `run.stats["error"]`.

    Args:
        model: A `Network`, which gives H and f₀; or an `InfiniteNetwork`, with f₀ = 0. Under the
            square loss that is the mean over starts f₀ ~ GP(0, nngp); see `run.final.variance`.
        data: A data set.
        t: The end time. It may be inf, for which losses other than the square need a ridge.
        ridge: The pull toward f₀. At t = inf it gives kernel ridge regression with H + n·ridge.
        tol: The error allowed in the predictions, relative to the first residual, or 1 for logits.
        rates: A factor on each part's term of H, such as {"a": 10.0}.
        schedule: ξ, a function of t.
        record: A count of records, both ends included, or their times. With t = inf, a count gives
            just the two ends.
        observe: {name: function of the predictor}, each giving a number or an array at each record.
        until: A function of the predictor. The run ends at the first record where it is true.
        test: Data on which to record "test_loss" as well.
        keep: Store the predictor at each record, in `run.states`.
        progress: Show a bar. By default, on long work in a terminal or a notebook.
        checkpoint: A file to save to as the run goes. The same call again goes on from it.

    Raises:
        ToleranceError: A large, ill-conditioned kernel needs more Krylov steps than memory allows,
            or has features that are too many to factorise.
    """
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint))
    like, rows = shape_of(model), dataset_for("kernel_flow", data)
    rows.targets_for(like)
    ridge, tol = check.non_negative("ridge", ridge), check.tolerance(tol, 1e-12)
    t = check.non_negative_or_infinite("t", t)
    clock, times = _clock(t, schedule, rows.loss, ridge), record_times(record, t)

    start = KernelPredictor(model, rows, like.layout.rates(rates), ridge, tol)
    if isinstance(start._kernel, InfiniteKernel) and start._kernel.a_mean:
        raise ValueError("the law of a must have mean 0, or f₀ grows with α; see model.quadrature")
    measure = _measurements(start, test, len(times))
    end_only = set(times) <= {0, t}
    at_rest = end_only and math.isinf(t) and start.coefficients.size <= rest.LARGEST
    stepper: Stepper[KernelPredictor] = (
        SolvedStepper(start, t, clock, end_only=end_only)
        if rows.loss == "square" or at_rest
        else integrated(start, t, clock)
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


def _clock(t: float, schedule: OfTime | None, loss: str, ridge: float) -> Clock:
    if math.isinf(t) and schedule is not None:
        raise ValueError("a schedule needs a finite t")
    if math.isinf(t) and loss != "square" and ridge == 0:
        raise ValueError(
            f"under the {loss} loss the flow has no limit; give a ridge, or a finite t"
        )
    # The flow comes to rest at least as fast as exp(−ridge t).
    stop = 40 / ridge if ridge and loss != "square" else math.inf
    return Clock(schedule_of(schedule), stop=stop)


def _measurements(
    start: KernelPredictor, test: Data | None, records: int
) -> Scorer[KernelPredictor]:
    def score(state: KernelPredictor) -> dict[str, float]:
        return start.residuals(state._moved)[1]

    if test is None:
        return score
    rows = matching_test(start.template, start.data, test)
    return with_test(score, _test_scorer(start, rows, records))


def _test_scorer(start: KernelPredictor, test: Data, records: int) -> Scorer[KernelPredictor]:
    """A population is scored on its fixed sample, with the standard error."""
    like, rows = start.template, test.scoring_sample
    rows.targets_for(like, "test")
    X = rows.X.astype(float, copy=False)
    first = start._start(X)

    @cache
    def product() -> Product:
        return start._kernel.repeated_product(X, start._X, records - 1)

    def score(state: KernelPredictor) -> dict[str, float]:
        if state.time == 0:
            f = first
        elif state.weights is None:
            f = first + start._times(product(), state.coefficients)
        else:
            f = first + feature_sums(like, X, state.weights)
        if isinstance(test, Dataset):
            return rows.residuals(like, f)[1]
        return pooled([rows.residuals(like, f[some], some)[1] for some in pieces_of(rows)])

    return score
