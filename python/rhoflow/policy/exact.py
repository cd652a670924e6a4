"""The exact flow of a table of logits."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as check
from .._checks import Floats
from ..dynamics.call import Call
from ..dynamics.driver import drive
from ..dynamics.ode import OdeStepper
from ..dynamics.records import DEFAULT_RECORDS, Observers
from ..run import Run
from ..saving.archive import PathLike
from .mdp import MDP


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
    """Follow d logits/dt = `mdp.gradient(logits, natural=natural)` up to time t.

    It records "value".

    `tol` is each step's error in the logits. The other arguments are `gradient_flow`'s.
    """
    call = Call("policy.policy_gradient", locals())
    start, t = check.instance("mdp", mdp, MDP)._checked(logits), check.non_negative("t", t)
    method = "natural " * check.flag("natural", natural) + "policy gradient"

    def slope(table: Floats) -> Floats:
        return mdp._gradient(table, natural=natural) if np.isfinite(table).all() else table

    stepper = OdeStepper(method, slope, start, t, tol, "Scale the rewards.")
    return drive(call, stepper, lambda table: {"value": mdp._evaluate(table).value}, start, t)
