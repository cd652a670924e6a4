"""SGD as a stepper. The steps run in the core, which is given the sizes of many at a time."""

from functools import partial
from typing import Any

import numpy as np

from .. import _core
from .._base.native import NativeActivation, NativeSgd, sized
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
from .step_advice import Trials
from .update_rule import Memory

_DRAWN_ENTRIES = 2**19  # of fresh inputs, which are drawn from a population at one time
_MOST_DRAWN_STEPS = 16_384  # at batch 1
_FUSED_STEPS = 16  # the core may fuse this many batch-1 steps, so a draw must not split them
# A first guess at a step's time: a fixed part, and a part for each parameter and sample.
_SECONDS_A_STEP, _SECONDS_A_PRODUCT = 1e-7, 3e-11
# A run has blown up if its loss has grown by this factor. Noise alone may raise a loss a long way.
_RUNAWAY_FACTOR, _NOISY_RUNAWAY_FACTOR = 1e4, 1e12


class SgdStepper(FixedStepper[Network]):
    """Runs SGD at one fixed step.

    Attributes:
        core: The core's SGD, which holds the committed state and the trial state.
        memory: Those two states of an optimizer that runs in Python.
        seconds_guess: The time that a step takes on one core, as estimated from the shapes.
        fed_steps: How many steps one feed of samples lasts for. A data set lasts for the whole run.
        fed_until: The count of steps at which the samples that the core has are used up.
    """

    def __init__(self, settings: SgdSettings, step: float, method: str, ranks: Ranks) -> None:
        self.method = method
        net, data = settings.net, settings.data
        self.settings, self.batch = settings, settings.batch or len(settings.data.probe_sample)
        products = net.total_width * net.theta.shape[1] * self.batch
        self.seconds_guess = _SECONDS_A_STEP + _SECONDS_A_PRODUCT * products
        super().__init__(settings.t, step, self.seconds_guess, ranks)
        self.memory = Memory()
        # Batch-1 steps can be fused into matrix products. Those dither their rounding errors and do
        # not carry them to the next step, which is too rough for some runs.
        self.may_fuse = net.activation.ridge and not needs_carry(settings, step)
        self.core: NativeSgd = sized("Sgd", net.theta.itemsize)(
            net.native,
            settings.seed,
            settings.protocol.native(self.batch),
            settings.motion.native(),
            settings.optimizer._native(net, self.memory),
            settings.noisy,
        )
        if isinstance(data, Dataset) or settings.batch is None:
            self.fed_steps = self.fed_until = MOST_STEPS + _FUSED_STEPS
            self._feed(data, "cyclic" if settings.batch is None else settings.order)
        else:
            self.fed_steps = _batches_a_draw(self.batch, data.dim) * settings.protocol.reuse
            self.fed_until = 0
            self.prepare_steps()
        self.block = self.core.steps_at_once

    def state(self) -> dict[str, Any]:
        return self.committed_state()

    def committed_state(self) -> dict[str, Any]:
        """The count of steps, the weights and the optimizer's state."""
        state = self.core.state()
        return state | self.memory.saved(state["step"])

    def restore(self, state: dict[str, Any]) -> None:
        self.core.restore(state)
        self.memory.restore(state)
        self.committed = self.reached = state["step"]
        if self.fed_steps < MOST_STEPS:  # the samples that were drawn may be for other steps
            self.fed_until = 0

    def stats(self) -> dict[str, Any]:
        return self.counts(self.reached) | {"step": self.step, "seed": self.settings.seed}

    def counts(self, steps: int) -> dict[str, Any]:
        """The entries of `stats` that count the work in this many steps."""
        return {"steps": steps, "evaluations": steps * self.settings.optimizer._evaluations}

    def ran_away(self, first_loss: float, last_loss: float) -> bool:
        settings = self.settings
        is_noisy = settings.noisy or settings.protocol.label_noise or settings.protocol.weight_noise
        factor = _NOISY_RUNAWAY_FACTOR if is_noisy else _RUNAWAY_FACTOR
        is_bounded_below = settings.data.loss.is_bounded_below
        if not is_bounded_below or last_loss <= factor * loss_scale(settings.data, first_loss):
            return False
        # A giant first step may be deliberate. Only growth that goes on after it is a blow-up.
        if self.reached == 1:
            return False
        return last_loss > factor * self._trials().loss_after_first_step(self.step)

    def advice(self) -> str:
        loss = self.settings.data.loss
        if not loss.is_bounded_below:
            return f"The {loss} loss has no minimum; weight_decay or sphere=True can give it one."
        cautious = min(default_step(self.settings), round_down(self.step / 4))
        safe = self._trials().advised_step(self.step, cautious, self.seconds_guess)
        return f"The step {self.step:g} is too large; try step={safe:g}.{loss.blow_up_note()}"

    def _trials(self) -> Trials:
        return Trials(self.settings, partial(SgdStepper, method=self.method, ranks=self.ranks))

    def _feed(self, data: Data, order: str) -> None:
        """Give the core the data from which it takes its batches, in this order."""
        net = self.settings.net
        source = objective_of(net, data, shared=True).velocity_source(net)
        self.settings.protocol.check_source(source)
        self.core.feed(source, getattr(_core.Order, order), self.may_fuse)
        self.source = source  # the core only borrows it

    def prepare_steps(self) -> int:
        """Draw fresh samples if the last draw is used up, and return how many steps they serve."""
        net, data, number = self.settings.net, self.settings.data, self.committed // self.fed_steps
        if self.committed >= self.fed_until and not isinstance(data, Dataset):
            batches = self.fed_steps // self.settings.protocol.reuse
            samples = data.sample_block(batches * self.batch, self.settings.seed, number)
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

        def take(sigma: NativeActivation) -> int:
            self.memory.begin_attempt(first, count, self.step)
            return self.core.attempt(sigma, sizes, temperatures)

        try:
            return Attempt(settings.net.with_native_activation(take))
        except FitError as error:
            return Attempt(0, str(error))


def _batches_a_draw(batch: int, dim: int) -> int:
    """The fixed number of batches of fresh samples that are drawn at one time."""
    steps = _DRAWN_ENTRIES // (batch * dim)
    if batch > 1:
        return max(steps, 1)
    return max(_FUSED_STEPS, min(steps, _MOST_DRAWN_STEPS) // _FUSED_STEPS * _FUSED_STEPS)
