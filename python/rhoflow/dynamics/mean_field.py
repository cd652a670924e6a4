"""The limit N = ∞: the flow of a quadrature of the initial law, refined until it is accurate."""

import dataclasses
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

import numpy as np

from .. import _checks as check
from .._checks import Floats
from ..infinite import InfiniteNetwork
from ..network import Network
from ..objectives import Data, objective_of
from ..run import Run, ToleranceError
from .call import Call
from .flow import FlowOptions, gradient_flow
from .scores import measurements

_COPIES = 8
_STUDENT_T = 3.5  # its 99% point, for 7 degrees of freedom
_FIRST_WIDTH = 64
# Options that leave the path as it is.
_WATCHING = ("observe", "until", "keep", "test", "checkpoint")


def mean_field(
    model: InfiniteNetwork,
    data: Data,
    t: float,
    *,
    tol: float = 1e-3,
    max_width: int | None = None,
    seed: int = 0,
    test: Data | None = None,
    **options: Unpack[FlowOptions],
) -> Run[Network]:
    """Solve the distributional PDE from the model's law, within `tol` in the loss at each record.

    It runs eight independent clouds of quasi-Monte Carlo particles, doubling their width as needed,
    and returns the run nearest to their mean. `run["loss_error"]` adds that distance, the mean's
    99% interval and its bias. `run.stats["width"]` is the width reached.

    Args:
        model: The initial law.
        data: A data set, or a population that has exact formulas.
        t: The end time.
        tol: The absolute error allowed in the loss.
        max_width: The most particles in a cloud: by default 2²⁰ on a data set, 2¹⁴ on a population.
        seed: For the scrambling of the particles.
        test: Data on which to record "test_loss" as well.
        options: As for `gradient_flow`.

    Raises:
        ToleranceError: `max_width` particles are not enough. Its `.run` is the best one found.
    """
    call = Call("mean_field", locals())
    check.keywords(options, FlowOptions.__optional_keys__)
    check.instance("model", model, InfiniteNetwork)
    objective = objective_of(model._template, data)
    measurements(model._template, data, test)
    tol, t = check.positive("tol", tol), check.non_negative("t", t)
    default = 2**20 if objective.rows > 0 else 2**14
    widest = check.integer("max_width", default if max_width is None else max_width, 16)
    widest, rng = 2 ** (widest.bit_length() - 1), np.random.default_rng(call.seed())
    # A prediction error δ moves the loss by up to δ times the residual.
    flow_tol = min(max(tol / (10 * objective.scale**2), 1e-10), 1e-3)
    path: dict[str, Any] = {name: value for name, value in options.items() if name not in _WATCHING}
    watching = {name: value for name, value in call.arguments.items() if name in _WATCHING}
    clouds = _Clouds(call, t, partial(gradient_flow, data=data, t=t, tol=flow_tol, **path))

    means: list[Floats] = []
    width = min(_FIRST_WIDTH, widest // 4)
    with call.following(clouds.run):
        while True:
            seeds = rng.integers(2**63, size=_COPIES)
            starts = [model.quadrature(width, seed=int(each)) for each in seeds]
            losses = clouds.losses(len(means) * _COPIES, starts)
            means.append(losses.mean(axis=0))
            best = int(np.abs(losses - means[-1]).max(axis=1).argmin())
            if len(means) >= 3:
                noise = _STUDENT_T * losses.std(axis=0, ddof=1) / np.sqrt(_COPIES)
                # A bias in 1/N is a third of its change since N/4.
                bias = np.abs(means[-1] - means[-3]) / 2
                error = _widened(noise + bias) + np.abs(losses[best] - means[-1])
                error += flow_tol * objective.scale**2
                if error.max() <= tol or width == widest:
                    break
            width *= 2
        run = clouds.flow(starts[best], **watching)
        clouds.show(run, error[: len(run.times)])

    run = clouds.run()
    if run["loss_error"].max() > tol:
        raise ToleranceError(
            f"with {width:,} particles the loss is good to {run['loss_error'].max():.1e}, not to "
            f"tol={tol:g}; raise tol or max_width, or see rf.reduced. The run is in this "
            "exception's .run",
            run,
        )
    return run


class _Clouds:
    """The losses of the clouds that have been run, which a checkpoint keeps.

    The width that is needed depends on the end time, so another end time starts afresh.
    """

    def __init__(self, call: Call, t: float, flow: Callable[..., Run[Network]]) -> None:
        self.call, self.flow, self.started = call, flow, call.started
        earlier, call.origin.goal = call.begin(t), t
        self.done: list[tuple[Floats, int]] = []  # with their evaluations
        same_times = (
            earlier
            and earlier.origin.end == t
            and not earlier.origin.difference(call.origin, free=())
        )
        if earlier and same_times:
            self.done = list(earlier.origin.stepper["clouds"])
            self.started -= earlier.stats["seconds"]
        start = call.arguments["model"].quadrature(2, seed=0)
        self.show(earlier if earlier and same_times else flow(start, t=0, record=2), math.inf)

    def losses(self, first: int, starts: list[Network]) -> Floats:
        for start in starts[len(self.done) - first :]:
            run = self.flow(start)
            self.done.append((run.loss, run.stats["evaluations"]))
            self.show(run, math.inf)
            if self.call.checkpoint:
                self.call.checkpoint.offer(self.run)
        return np.array([loss for loss, _ in self.done[first : first + len(starts)]])

    def show(self, run: Run[Network], error: Floats | float) -> None:
        series = run.series | {"loss_error": np.full(len(run.times), error)}
        self.latest = dataclasses.replace(run, method="mean field", series=series)

    def run(self) -> Run[Network]:
        stats = self.latest.stats | {
            "width": self.latest.final.width,
            "evaluations": sum(count for _, count in self.done),
            "seconds": time.perf_counter() - self.started,
            "seed": self.call.origin.settled["seed"],
        }
        origin = dataclasses.replace(self.call.origin, stepper={"clouds": list(self.done)})
        return dataclasses.replace(self.latest, stats=stats, origin=origin)


def _widened(errors: Floats) -> Floats:
    """The largest among nearby records, since an error passes through zero now and then."""
    reach = max(1, len(errors) // 20)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(errors, reach), 2 * reach + 1)
    return np.asarray(windows.max(axis=1))
