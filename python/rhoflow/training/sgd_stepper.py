"""SGD as a stepper. The steps run in the core, which is given the sizes of many at a time."""

from typing import Any

import numpy as np

from .. import _core
from .._base.native import NativeSgd, sized
from ..data.dataset import Dataset
from ..models.activations import FitError
from ..models.network import Network
from ..objectives import Data, objective_of
from ..runs.fixed_steps import MOST_STEPS, Attempt, FixedStepper
from ..runs.ranks.exchange import Ranks
from ..runs.scores import loss_scale
from .default_step import default_step, round_down
from .rounding import needs_carry
from .sgd_settings import SgdSettings

_DRAWN_ENTRIES = 2**19  # of fresh inputs, which are drawn from a population at one time
_MOST_DRAWN_STEPS = 16_384  # at batch 1
_FUSED_STEPS = 16  # the core may fuse this many batch-1 steps, so a draw must not split them
# A first guess at a step's time: a fixed part, and a part for each parameter and sample.
_SECONDS_A_STEP, _SECONDS_A_PRODUCT = 1e-7, 3e-11
# A run has blown up if its loss has grown by this factor. Noise alone may raise a loss a long way.
_RUNAWAY_FACTOR, _NOISY_RUNAWAY_FACTOR = 1e4, 1e12
_PLAIN = _core.Optimizer(_core.Rule.plain)


class SgdStepper(FixedStepper[Network]):
    """Runs SGD at one fixed step.

    Attributes:
        core: The core's SGD, which holds the committed state and the trial state.
        fed_steps: How many steps one feed of samples lasts for. A data set lasts for the whole run.
        fed_until: The count of steps at which the samples that the core has are used up.
    """

    def __init__(self, settings: SgdSettings, step: float, method: str, ranks: Ranks) -> None:
        self.method = method
        net, data = settings.net, settings.data
        self.settings, self.batch = settings, settings.batch or len(settings.data.probe_sample)
        seconds = _SECONDS_A_STEP + _SECONDS_A_PRODUCT * net.theta.size * self.batch
        super().__init__(settings.t, step, seconds, ranks)
        # Batch-1 steps can be fused into matrix products. Those dither their rounding errors and do
        # not carry them to the next step, which is too rough for some runs.
        self.may_fuse = net.activation.ridge and not needs_carry(settings, step)
        self.core: NativeSgd = sized("Sgd", net.theta.itemsize)(
            net.native,
            settings.seed,
            self.batch,
            settings.motion.native(),
            settings.optimizer._native() if settings.optimizer else _PLAIN,
            settings.noisy,
        )
        if isinstance(data, Dataset) or settings.batch is None:
            self.fed_steps = self.fed_until = MOST_STEPS + _FUSED_STEPS
            self._feed(data, "cyclic" if settings.batch is None else settings.order)
        else:
            self.fed_steps = _steps_a_draw(self.batch, data.dim)
            self.fed_until = 0
            self.prepare_steps()
        self.block = self.core.steps_at_once

    def state(self) -> dict[str, Any]:
        return self.core.state()

    def restore(self, state: dict[str, Any]) -> None:
        self.core.restore(state)
        self.committed = self.reached = state["step"]
        if self.fed_steps < MOST_STEPS:  # the samples that were drawn may be for other steps
            self.fed_until = 0

    def stats(self) -> dict[str, Any]:
        steps, seed = self.reached, self.settings.seed
        return {"steps": steps, "evaluations": steps, "step": self.step, "seed": seed}

    def ran_away(self, first_loss: float, last_loss: float) -> bool:
        factor = _NOISY_RUNAWAY_FACTOR if self.settings.noisy else _RUNAWAY_FACTOR
        is_bounded_below = self.settings.data.loss.is_bounded_below
        return is_bounded_below and last_loss > factor * loss_scale(self.settings.data, first_loss)

    def advice(self) -> str:
        loss = self.settings.data.loss
        if not loss.is_bounded_below:
            return f"The {loss} loss has no minimum; weight_decay or sphere=True can give it one."
        safe = min(default_step(self.settings), round_down(self.step / 4))
        return f"The step {self.step:g} is too large; try step={safe:g}.{loss.blow_up_note()}"

    def _feed(self, data: Data, order: str) -> None:
        """Give the core the data from which it takes its batches, in this order."""
        net = self.settings.net
        source = objective_of(net, data, shared=True).velocity_source(net)
        self.core.feed(source, getattr(_core.Order, order), self.may_fuse)
        self.source = source  # the core only borrows it

    def prepare_steps(self) -> int:
        """Draw fresh samples if the last draw is used up, and return how many steps they serve."""
        net, data, number = self.settings.net, self.settings.data, self.committed // self.fed_steps
        if self.committed >= self.fed_until and not isinstance(data, Dataset):
            samples = data.sample_block(self.fed_steps * self.batch, self.settings.seed, number)
            self._feed(data.with_all_classes(samples, net), "cyclic")
            self.fed_until = (number + 1) * self.fed_steps
        return self.fed_until - self.committed

    def commit(self) -> None:
        self.core.commit()

    def current(self, *, trial: bool) -> Network:
        return self.settings.net.moved_to(self.core.theta(trial))

    def attempt(self, count: int) -> Attempt:
        settings, first = self.settings, self.committed
        if settings.schedule.constant is not None and not settings.noisy:
            sizes, temperatures = np.full(count, self.step * settings.schedule.constant), None
        else:
            times = np.arange(first, first + count) * self.step
            sizes = self.step * settings.schedule(times)
            temperatures = settings.temperature(times) if settings.noisy else None
        sizes[-1:] *= self.share_of_step(first + count)
        try:
            taken = settings.net.with_native_activation(
                lambda sigma: self.core.attempt(sigma, sizes, temperatures)
            )
            return Attempt(taken)
        except FitError as error:
            return Attempt(0, str(error))


def _steps_a_draw(batch: int, dim: int) -> int:
    """The fixed number of steps for which fresh samples are drawn at one time."""
    steps = _DRAWN_ENTRIES // (batch * dim)
    if batch > 1:
        return max(steps, 1)
    return max(_FUSED_STEPS, min(steps, _MOST_DRAWN_STEPS) // _FUSED_STEPS * _FUSED_STEPS)
