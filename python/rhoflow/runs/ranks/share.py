"""One rank's particles, as part of a whole network."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from ... import _core
from ..._base import checks as check
from ..._base.checks import Floats
from ..._base.immutable import attributes_of, from_attributes
from ..._base.native import MOST_PARTICLES
from ..._base.stored import stored_as
from ..._base.stored.registry import declared_attributes
from ...models.activations import Unit
from ...models.network import Network
from .cores import sharing_cores
from .exchange import ALONE, Ranks

_STAND_INS = 256


@stored_as("Share")
class Share(Network):
    """The particles from `first` on, of a network of `whole_width` that lies across ranks.

    Its predictions, `rf.loss` and `rf.velocity` are the whole network's, so every rank has to ask
    for them together.
    """

    first: int
    whole_width: int
    is_share = True

    def gather(self) -> Network:
        """The whole network, on every rank."""
        theta, mass = zip(*self._ranks.gathered((self.theta, self.mass)), strict=True)
        return self.replace(theta=np.vstack(theta), mass=np.concatenate(mass))

    def replace(self, **changes: Any) -> Network:  # type: ignore[override]
        """These particles as a network of their own, with their masses."""
        own = {name: getattr(self, name) for name in declared_attributes(Network)}
        return from_attributes(Network, own).replace(**changes)

    @cached_property
    def _ranks(self) -> Ranks:
        raise TypeError(
            "a share that was saved or copied has no communicator; pass it to a dynamic with "
            "comm=, or join the ranks' .theta and .mass"
        )

    def _process_links(self) -> dict[str, Any]:
        return {"_ranks": self._ranks}

    def native_ranks(self) -> _core.Ranks:
        return _core.Ranks(self.first, self.whole_width, self._ranks.sum)

    def sum_over_ranks(self, values: Floats) -> Floats:
        return self._ranks.sum(values)

    @property
    def total_width(self) -> int:
        return self.whole_width

    @cached_property
    def representative(self) -> Network:  # type: ignore[override]
        """Neighbours come in pairs, so that a centred network stays so."""
        count = min(self.whole_width, _STAND_INS)
        places = np.arange(count)
        chosen = (
            places // 2 * (self.whole_width // 2) // max(count // 2, 1) * 2
            + places % 2
            - self.first
        )
        own, rows = (chosen >= 0) & (chosen < self.width), np.zeros((count, self.theta.shape[1]))
        rows[own] = self.theta[chosen[own]]
        mass = np.full(count, self._ranks.sum(self.mass.sum()) / count)
        return self.replace(theta=self._ranks.sum(rows).astype(self.dtype), mass=mass)


def spread(net: Network, comm: Any) -> AbstractContextManager[tuple[Network, Ranks]]:
    """With a communicator, this rank's particles as a share of all the ranks'."""
    if comm is not None:
        return _spread(net, Ranks(comm))
    if isinstance(net, Share):
        raise TypeError("net is one rank's share of a network; pass comm= as well, or net.gather()")
    return nullcontext((net, ALONE))


@contextmanager
def _spread(net: Network, ranks: Ranks) -> Iterator[tuple[Network, Ranks]]:
    with ranks.together():
        own = attributes_of(check.instance("net", net, Network))
        if type(net) not in (Network, Share) or isinstance(net.activation, Unit):
            raise TypeError("comm= takes a Network of ridge or radial units")
        common = {name: own[name] for name in ("dim", "has_bias", "outputs", "alpha", "trainable")}
        common |= {
            "dtype": net.dtype.name,
            "activation": repr(net.activation).split(" at 0x")[0],
            "use of mass": net.given_mass is None,
        }
        ranks.require_same({f"the network's {name}": value for name, value in common.items()})
        widths = ranks.gathered(net.width)
        whole = check.integer("the width over all ranks", sum(widths), most=MOST_PARTICLES)
        mass = np.full(net.width, 1 / whole) if net.given_mass is None else net.given_mass
        place = {"first": sum(widths[: ranks.rank]), "whole_width": whole}
        with sharing_cores(ranks):
            yield from_attributes(Share, own | place | {"given_mass": mass, "_ranks": ranks}), ranks
