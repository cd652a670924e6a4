"""Short trial runs, which judge a run of SGD whose loss has grown and find the step to advise.

An estimate of the curvature must allow for the worst, and can be a hundred times too cautious. A
trial shows what really happens.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.arrays import thinned
from .._base.schedules import TimeFunction
from ..models.activations import FitError
from ..models.network import Network
from ..objectives import objective_of
from ..runs.driver import state_at
from ..runs.fixed_steps import FixedStepper
from ..runs.scores import loss_scale
from ..runs.stepper import BlowUp
from .sgd_settings import SgdSettings

_SAMPLES = 256  # at most this many give the loss in a trial
_UNSTABLE_GROWTH = 30  # a step has failed its trial if the loss has grown by this factor
_MOST_CAUTION = 1e6  # no step is tried that is longer than the cautious one by more than this
_SHORTENING = 1.5  # from one step that is tried to the next
_MARGIN = 2.2  # below the step that passed, since a run may meet more curvature than a trial does
# A step passes if it stays calm for about this many seconds of work, within these counts of steps.
_CALM_SECONDS, _LEAST_CALM_STEPS, _MOST_CALM_STEPS = 2.0, 64, 512
_MOST_SECONDS_A_STEP = 0.2  # with dearer steps, trials would hold up the error for too long
# The state is kept after every so many steps, and this many states are kept.
_STEPS_BETWEEN_STATES, _KEPT_STATES = 16, 4


class Trials:
    """Runs that start where a given run does, and leave it as it is.

    Args:
        settings: Those of the given run.
        make_stepper: Makes a stepper from settings and a step.
    """

    def __init__(
        self,
        settings: SgdSettings,
        make_stepper: Callable[[SgdSettings, float], FixedStepper[Network]],
    ) -> None:
        self.settings, self.make_stepper = settings, make_stepper
        data = settings.data.probe_sample
        samples = data.subset(thinned(np.arange(len(data)), _SAMPLES))
        self.objective = objective_of(settings.net, samples, shared=True)

    def loss_after_first_step(self, step: float) -> float:
        """The loss after one step of this length."""
        return self._loss_after(1, self.make_stepper(self.settings._replace(t=step), step))

    def advised_step(self, failed: float, cautious: float, seconds_a_step: float) -> float:
        """A step of two digits that is safely stable.

        The curvature often grows as a network learns. So the trial shortens its step each time that
        it becomes unstable, and goes on from a little before that point and not from the start.

        Args:
            failed: The step that blew up.
            cautious: A step that is taken to be stable. The advice is never less.
            seconds_a_step: An estimate of a step's cost, which is the same on all ranks.
        """
        if seconds_a_step > _MOST_SECONDS_A_STEP:
            return cautious
        length = int(np.clip(_CALM_SECONDS / seconds_a_step, _LEAST_CALM_STEPS, _MOST_CALM_STEPS))
        settings = self.settings
        steady = settings._replace(
            schedule=TimeFunction("schedule", settings.schedule.largest(settings.t)),
            temperature=TimeFunction("temperature", settings.temperature.largest(settings.t)),
        )
        start = self.make_stepper(steady, failed).state()
        step = min(failed / _SHORTENING, _MOST_CAUTION * cautious)
        states = deque([start], _KEPT_STATES)
        while step > _MARGIN * cautious and not self._stays_calm(steady, step, length, states):
            if len(states) > 1:  # the instability may have begun before the last state
                states.pop()
            step /= _SHORTENING
        # The longer steps may have led to flatter ground, so the advice must pass from the start.
        while (step := float(f"{step / _MARGIN:.1e}")) > cautious:
            if self._stays_calm(steady, step, length, deque([start], 1)):
                return step
        return cautious

    def _stays_calm(
        self, settings: SgdSettings, step: float, length: int, states: deque[dict[str, Any]]
    ) -> bool:
        """Whether `length` steps from the last of the states stay calm. It adds to the states."""
        first = states[-1]["step"]
        stepper = self.make_stepper(settings._replace(t=(first + length) * step), step)
        stepper.restore(states[-1])
        limit = _UNSTABLE_GROWTH * loss_scale(settings.data, self._loss(settings.net))
        # The first steps are watched closely, since ReLU units that blow up may all die and so
        # look calm.
        for count in (1, 2, 4, 8, *range(_STEPS_BETWEEN_STATES, length + 1, _STEPS_BETWEEN_STATES)):
            if not self._loss_after(first + count, stepper) <= limit:
                return False
            if count >= _STEPS_BETWEEN_STATES:
                states.append(stepper.state())
        return True

    def _loss_after(self, steps: int, stepper: FixedStepper[Network]) -> float:
        """Advance to this count of steps and return the loss, which is infinite after a blow-up."""
        t = stepper.time_after(steps)
        try:
            return self._loss(state_at(stepper, t))
        except (BlowUp, FitError):
            return math.inf

    def _loss(self, net: Network) -> float:
        with np.errstate(all="ignore"):
            return self.objective.score(net)["loss"]
