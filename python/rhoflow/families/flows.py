"""Natural gradient on a family: down a loss, and online from samples."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import checks as check
from .._base.checks import Floats
from .._base.differences import derivative
from ..runs.call import Call
from ..runs.driver import drive
from ..runs.dynamic import dynamic
from ..runs.iterations import Iterations
from ..runs.ode_stepper import OdeStepper
from ..runs.options import DEFAULT_RECORDS, Observers, RunOptions
from ..runs.run import Run
from ..runs.saving.archive import PathLike
from .family import Family


@dynamic("families.descend")
def descend(
    family: Family,
    loss: Callable[[Floats], float],
    start: ArrayLike,
    t: float,
    *,
    gradient: Callable[[Floats], ArrayLike] | None = None,
    tol: float = 1e-8,
    record: int | ArrayLike = DEFAULT_RECORDS,
    observe: Observers[Floats] | None = None,
    until: Callable[[Floats], Any] | None = None,
    keep: bool = False,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
) -> Run[Floats]:
    """Follow dθ/dt = −G(θ)⁻¹ ∇loss(θ) up to time t. It records "loss" and "theta".

    `loss` is any smooth function of θ. Without `gradient` it is differenced, in steps that are
    small in the Fisher metric, in which `tol` is measured too. The other arguments are
    `gradient_flow`'s.
    """
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint))
    theta = check.instance("family", family, Family)._checked("start", start)
    t, (into, out_of) = check.non_negative("t", t), family._chart()
    check.function("loss", loss)
    if gradient is not None:
        check.function("gradient", gradient)

    def slope(point: Floats) -> Floats:
        here = out_of(point)
        if not (np.isfinite(here).all() and family._valid(here)):
            return np.full_like(point, np.nan)
        found = (
            _differenced(loss, family, here)
            if gradient is None
            else check.floats("what gradient gives", gradient(here), np.float64)
        )
        if found.size != here.size:
            raise ValueError(f"gradient must give shape {here.shape}, not {found.shape}")
        return -family._charted(here, found.ravel())

    advice = "The flow leaves the family in a finite time."
    stepper = OdeStepper(
        "natural gradient", slope, into(theta), t, tol, advice, out_of, units=family._chart_units
    )
    return drive(
        call, stepper, lambda here, _: {"loss": float(loss(here)), "theta": here}, theta, t
    )


@dynamic("families.estimate")
def estimate(
    family: Family,
    x: ArrayLike,
    start: ArrayLike,
    *,
    prior: float | None = None,
    record: int | ArrayLike = DEFAULT_RECORDS,
    observe: Observers[Floats] | None = None,
    until: Callable[[Floats], Any] | None = None,
    keep: bool = False,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
) -> Run[Floats]:
    """Estimate θ in one pass over the samples: θ ← θ + G⁻¹ score/(t + prior) for the t-th.

    That attains the Cramér–Rao bound, t·Cov θ → G⁻¹. By default a start that is far from the first
    samples is brought near to them, and is then worth one sample. With `prior` it stays, and is
    worth so many: to go on with a stream, pass the last estimate and the count so far. Time counts
    samples. It records "theta", and as "error" the bound's root mean square, √(trace G⁻¹/(t +
    prior)).
    """
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint), end_name=None)
    theta = check.instance("family", family, Family)._checked("start", start)
    samples, worth = family._samples(x), 1.0 if prior is None else check.positive("prior", prior)

    def step(here: Floats, memory: Any, count: int) -> tuple[Floats, Any]:
        if count == 0 and prior is None:
            here = _brought_near(family, here, samples[: 20 * len(here)])
        return family._learn(here, memory, samples[count : count + 1], 1 / (count + 1 + worth))

    def measure(here: Floats, count: float) -> dict[str, Any]:
        trace = float(np.trace(family._inverse(here))) if np.isfinite(here).all() else math.nan
        return {"error": math.sqrt(abs(trace) / (count + worth)), "theta": here}

    stepper = Iterations("online estimate", step, theta, len(samples), {})
    return drive(call, stepper, measure, theta, float(len(samples)))


def _brought_near(family: Family, theta: Floats, x: NDArray[Any]) -> Floats:
    """Fisher scoring in a trust region, until the step is under ½ in the Fisher metric."""
    radius, last = 0.5, np.zeros_like(theta)
    for _ in range(2000):
        score = family._score(theta, x).mean(axis=0)
        step = family._inverse(theta) @ score
        length = math.sqrt(abs(score @ step))
        if not length > 0.5:
            return theta
        radius = 1.2 * radius if score @ last > 0 else max(radius / 4, 0.1)
        last = step * min(0.5, radius / length)
        while not family._valid(theta + last):
            last = last / 2
        theta = theta + last
    raise ValueError(f"start is too far from the samples, which drew it only to {theta.tolist()}")


def _differenced(loss: Callable[[Floats], float], family: Family, theta: Floats) -> Floats:
    at, spans = family._spans(theta)
    spans = 2 ** np.floor(np.log2(spans))  # so that θ + h is exact, however large θ is

    def along(axis: Floats, span: float) -> float:
        return float(derivative(lambda h: np.asarray(loss(at + h * axis), float), span))

    return np.array(list(map(along, np.eye(len(theta)), spans)))
