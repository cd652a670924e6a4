"""The dynamics on a family: `descend` follows a loss down, and `estimate` learns from samples."""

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

_SAMPLES_A_PARAMETER = 20  # in the first samples, to which a far start is brought near
_NEAR = 0.5  # a step of this length in the Fisher metric changes the law only moderately
_MOST_SCORING_STEPS = 2000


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
    """Follow the natural gradient flow dθ/dt = −G(θ)⁻¹ ∇loss(θ) up to time t.

    G is the family's Fisher matrix. The run records "loss" and "theta", and its states are vectors
    θ. The arguments from `record` on are those of `gradient_flow`.

    Args:
        family: The family whose parameters θ move.
        loss: Any smooth function of θ.
        start: The first θ.
        t: The end time.
        gradient: The function from θ to ∇loss(θ). Without it the loss is differenced, in steps that
            are small in the Fisher metric.
        tol: The error allowed in each step, measured in the Fisher metric.
    """
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint))
    theta = check.instance("family", family, Family)._checked_theta("start", start)
    t, (to_chart, from_chart) = check.non_negative("t", t), family._chart()
    check.function("loss", loss)
    if gradient is not None:
        check.function("gradient", gradient)

    def slope(point: Floats) -> Floats:
        here = from_chart(point)
        if not (np.isfinite(here).all() and family._is_valid(here)):
            return np.full_like(point, np.nan)
        found = (
            _numerical_gradient(loss, family, here)
            if gradient is None
            else check.floats("what gradient gives", gradient(here), np.float64)
        )
        if found.size != here.size:
            raise ValueError(f"gradient must give shape {here.shape}, not {found.shape}")
        return -family._natural_in_chart(here, found.ravel())

    advice = "The flow leaves the family in a finite time."
    stepper = OdeStepper(
        "natural gradient",
        slope,
        to_chart(theta),
        t,
        tol,
        advice,
        from_chart,
        units=family._chart_units,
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
    """Estimate θ online, in one pass over the samples, by natural gradient of their likelihood.

    The t-th sample moves θ by G⁻¹·score/(t + prior), where G is the Fisher matrix. That attains the
    Cramér–Rao bound, t·Cov θ → G⁻¹. Time counts samples. The run records "theta", and as "error"
    the bound's root mean square, √(trace G⁻¹/(t + prior)). The arguments from `record` on are those
    of `gradient_flow`.

    Args:
        family: The family to fit.
        x: The samples, in the order in which they are learned.
        start: The first θ.
        prior: The number of samples that the start is worth. To go on with a stream, pass the last
            estimate as `start` and the count so far as `prior`. By default, a start that is far
            from the first samples is brought near to them, and is then worth one sample.
    """
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint), end_name=None)
    theta = check.instance("family", family, Family)._checked_theta("start", start)
    samples, prior_samples = (
        family._checked_samples(x),
        1.0 if prior is None else check.positive("prior", prior),
    )

    def step(here: Floats, memory: Any, count: int) -> tuple[Floats, Any]:
        if count == 0 and prior is None:
            here = _brought_near(family, here, samples[: _SAMPLES_A_PARAMETER * len(here)])
        return family._online_step(
            here, memory, samples[count : count + 1], 1 / (count + 1 + prior_samples)
        )

    def measure(here: Floats, count: float) -> dict[str, Any]:
        trace = (
            float(np.trace(family._inverse_fisher(here))) if np.isfinite(here).all() else math.nan
        )
        return {"error": math.sqrt(abs(trace) / (count + prior_samples)), "theta": here}

    stepper = Iterations("online estimate", step, theta, len(samples), {})
    return drive(call, stepper, measure, theta, float(len(samples)))


def _brought_near(family: Family, theta: Floats, x: NDArray[Any]) -> Floats:
    """Move θ toward the fit to the samples x, until a natural step is shorter than `_NEAR`.

    The method is Fisher scoring within a trust region.
    """
    radius, last = _NEAR, np.zeros_like(theta)
    for _ in range(_MOST_SCORING_STEPS):
        score = family._score(theta, x).mean(axis=0)
        step = family._inverse_fisher(theta) @ score
        length = math.sqrt(abs(score @ step))
        if not length > _NEAR:
            return theta
        # The region grows while the steps keep their direction, and shrinks after an overshoot.
        radius = 1.2 * radius if score @ last > 0 else max(radius / 4, 0.1)
        last = step * min(0.5, radius / length)
        while not family._is_valid(theta + last):
            last = last / 2
        theta = theta + last
    raise ValueError(f"start is too far from the samples, which drew it only to {theta.tolist()}")


def _numerical_gradient(loss: Callable[[Floats], float], family: Family, theta: Floats) -> Floats:
    """The gradient of the loss at θ, by differences over the family's span for each parameter."""
    at, spans = family._spans(theta)
    spans = 2 ** np.floor(np.log2(spans))  # so that θ + h is exact, however large θ is

    def along(axis: Floats, span: float) -> float:
        return float(derivative(lambda h: np.asarray(loss(at + h * axis), float), span))

    return np.array(list(map(along, np.eye(len(theta)), spans)))
