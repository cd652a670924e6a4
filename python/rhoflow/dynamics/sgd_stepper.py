"""SGD as a stepper: it feeds the core the sizes of many steps at a time."""

import math
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._native import sized
from ..activations import FitError
from ..dataset import Dataset
from ..network import Network
from ..objectives import objective_of
from .driver import BlowUp
from .sgd_settings import SgdSettings
from .step_size import default_step, round_down

_MOST_STEPS = 10**12
_MOST_AT_ONCE = 2**18  # bounds the arrays of step sizes
_DRAWN_ENTRIES = 2**19
_PLAIN = _core.Optimizer(_core.Rule.plain)


class SgdStepper:
    method = "SGD"

    def __init__(self, settings: SgdSettings, step: float) -> None:
        net, data = settings.net, settings.data
        self.settings, self.step = settings, step
        exact = settings.t / step
        if exact > _MOST_STEPS:
            raise ValueError(
                f"t = {settings.t:g} at step {step:g} takes {exact:.1e} steps, and the limit is "
                f"{_MOST_STEPS:.0e}; take a larger step, on scaled data if it is not"
            )
        # A t within rounding of a whole number of steps gets no sliver of a last one.
        whole = abs(exact - round(exact)) <= min(1e-7 * exact, 1e-3)
        self.total = round(exact) if whole else math.ceil(exact)
        self.full_steps = self.total if whole else self.total - 1

        self.batch = settings.batch or len(settings.rows)
        self.core: _core._Sgd = sized("Sgd", net.theta.itemsize)(
            net._cloud,
            settings.seed,
            self.batch,
            settings.motion.native(),
            settings.optimizer._native() if settings.optimizer else _PLAIN,
            settings.noisy,
        )
        self.committed = self.reached = 0
        self.seconds_a_step = 1e-7 + 3e-11 * net.theta.size * self.batch
        if isinstance(data, Dataset):
            self.fed_steps = self.fed_until = _MOST_STEPS + 16
            self._feed(data, "cyclic" if settings.batch is None else settings.order)
        else:
            # Samples are drawn a fixed number of steps at a time, whole blocks of 16 or else one.
            steps = _DRAWN_ENTRIES // (self.batch * data.dim)
            self.fed_steps = (
                max(16, min(steps, 16_384) // 16 * 16) if self.batch == 1 else max(steps, 1)
            )
            self.fed_until = 0
            self._draw()
        self.block: int = self.core.block_steps

    def snap(self, t: float) -> float:
        return self._time(self._steps_to(t))

    def advance(self, t: float, budget: float) -> bool:
        goal = min(self._steps_to(t), self.full_steps) // self.block * self.block
        if self.committed < goal:
            # At least 16, since an attempt begins by copying the particles.
            affordable = min(max(int(budget / self.seconds_a_step), 16), _MOST_AT_ONCE)
            self._draw()
            count = min(
                goal - self.committed,
                self.fed_until - self.committed,
                -(-affordable // self.block) * self.block,
            )
            started = time.perf_counter()
            self._attempt(count)
            self.core.commit()
            self.committed += count
            self.seconds_a_step = (time.perf_counter() - started + 1e-6) / count
        return self.committed >= goal

    def at(self, t: float) -> Network:
        ahead = self._steps_to(t) - self.committed
        if ahead:
            self._draw()
            self._attempt(ahead)
        return self._network(trial=ahead > 0)

    def state(self) -> dict[str, NDArray[Any]]:
        moments = {f"moment{i + 1}": array for i, array in enumerate(self.core.moments())}
        return {"step": np.array(self.committed), "theta": self.core.theta(False), **moments}

    def progress(self) -> float:
        return self.committed / max(self.total, 1)

    def stats(self) -> dict[str, Any]:
        steps, seed = self.reached, self.settings.seed
        return {"steps": steps, "evaluations": steps, "step": self.step, "seed": seed}

    def ran_away(self, first_loss: float, last_loss: float) -> bool:
        # Noise may heat a run a long way. From a start at the optimum, so may rounding.
        factor = 1e12 if self.settings.noisy else 1e4
        runs_up = self.settings.data.loss != "correlation"
        return runs_up and last_loss > factor * max(
            first_loss, self.settings.rows._target_scale**2, 1e-12
        )

    def advice(self) -> str:
        if self.settings.data.loss == "correlation":
            return (
                "The correlation loss has no minimum; weight_decay or sphere=True can give it one."
            )
        safe = min(default_step(self.settings), round_down(self.step / 4))
        return f"The step {self.step:g} is too large; try step={safe:g}."

    def _feed(self, data: Dataset, order: str) -> None:
        net = self.settings.net
        source = objective_of(net, data).source(net)
        self.core.feed(source, getattr(_core.Order, order), net.activation.ridge)
        self.source = source  # the core only borrows it

    def _draw(self) -> None:
        """Fresh samples from the population, if those fed so far are used up."""
        net, data, number = self.settings.net, self.settings.data, self.committed // self.fed_steps
        if self.committed == self.fed_until and not isinstance(data, Dataset):
            rows = data._block(self.fed_steps * self.batch, self.settings.seed, number)
            self._feed(
                rows._labelled_like(data._fixed, net) if data.loss == "softmax" else rows, "cyclic"
            )
            self.fed_until += self.fed_steps

    def _steps_to(self, t: float) -> int:
        below = min(int(t / self.step), self.total)
        above = min(below + 1, self.total)
        return below if t - self._time(below) < self._time(above) - t else above

    def _time(self, steps: int) -> float:
        return self.settings.t if steps == self.total else steps * self.step

    def _network(self, *, trial: bool) -> Network:
        return self.settings.net._moved_to(self.core.theta(trial))

    def _attempt(self, count: int) -> None:
        """Take the trial state this many steps past the committed one."""
        sound, cause = self._try(count)
        if sound == count:
            self.reached = self.committed + count
            return
        # The state `sound` steps on is the first bad one, or with a cause somewhere before it.
        good, bad = (0, count) if cause else (max(sound - 1, 0), sound)
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if self._try(middle + 1)[0] > middle else (good, middle)
        self._try(good)
        self.reached = self.committed + good
        raise BlowUp(self._time(self.reached), self._network(trial=True), cause)

    def _try(self, count: int) -> tuple[int, str]:
        settings, first = self.settings, self.committed
        if settings.schedule.constant is not None and not settings.noisy:
            sizes, heat = np.full(count, self.step * settings.schedule.constant), None
        else:
            times = np.arange(first, first + count) * self.step
            sizes = self.step * settings.schedule(times)
            heat = settings.temperature(times) if settings.noisy else None
        if count and first + count > self.full_steps:
            sizes[-1] *= settings.t / self.step - self.full_steps
        try:
            return settings.net._apply(lambda sigma: self.core.attempt(sigma, sizes, heat)), ""
        except FitError as error:
            return 0, str(error)
