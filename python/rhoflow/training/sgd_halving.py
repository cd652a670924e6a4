"""SGD at its default step, which is halved if the weights grow until it would be unstable.

No estimate at the start can tell how far the weights will grow: a direction in which the inputs
vary little needs large weights, and is learnt late. The reviews fall on fixed counts of steps, so
records and the end time still never change the path.
"""

import math
from typing import Any

import numpy as np

from .._base import checks as check
from ..models.network import Network
from ..runs.call import Call
from ..runs.fixed_steps import StepTimes
from ..runs.ranks.exchange import Ranks
from ..runs.stepper import BlowUp
from .default_step import default_step
from .optimizers import Adam
from .rounding import check_rounding
from .sgd_settings import SgdSettings
from .sgd_stability import StabilityGauge
from .sgd_stepper import SgdStepper

_LEAST_SPACING, _REVIEWS_A_DOUBLING = 128, 8
_GROWTH = 1.05  # of the weights, before the curvature is estimated again
_MOST_HALVINGS = 12


class HalvingSgdStepper(SgdStepper):
    """A halving doubles the count of steps, so that time is still that count times the step.

    `reviewed` is the core's state at the last review. If the weights then grow abruptly, the run
    goes back to it, and on at half the step. It also holds the "halvings" so far, the steps that
    doubling "skipped", and the weights' "sizes" at the last estimate of the curvature.
    """

    def __init__(self, settings: SgdSettings, step: float, method: str, ranks: Ranks) -> None:
        super().__init__(settings, step, method, ranks)
        self.first_times, self.gauge = StepTimes(settings.t, step), StabilityGauge(settings)
        sizes = self.gauge.sizes(settings.net.representative)
        self.reviewed: dict[str, Any] = {"halvings": 0, "skipped": 0, "sizes": sizes}
        self.reviewed |= self.core.state()
        self.restoring: dict[str, Any] | None = None  # keeps `state` whole under Ctrl-C
        self._net_at_record = settings.net

    def snap(self, t: float) -> float:
        return self.first_times.snap(t)

    def advance(self, t: float, seconds: float) -> bool:
        step = self.step
        try:
            self._review()  # one that Ctrl-C cut short
            is_reached = super().advance(t, seconds)
            self._review()
            if not is_reached or self.step != step:
                return False
            # The uncommitted steps up to t can blow up too. They are taken here, and not in `at`,
            # since only `advance` can tell the driver that there are steps to take again.
            self._net_at_record = super().at(t)
        except BlowUp as blow_up:
            self._retreat_from(blow_up)
            return False
        return True

    def at(self, t: float) -> Network:
        return self._net_at_record

    def state(self) -> dict[str, Any]:
        return self.restoring or super().state() | {"reviewed": self.reviewed}

    def restore(self, state: dict[str, Any]) -> None:
        # A run of release 0.2 has had no review.
        self.reviewed = state.get("reviewed") or self.reviewed | state
        StepTimes.__init__(self, self.end, self.first_times.step / 2 ** self.reviewed["halvings"])
        super().restore(state)

    def stats(self) -> dict[str, Any]:
        taken = self.reached - self.reviewed["skipped"]
        return super().stats() | {"steps": taken, "evaluations": taken}

    def _spacing(self) -> int:
        """The steps between reviews: a power of two, and at most an eighth of those so far."""
        return max(_LEAST_SPACING, 2 ** self.committed.bit_length() // (2 * _REVIEWS_A_DOUBLING))

    def prepare_steps(self) -> int:
        return min(super().prepare_steps(), self._spacing() - self.committed % self._spacing())

    def _review(self) -> None:
        if self.committed == self.reviewed["step"] or self.committed % self._spacing():
            return
        state = self.reviewed | self.core.state()
        net = self.settings.net.moved_to(state["theta"]).representative
        sizes = self.gauge.sizes(net)
        if (sizes > _GROWTH * state["sizes"]).any():
            state["sizes"] = np.maximum(sizes, state["sizes"])
            if state["halvings"] < _MOST_HALVINGS and self._is_too_long(self.step, net):
                is_abrupt = self._is_too_long(self.step / 2, net)
                self._halve_from(self.reviewed if is_abrupt else state)
                return
        self.reviewed = state

    def _retreat_from(self, blow_up: BlowUp) -> None:
        """A blow-up that names a cause is not the step's fault."""
        if blow_up.cause or self.reviewed["halvings"] == _MOST_HALVINGS:
            raise blow_up
        self._halve_from(self.reviewed)

    def _halve_from(self, state: dict[str, Any]) -> None:
        halved = state | {
            "step": 2 * state["step"],
            "halvings": state["halvings"] + 1,
            "skipped": state["skipped"] + state["step"],
        }
        self.restoring = halved | {"reviewed": halved}
        self.restore(self.restoring)
        self.restoring = None

    def _is_too_long(self, step: float, net: Network) -> bool:
        """Whether it is past the edge of stability, 2/λ, or within a tenth of it."""
        settings, now = self.settings, np.array([self.committed * self.step])
        size = step * float(settings.schedule(now)[0]) * settings.gain
        with np.errstate(all="ignore"):
            return (
                not size * (self.gauge.curvature(net, size) + settings.motion.fastest_decay) < 1.8
            )


def stepper_for(
    method: str,
    call: Call[Network],
    settings: SgdSettings,
    step: float | None,
    *,
    longest_default: float = math.inf,
) -> SgdStepper:
    """The stepper for the user's `step`, or for a default one of at most `longest_default`."""
    if step is None:
        size = call.settle("step", min(default_step(settings), longest_default))
    else:
        size = call.settle("step", check.positive("step", step))
    # Adam's steps are bounded, and no step tames the correlation loss, which has no minimum.
    has_edge = not isinstance(settings.optimizer, Adam) and settings.data.loss != "correlation"
    kind = HalvingSgdStepper if has_edge and step is None else SgdStepper
    stepper = kind(settings, size, method, call.ranks)
    check_rounding(settings._replace(net=settings.net.representative), size)
    return stepper
