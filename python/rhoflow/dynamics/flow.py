"""The gradient flow: SGD's limit as the step goes to zero."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _checks as check
from .. import _core
from ..dataset import Dataset
from ..network import Network
from ..run import Run
from .clock import Clock
from .driver import BlowUp, Driver
from .networks import Motion, PerPart, measurements
from .records import DEFAULT_RECORDS, Observers, Recorder
from .schedules import OfTime, TimeFunction

_LEAST_TOL = {4: 1e-6, 8: 1e-12}  # by the bytes in a float


def gradient_flow(
    net: Network,
    data: Dataset,
    t: float,
    *,
    tol: float = 1e-4,
    schedule: OfTime | None = None,
    weight_decay: PerPart = 0.0,
    rates: PerPart = 1.0,
    sphere: bool = False,
    record: int | ArrayLike = DEFAULT_RECORDS,
    observe: Observers[Network] | None = None,
    until: Callable[[Network], Any] | None = None,
    test: Dataset | None = None,
    keep: bool = False,
    progress: bool | None = None,
) -> Run[Network]:
    """Follow dθ/dt = ξ(t)(v − λθ) up to time t, with steps that adapt to the error.

    Args:
        net: The start.
        data: The training data.
        t: The end time.
        tol: The error aimed for in the predictions: its root mean square, relative to the targets'
            (to 1 for logits). A flow that amplifies small differences amplifies this too. Cost
            grows as tol^(−1/2), but as 1/tol for an activation with kinks, such as ReLU.
        schedule: ξ, a function of t.
        weight_decay: λ, a number or one for each part, such as {"w": 0.1}.
        rates: A factor on ξ, a number or one for each part, such as {"a": 10.0}.
        sphere: Keep each w on the sphere where it began.
        record: A count of records, both ends included, or their times.
        observe: {name: function of the network}, each giving a number or an array at each record.
        until: A function of the network. The run ends at the first record where it is true.
        test: Data on which to record "test_loss" as well.
        keep: Store the network at each record, in `run.states`.
        progress: Show a bar. By default, on long work in a terminal or a notebook.

    Raises:
        DivergenceError: The flow itself blows up.
    """
    recorder = Recorder(measurements(net, data, test), observe, keep=keep)
    t, tol = check.non_negative("t", t), check.positive("tol", tol)
    least = _LEAST_TOL[net.dtype.itemsize]
    if not least <= tol < 1:
        hint = "; float64 allows less" if net.dtype == np.float32 and tol < least else ""
        raise ValueError(f"tol must be from {least:g} to below 1 in {net.dtype}, not {tol:g}{hint}")
    motion = Motion.of(net, rates, weight_decay, sphere=sphere)
    clock = Clock(TimeFunction("schedule", 1.0 if schedule is None else schedule))
    stepper = FlowStepper(net, data, t, tol, motion, clock)
    return Driver(stepper, recorder, net).run(t, record, until, progress)


class FlowStepper:
    method = "gradient flow"

    def __init__(
        self, net: Network, data: Dataset, t: float, tol: float, motion: Motion, clock: Clock
    ) -> None:
        self.net, self.data, self.t, self.clock = net, data, t, clock
        self.reading = clock if clock.schedule.function is None else lru_cache(maxsize=1)(clock)
        self.end = clock(t)
        # A second-order method's global error goes as its local one to the power 2/3. The factors
        # for kinks were set by measurement, to bring the global error under tol.
        kinked = any(motion.rates[1:]) and net.activation.kinked
        local, travel = (0.1 * tol, 1.1 * tol) if kinked else (tol**1.5, 0.0)
        single = net.dtype.itemsize == 4
        self.core = (_core.Flow32 if single else _core.Flow64)(
            net._cloud,
            data._native(net),
            motion.native(),
            data._target_scale or 1.0,
            max(local, 1e-7 if single else 1e-15),
            travel,
        )

    def snap(self, t: float) -> float:
        return t

    def advance(self, t: float, budget: float) -> bool:
        goal = self.reading(t)
        if not self.net._apply(lambda sigma: self.core.advance(sigma, goal, budget)):
            reached = self.core.time
            state = self.net._moved_to(self.core.theta(reached))
            raise BlowUp(self.clock.time_of(reached, t), state)
        return self.core.time >= goal

    def at(self, t: float) -> Network:
        return self.net._moved_to(self.core.theta(self.reading(t)))

    def state(self) -> dict[str, NDArray[Any]]:
        numbers = {name: np.array(value) for name, value in self.core.carry().items()}
        return {
            "theta": self.core.theta(self.core.time),
            "direction": self.core.direction(),
            **numbers,
        }

    def progress(self) -> float:
        return min(self.core.time / self.end, 1.0) if self.end else 1.0

    def stats(self) -> dict[str, Any]:
        carry = self.core.carry()
        return {name: carry[name] for name in ("steps", "evaluations", "rejections")}

    def ran_away(self, first_loss: float, last_loss: float) -> bool:
        return False

    def advice(self) -> str:
        return "The flow itself grows without bound; weight_decay or sphere=True may hold it."
