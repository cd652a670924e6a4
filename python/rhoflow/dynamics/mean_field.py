"""The limit N = ∞: the flow of a quadrature of the initial law, refined until it is accurate."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from .. import _checks as check
from .._checks import Floats
from ..infinite import InfiniteNetwork
from ..network import Network
from ..objectives import Data, objective_of
from ..run import Run, ToleranceError
from .call import Call
from .flow import STEP_BIAS, FlowOptions, network_flow
from .scores import measurements

_COPIES = 8
_STUDENT_T = 3.5  # its 99% point, for 7 degrees of freedom
_FIRST_WIDTH = 64
# The loss is far less sensitive than the predictions, so the clouds' flows begin with a tolerance
# of this many times tol. It is tightened while their error in the loss is over this share of tol.
_FIRST_FLOW_TOL, _FLOW_SHARE, _TIGHTENING = 10.0, 0.25, 2.0
_FINEST_FLOW_TOL, _COARSEST_FLOW_TOL = 1e-10, 1e-2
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
    99% interval, its bias, and its error from the time steps. `run.stats["width"]` is the width
    reached.

    Args:
        model: The initial law.
        data: A data set, or a population that has exact formulas.
        t: The end time, which may be inf.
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
    tol, t = check.positive("tol", tol), check.non_negative_or_infinite("t", t)
    default = 2**20 if objective.rows > 0 else 2**14
    widest = check.integer("max_width", default if max_width is None else max_width, 16)
    widest, rng = 2 ** (widest.bit_length() - 1), np.random.default_rng(call.seed())
    flow_tol = _FIRST_FLOW_TOL * tol / objective.scale**2
    flow_tol = min(max(flow_tol, _FINEST_FLOW_TOL), _COARSEST_FLOW_TOL)
    path: dict[str, Any] = {name: value for name, value in options.items() if name not in _WATCHING}
    watching = {name: value for name, value in call.arguments.items() if name in _WATCHING}

    def flow(start: Network, **more: Any) -> Run[Network]:
        given = {"net": start, "data": data, "t": t, "tol": flow_tol, **path, **more}
        return network_flow(given, with_step_bias=True)

    clouds = _Clouds(call, t, flow)

    means: list[Floats] = []
    width = min(_FIRST_WIDTH, widest // 4)
    with call.following(clouds.run):
        while True:
            seeds = rng.integers(2**63, size=_COPIES)
            starts = [model.quadrature(width, seed=int(each)) for each in seeds]
            losses, step_bias = clouds.losses(starts)
            if step_bias.max() > _FLOW_SHARE * tol and flow_tol > _FINEST_FLOW_TOL:
                flow_tol = max(flow_tol / _TIGHTENING, _FINEST_FLOW_TOL)
                continue
            means.append(losses.mean(axis=0))
            best = int(np.abs(losses - means[-1]).max(axis=1).argmin())
            if len(means) >= 3:
                noise = _STUDENT_T * losses.std(axis=0, ddof=1) / np.sqrt(_COPIES)
                # A bias in 1/N is a third of its change since N/4.
                bias = np.abs(means[-1] - means[-3]) / 2
                error = _widened(noise + bias + step_bias) + np.abs(losses[best] - means[-1])
                if error.max() <= tol or width == widest:
                    break
            width *= 2
        run = flow(starts[best], **watching)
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
        self.done: list[tuple[Floats, Floats, int]] = []  # with their step biases and evaluations
        self.used = 0
        same_times = (
            earlier
            and earlier.origin.end == t
            and not earlier.origin.difference(call.origin, free=())
        )
        if earlier and same_times:
            # A checkpoint without "flows" has no errors for its losses, so they are found again.
            self.done = list(earlier.origin.stepper.get("flows", []))
            self.started -= earlier.stats["seconds"]
        start = call.arguments["model"].quadrature(2, seed=0)
        self.show(earlier if earlier and same_times else flow(start, t=0, record=2), math.inf)

    def losses(self, starts: list[Network]) -> tuple[Floats, Floats]:
        """Of the next clouds, a row each; and what the time steps do to their mean.

        An error of the steps that differs from cloud to cloud is part of the losses' spread.
        """
        for start in starts[len(self.done) - self.used :]:
            run = self.flow(start)
            self.done.append((run.loss, run[STEP_BIAS], run.stats["evaluations"]))
            self.show(run, math.inf)
            if self.call.checkpoint:
                self.call.checkpoint.offer(self.run)
        losses, biases, _ = zip(*self.done[self.used : self.used + len(starts)], strict=True)
        self.used += len(starts)
        return np.array(losses), np.abs(np.mean(biases, axis=0))

    def show(self, run: Run[Network], error: Floats | float) -> None:
        series = {name: values for name, values in run.series.items() if name != STEP_BIAS}
        series["loss_error"] = np.full(len(run.times), error)
        self.latest = dataclasses.replace(run, method="mean field", series=series)

    def run(self) -> Run[Network]:
        stats = self.latest.stats | {
            "width": self.latest.final.width,
            "evaluations": sum(count for *_, count in self.done),
            "seconds": time.perf_counter() - self.started,
            "seed": self.call.origin.settled["seed"],
        }
        origin = dataclasses.replace(self.call.origin, stepper={"flows": list(self.done)})
        return dataclasses.replace(self.latest, stats=stats, origin=origin)


def _widened(errors: Floats) -> Floats:
    """The largest among nearby records, since an error passes through zero now and then."""
    reach = max(1, len(errors) // 20)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(errors, reach), 2 * reach + 1)
    return np.asarray(windows.max(axis=1))
