"""SGD at its default step, which is halved if the weights grow until it would be unstable.

No estimate at the start can tell how far the weights will grow: a direction in which the inputs
vary little needs large weights, and is learnt late. So the step's stability is reviewed during the
run. Reviews fall on fixed counts of steps, so that records and the end time never change the path.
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
from .rounding import check_rounding
from .sgd_settings import SgdSettings
from .sgd_stability import StabilityGauge
from .sgd_stepper import SgdStepper

# Reviews are at least this many steps apart, and there are this many while the count doubles. So
# they take a small and falling share of a run's time.
_LEAST_SPACING, _REVIEWS_A_DOUBLING = 128, 8
_GROWTH = 1.05  # the curvature is estimated again once the weights have grown by this factor
_MOST_HALVINGS = 12  # after these, a blow-up is reported to the user
_LARGEST_STABLE = 1.8  # of step × curvature: the edge of stability, 2, less a tenth


class HalvingSgdStepper(SgdStepper):
    """SGD that halves its step when a review finds it unstable, or when the run blows up.

    A halving doubles the count of steps, so that time is still that count times the step. If the
    weights have grown abruptly, the run first goes back to its last review.

    Attributes:
        first_times: The times of the steps before any halving. Records snap to these.
        reviewed: The state at the last review, with three more keys. "halvings" counts those so
            far, "skipped" is what doubling has added to the count of steps, and "sizes" holds the
            weights' sizes at the last estimate of the curvature.
    """

    def __init__(self, settings: SgdSettings, step: float, method: str, ranks: Ranks) -> None:
        super().__init__(settings, step, method, ranks)
        self.first_times = StepTimes(settings.t, step)
        self.gauge = StabilityGauge(settings.stiff_parts)
        sizes = self.gauge.sizes(settings.net.representative)
        self.reviewed: dict[str, Any] = {"halvings": 0, "skipped": 0, "sizes": sizes}
        self.reviewed |= self.committed_state()
        # A halving takes several assignments. If Ctrl-C strikes among them, `state` gives this.
        self.restoring: dict[str, Any] | None = None
        self._net_at_record = settings.net

    def snap(self, t: float) -> float:
        return self.first_times.snap(t)

    def advance(self, t: float, seconds: float) -> bool:
        step = self.step
        try:
            self._review()  # a review is due here only if Ctrl-C cut the last one short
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
        # A state that release 0.2 saved has no review, and then counts as reviewed itself.
        self.reviewed = state.get("reviewed") or self.reviewed | state
        StepTimes.__init__(self, self.end, self.first_times.step / 2 ** self.reviewed["halvings"])
        super().restore(state)

    def stats(self) -> dict[str, Any]:
        return super().stats() | self.counts(self.reached - self.reviewed["skipped"])

    def _spacing(self) -> int:
        """The steps between reviews: a power of two, and at most an eighth of those so far."""
        return max(_LEAST_SPACING, 2 ** self.committed.bit_length() // (2 * _REVIEWS_A_DOUBLING))

    def prepare_steps(self) -> int:
        return min(super().prepare_steps(), self._spacing() - self.committed % self._spacing())

    def _review(self) -> None:
        """If a review is due and the weights have grown, halve a step that has become unstable."""
        if self.committed == self.reviewed["step"] or self.committed % self._spacing():
            return
        state = self.reviewed | self.committed_state()
        net = self.settings.net.moved_to(state["theta"]).representative
        sizes = self.gauge.sizes(net)
        if (sizes > _GROWTH * state["sizes"]).any():
            state["sizes"] = np.maximum(sizes, state["sizes"])
            if state["halvings"] < _MOST_HALVINGS and self._is_unstable(self.step, net):
                is_abrupt = self._is_unstable(self.step / 2, net)
                self._halve_from(self.reviewed if is_abrupt else state)
                return
        self.reviewed = state

    def _retreat_from(self, blow_up: BlowUp) -> None:
        """Go back to the last review at half the step, unless the blow-up has another cause."""
        if blow_up.cause or self.reviewed["halvings"] == _MOST_HALVINGS:
            raise blow_up
        self._halve_from(self.reviewed)

    def _halve_from(self, state: dict[str, Any]) -> None:
        """Go on from this state at half the step."""
        halved = state | {
            "step": 2 * state["step"],  # the core's count of steps, and not their length
            "halvings": state["halvings"] + 1,
            "skipped": state["skipped"] + state["step"],
        }
        self.restoring = halved | {"reviewed": halved}
        self.restore(self.restoring)
        self.restoring = None

    def _is_unstable(self, step: float, net: Network) -> bool:
        """Whether the step is past the edge of stability, 2/curvature, or within a tenth of it."""
        settings, now = self.gauge.settings, np.array([self.committed * self.step])
        size = step * float(settings.schedule(now)[0])
        with np.errstate(all="ignore"):
            curvature = self.gauge.curvature(net, size * settings.momentum_gain)
            stiffness = settings.stiffness(curvature + settings.motion.fastest_decay)
            return not size * stiffness < _LARGEST_STABLE  # NaN counts as unstable


def stepper_for(
    method: str,
    call: Call[Network],
    settings: SgdSettings,
    step: float | None,
    *,
    steps: int | None = None,
    longest_default: float = math.inf,
) -> SgdStepper:
    """The stepper for the user's `step`, or for a default one of at most `longest_default`.

    `method` is the dynamic's name. A number of `steps` takes the place of the end time in
    `settings`. Only a default step is ever halved, and only if the number of steps is left open.
    """
    settings.optimizer._check(settings.motion)
    if step is None:
        if steps is not None:
            # A later end never gives a longer step, so no run of these steps ends after this time.
            settings = settings._replace(t=steps * default_step(settings._replace(t=0.0)))
        size = call.settle("step", min(default_step(settings), longest_default))
    else:
        size = call.settle("step", check.positive("step", step))
    if steps is not None:
        settings = settings._replace(t=check.real("steps × step", steps * size))
    # No step tames a loss that has no minimum.
    may_halve = step is None and steps is None and settings.data.loss.is_bounded_below
    kind = HalvingSgdStepper if may_halve and settings.feels_curvature else SgdStepper
    stepper = kind(settings, size, method, call.ranks)
    check_rounding(settings._replace(net=settings.net.representative), size)
    return stepper
