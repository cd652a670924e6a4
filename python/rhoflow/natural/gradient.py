"""The dynamic `natural_gradient`, which checks its arguments and chooses a stepper."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.arrays import thinned
from .._base.schedules import OfTime, schedule_of
from ..models.network import Network
from ..objectives import Data, objective_of
from ..runs.call import Call
from ..runs.driver import drive
from ..runs.dynamic import dynamic
from ..runs.options import DEFAULT_RECORDS, Observers, RunOptions
from ..runs.run import Run
from ..runs.saving.archive import PathLike
from ..runs.scores import Tests, measurements
from ..runs.stepper import Stepper
from ..training.default_step import round_down
from ..training.stiffness import loss_stiffness
from .levenberg_marquardt import LevenbergMarquardt
from .problem import check_network, kernel_scale
from .solvers import Solver
from .step import DEFAULT_TOL, check_method
from .steppers import AdaptiveSteps, Settings, SolvedSteps

_MOST_ITERATIONS = 10**6
_ROUGH_TOL = 1e-3  # a step that the loss then tests need not be solved to many digits
_DEFAULT_STEP = 0.1
_PROBE_SAMPLES = 256  # for the sizes of the residual and the inputs, which are needed only roughly


@dynamic("natural_gradient")
def natural_gradient(
    net: Network,
    data: Data,
    t: float | None = None,
    *,
    step: float | None = None,
    damping: float | None = None,
    method: str = "exact",
    batch: int | None = None,
    schedule: OfTime | None = None,
    seed: int | None = None,
    forgetting: float | None = None,
    tol: float = 1e-10,
    max_steps: int = 500,
    record: int | ArrayLike | None = None,
    observe: Observers[Network] | None = None,
    until: Callable[[Network], Any] | None = None,
    test: Tests | None = None,
    keep: bool = False,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
) -> Run[Network]:
    """Train a network by natural gradient, in float64, and return the run.

    With an end time t, it takes Euler steps of dθ/dt = ξ(t) ((N/α²) G + δ)⁻¹ v, where G is the
    Fisher matrix and v the velocity.

    Without t it minimises the loss by the Levenberg–Marquardt method, which sets its own damping
    and never raises the loss. Time then counts iterations, and `run.stats["converged"]` says
    whether it reached `tol`.

    Args:
        net: The start.
        data: A data set, or a population. Without batches, that needs exact formulas.
        t: The end time.
        step: The length of a step. By default it is 0.1, or for "adaptive" half of `forgetting`.
        damping: δ. By default it is a hundredth of the kernel's mean diagonal, or more from a small
            start. Without t, it is only the first iteration's.
        method: "exact"; "kfac", for when both the data and the network are large; or "adaptive",
            which takes one sample at a time and keeps a running inverse of the Fisher matrix.
        batch: The number of random samples for each step's v and G. By default all are used.
        schedule: The factor ξ, a function of t, which is read at the start of each step.
        seed: The seed from which the batches are drawn.
        forgetting: For "adaptive", each sample's share of G. By default it is 1/(2P) for P
            parameters, up to 0.01.
        tol: Without t, the run stops once L, over the targets' variance, is below this; or where
            the gradient has vanished and no step lowers L by this share of itself.
        max_steps: Without t, the most iterations to take.
        record: A count of records, both ends included, or their times. Without t, every iteration
            is recorded by default.
        observe: {name: function of the network}, each giving a number or an array at each record.
        until: A function of the network. The run ends at the first record where it is true.
        test: Data on which to record "test_loss" as well; or {name: data}, for name + "_loss".
        keep: Store the network at each record, in `run.states`.
        progress: Show a bar. By default, on long work in a terminal or a notebook.
        checkpoint: A file to save to as the run goes. The same call again goes on from it.

    Raises:
        DivergenceError: The run blew up.
    """
    if record is None and t is None:
        record = np.arange(check.integer("max_steps", max_steps, 0, _MOST_ITERATIONS) + 1)
    records = DEFAULT_RECORDS if record is None else record
    options = RunOptions(records, observe, until, keep, progress, checkpoint)
    call = Call(options, end_name="max_steps" if t is None else "t")
    measure = measurements(net, data, test)
    method = check.one_of("method", method, ("exact", "kfac", "adaptive"))
    if batch is not None:
        batch = check.integer("batch", batch, most=1 if method == "adaptive" else 2**31)
    sampled = batch is not None or method == "adaptive"
    size = net.width * int(net.layout.trainable_columns.sum())
    check_network(net, data)
    check_method(net, None if sampled else data, method)
    if not sampled:
        objective_of(net, data)
    if method == "adaptive" and not data.probe_sample.runs_in_core:
        raise ValueError(f"method='adaptive' runs in the core, and the {data.loss} loss in Python")
    if size == 0:
        raise ValueError("the network has no trainable part")
    if forgetting is not None and method != "adaptive":
        raise ValueError("forgetting is for method='adaptive'")
    damping = None if damping is None else check.non_negative("damping", damping)

    stepper: Stepper[Network]
    if t is None:
        if sampled or step is not None or schedule is not None:
            raise ValueError("step, schedule, batch and method='adaptive' need an end time t")
        if not data.loss.is_non_negative:
            raise ValueError(f"the {data.loss} loss may be negative, and so needs an end time t")
        end = check.integer("max_steps", max_steps, 0, _MOST_ITERATIONS)
        solver = Solver(method, _ROUGH_TOL, lenient=True)
        stepper = LevenbergMarquardt(net, data, solver, damping, check.positive("tol", tol), end)
        return drive(call, stepper, measure, net, float(end))

    scale = kernel_scale(net.in_float64(), data)
    share = (
        min(0.5 / size, 0.01) if forgetting is None else check.positive("forgetting", forgetting)
    )
    if share >= 1:
        raise ValueError(f"forgetting must be below 1, not {share:g}")
    default = round_down(share / 2) if method == "adaptive" else _DEFAULT_STEP
    settings = Settings(
        net,
        data,
        check.non_negative("t", t),
        default if step is None else check.positive("step", step),
        _default_damping(net, data, scale) if damping is None else damping,
        schedule_of(schedule),
        call.settle_seed(seed),
    )
    stepper = (
        AdaptiveSteps(settings, size, share, scale)
        if method == "adaptive"
        else SolvedSteps(settings, Solver(method, DEFAULT_TOL), batch)
    )
    return drive(call, stepper, measure, net, settings.t)


def _default_damping(net: Network, data: Data, scale: float) -> float:
    """A hundredth of the kernel's `scale`, or more where the inner weights could leap.

    A step can be |u|/(α√δ) long, for the residual u. Its effect at second order must not outweigh
    the residual that it removes.
    """
    probe = data.probe_sample.subset(thinned(np.arange(len(data.probe_sample)), _PROBE_SAMPLES))
    residual = loss_stiffness(net, probe).residual
    mean_square = np.square(probe.X, dtype=float).sum(axis=1).mean()
    input_size = math.sqrt(mean_square + 1 if net.has_bias else mean_square)
    if any(net.layout.rates()[1:]):
        scale = max(scale, residual * input_size / net.alpha)
    return round_down(scale / 100)
