"""SGD as a stepper: it feeds the core the sizes of many steps at a time."""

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

_DRAWN_ENTRIES = 2**19
_PLAIN = _core.Optimizer(_core.Rule.plain)


class SgdStepper(FixedStepper[Network]):
    def __init__(self, settings: SgdSettings, step: float, method: str, ranks: Ranks) -> None:
        self.method = method
        net, data = settings.net, settings.data
        self.settings, self.batch = settings, settings.batch or len(settings.data.probe_sample)
        super().__init__(settings.t, step, 1e-7 + 3e-11 * net.theta.size * self.batch, ranks)
        # Batch-1 steps can be fused into matrix products, which dither their rounding.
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
            self.fed_steps = self.fed_until = MOST_STEPS + 16
            self._feed(data, "cyclic" if settings.batch is None else settings.order)
        else:
            # Samples are drawn a fixed number of steps at a time, whole blocks of 16 or else one.
            steps = _DRAWN_ENTRIES // (self.batch * data.dim)
            self.fed_steps = (
                max(16, min(steps, 16_384) // 16 * 16) if self.batch == 1 else max(steps, 1)
            )
            self.fed_until = 0
            self.prepare_steps()
        self.block = self.core.block_steps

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
        # Noise may heat a run a long way.
        factor = 1e12 if self.settings.noisy else 1e4
        runs_up = self.settings.data.loss != "correlation"
        return runs_up and last_loss > factor * loss_scale(self.settings.data, first_loss)

    def advice(self) -> str:
        if self.settings.data.loss == "correlation":
            return (
                "The correlation loss has no minimum; weight_decay or sphere=True can give it one."
            )
        safe = min(default_step(self.settings), round_down(self.step / 4))
        return f"The step {self.step:g} is too large; try step={safe:g}."

    def _feed(self, data: Data, order: str) -> None:
        net = self.settings.net
        source = objective_of(net, data, shared=True).velocity_source(net)
        self.core.feed(source, getattr(_core.Order, order), self.may_fuse)
        self.source = source  # the core only borrows it

    def prepare_steps(self) -> int:
        """Fresh samples from the population, if those fed so far are used up."""
        net, data, number = self.settings.net, self.settings.data, self.committed // self.fed_steps
        if self.committed >= self.fed_until and not isinstance(data, Dataset):
            rows = data.sample_block(self.fed_steps * self.batch, self.settings.seed, number)
            self._feed(data.with_all_classes(rows, net), "cyclic")
            self.fed_until = (number + 1) * self.fed_steps
        return self.fed_until - self.committed

    def commit(self) -> None:
        self.core.commit()

    def current(self, *, trial: bool) -> Network:
        return self.settings.net.moved_to(self.core.theta(trial))

    def attempt(self, count: int) -> Attempt:
        settings, first = self.settings, self.committed
        if settings.schedule.constant is not None and not settings.noisy:
            sizes, heat = np.full(count, self.step * settings.schedule.constant), None
        else:
            times = np.arange(first, first + count) * self.step
            sizes = self.step * settings.schedule(times)
            heat = settings.temperature(times) if settings.noisy else None
        sizes[-1:] *= self.share_of_step(first + count)
        try:
            taken = settings.net.with_native_activation(
                lambda sigma: self.core.attempt(sigma, sizes, heat)
            )
            return Attempt(taken)
        except FitError as error:
            return Attempt(0, str(error))
