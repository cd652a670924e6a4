"""The dynamic `policy_gradient`: the exact flow of a table of logits on a decision process."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Floats
from ..runs.call import Call
from ..runs.driver import drive
from ..runs.dynamic import dynamic
from ..runs.ode_stepper import OdeStepper
from ..runs.options import DEFAULT_RECORDS, Observers, RunOptions
from ..runs.run import Run
from ..runs.saving.archive import PathLike
from .arc_length import ArcLengthStepper
from .mdp import MDP

_LEAPING_SPEED = 100  # logits that move faster than this many ranges of the reward are leaping


@dynamic("policy.policy_gradient")
def policy_gradient(
    mdp: MDP,
    logits: ArrayLike,
    t: float,
    *,
    natural: bool = True,
    tol: float = 1e-8,
    record: int | ArrayLike = DEFAULT_RECORDS,
    observe: Observers[Floats] | None = None,
    until: Callable[[Floats], Any] | None = None,
    keep: bool = False,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
) -> Run[Floats]:
    """Follow the flow d logits/dt = `mdp.gradient(logits, natural=natural)` up to time t.

    The run records "value", and its states are tables of logits. The arguments from `record` on are
    those of `gradient_flow`.

    Args:
        mdp: The decision process.
        logits: The first policy, (S, A).
        t: The end time.
        natural: Whether to follow the natural gradient or the plain one.
        tol: The error allowed in the logits at each step.
    """
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint))
    start, t = check.instance("mdp", mdp, MDP)._checked(logits), check.non_negative("t", t)
    method = "natural policy gradient" if check.flag("natural", natural) else "policy gradient"

    def slope(table: Floats) -> Floats:
        return mdp._gradient(table, natural=natural) if np.isfinite(table).all() else table

    advice = "Its logits have outgrown the precision of floats; take an earlier t."
    if call.earlier is not None and "route" not in call.earlier.origin.settled:
        stepper = OdeStepper(method, slope, start, t, tol, advice)  # as version 0.2 saved it
    else:
        # Only differences within a state count, so the tolerance must not grow with a common part.
        common, spread = start.max(axis=1, keepdims=True), float(np.ptp(mdp.rewards))
        equation = method, slope, start - common, t, tol, advice, lambda y: y + common
        may_leap = natural and mdp.discount is None and spread > 0
        if call.settle("route", "arc length" if may_leap else "time") == "time":
            stepper = OdeStepper(*equation)
        else:
            stepper = ArcLengthStepper(*equation, _LEAPING_SPEED * spread)
    return drive(call, stepper, lambda table, _: {"value": mdp._evaluate(table).value}, start, t)
