"""The pass that `partial_fit` takes, with an optimizer whose state goes on from call to call."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._base.checks import Floats
from ..._base.schedules import TimeFunction
from ..._base.stored import stored_as
from ...data.dataset import Dataset
from ...models.network import Network
from ...runs.driver import state_at
from ...runs.ranks.exchange import ALONE
from ...runs.stepper import BlowUp
from ...training.motion import Motion
from ...training.sgd_settings import SgdSettings
from ...training.sgd_stepper import SgdStepper
from ...training.update_rule import UpdateRule
from .scaling import Summary

_STEADY_STEPS = 100  # a stream has no known end, so after about so many steps they fall as 1/√count


@stored_as("estimators.Stream")
class Stream(NamedTuple):
    """What an estimator remembers of its training so far.

    Attributes:
        inputs: The statistics of all the inputs that it has met.
        targets: Those of the targets, or None for classes.
        moments: The optimizer's, or None if it is to start afresh.
        seed: For the order of the samples.
    """

    inputs: Summary
    targets: Summary | None
    moments: Floats | None
    seed: int


class Pass(NamedTuple):
    """How a network takes one pass over some samples, in batches of this size."""

    optimizer: UpdateRule
    motion: Motion
    step: float
    batch: int
    seed: int

    def taken(
        self, net: Network, data: Dataset, steps_before: int, moments: Floats | None
    ) -> tuple[Network, int, Floats]:
        """The network, the count of steps and the optimizer's moments after the pass."""
        batch, steps = min(self.batch, len(data)), math.ceil(len(data) / self.batch)
        end = (steps_before + steps) * self.step
        order = np.random.default_rng([self.seed, steps_before]).permutation(len(data))
        settings = SgdSettings(
            net=net,
            data=data.subset(order),
            t=end,
            batch=batch,
            order="cyclic",
            seed=self.seed,
            motion=self.motion,
            optimizer=self.optimizer,
            schedule=TimeFunction("schedule", self._slowing),
            temperature=TimeFunction("temperature", 0.0),
        )
        stepper = SgdStepper(settings, self.step, "SGD", ALONE)
        state: dict[str, Any] = stepper.state() | {"step": steps_before}
        stepper.restore(state if moments is None else state | {"moments": moments})
        try:
            final = state_at(stepper, end)
        except BlowUp:
            raise ArithmeticError(f"training blew up at step={self.step:g}; lower it") from None
        return final, steps_before + steps, stepper.state()["moments"]

    def _slowing(self, t: Floats) -> Floats:
        return 1 / np.sqrt(1 + t / (_STEADY_STEPS * self.step))
