"""`Muon`, the optimizer whose direction is the polar factor of the momentum."""

import math
from dataclasses import dataclass

from .. import _core
from .._base.native import NativeOptimizer
from .._base.stored import stored_as
from ..models.network import Network
from .optimizers import check_share
from .update_rule import Memory, UpdateRule


@stored_as("Muon")
@dataclass(frozen=True)
class Muon(UpdateRule):
    """Muon, for the `optimizer` argument of `sgd`. With `beta=0` it is spectral descent.

    Each step is m ← βm + v, where v is the velocity less the weight decay. The matrix w then moves
    along the polar factor UVᵀ of its momentum USVᵀ, and so does a if there are several outputs. The
    other parts move along m. Singular values below 10⁻⁶ of the largest (10⁻⁵ in float32) stay 0.

    Attributes:
        beta: The share β of the momentum m that each step keeps, at least 0 and below 1.
    """

    beta: float = 0.95

    def __post_init__(self) -> None:
        check_share("beta", self.beta)

    def _native(self, net: Network, memory: Memory) -> NativeOptimizer:
        return _core.muon_update(net.native, self.beta)

    @property
    def _gain(self) -> float:
        return 1 / (1 - self.beta)

    def _entry_sizes(self, net: Network) -> tuple[float, ...]:
        # The vectors along a polar factor's longer side have unit length.
        outputs, dim, _ = net.layout.sizes
        a_size, w_size = (1 / math.sqrt(max(net.total_width, side)) for side in (outputs, dim))
        return (a_size if outputs > 1 else 0.0, w_size, 0.0)
