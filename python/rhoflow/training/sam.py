"""`SAM`, the optimizer that takes its velocity at a point beside the weights."""

from dataclasses import dataclass

from .. import _core
from .._base import checks as check
from .._base.native import NativeOptimizer
from .._base.stored import stored_as
from ..models.network import Network
from .motion import Motion
from .optimizers import checked_optimizer
from .update_rule import Memory, UpdateRule


@stored_as("SAM")
@dataclass(frozen=True)
class SAM(UpdateRule):
    """Sharpness-aware minimisation, for the `optimizer` argument of `sgd`.

    Each step finds v, the velocity less the weight decay, and then finds it again on the same batch
    at the point θ − radius·v/‖v‖. The inner optimizer moves θ by that second v. The norm is the
    Euclidean one over all the weights that move.

    Attributes:
        radius: How far uphill that point lies. A negative radius puts it downhill.
        inner: Any other optimizer, or None for plain steps.
        normalize: If False, the point is θ − radius·v. With a radius of minus the step, that is the
            extragradient method.
    """

    radius: float = 0.05
    inner: UpdateRule | None = None
    normalize: bool = True

    def __post_init__(self) -> None:
        check.real("radius", self.radius)
        check.flag("normalize", self.normalize)
        if self._update._evaluations > 1:
            raise TypeError(f"inner must take one velocity a step, which {self.inner!r} does not")

    @property
    def _update(self) -> UpdateRule:
        return checked_optimizer("inner", self.inner)

    def _native(self, net: Network, memory: Memory) -> NativeOptimizer:
        inner = self._update._native(net, memory)
        return _core.sam_optimizer(net.native, self.radius, bool(self.normalize), inner)

    @property
    def _evaluations(self) -> int:
        return 2

    def _stiffness(self, curvature: float, motion: Motion) -> float:
        # Without the norm, a mode of curvature κ acts as one of κ(1 + radius·κ). The shift has no
        # rates in it, so there κ may be larger by the slowest one.
        if not self.normalize and self.radius > 0:
            curvature *= 1 + self.radius * curvature / min(filter(None, motion.rates), default=1)
        return self._update._stiffness(curvature, motion)

    # In all else it behaves as its inner optimizer does.

    def _check(self, motion: Motion) -> None:
        self._update._check(motion)

    @property
    def _gain(self) -> float:
        return self._update._gain

    def _entry_sizes(self, net: Network) -> tuple[float, ...]:
        return self._update._entry_sizes(net)

    def _stiff_rates(self, net: Network, motion: Motion) -> tuple[float, ...]:
        return self._update._stiff_rates(net, motion)

    def _longest_accurate_step(self, motion: Motion) -> float:
        return self._update._longest_accurate_step(motion)

    @property
    def _widens_stationary_law(self) -> bool:
        return self._update._widens_stationary_law
