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

_REPRESENTATIVES = 256  # the most particles that stand for the whole network


@stored_as("Share")
class Share(Network):
    """One rank's particles of a network that lies across MPI ranks.

    Its predictions, `rf.loss` and `rf.velocity` are those of the whole network, so all ranks must
    ask for them together.

    Attributes:
        first: The index of this rank's first particle in the whole network.
        whole_width: The number of particles on all ranks.
    """

    first: int
    whole_width: int
    is_share = True

    def gather(self) -> Network:
        """Collect the whole network on every rank. All ranks must call this together."""
        theta, mass = zip(*self._ranks.gathered((self.theta, self.mass)), strict=True)
        return self.replace(theta=np.vstack(theta), mass=np.concatenate(mass))

    def replace(self, **changes: Any) -> Network:  # type: ignore[override]
        """A plain `Network` of this rank's particles and their masses, with these changes."""
        own = {name: getattr(self, name) for name in declared_attributes(Network)}
        return from_attributes(Network, own).replace(**changes)

    @cached_property
    def _ranks(self) -> Ranks:
        """`joined_across_ranks` sets the ranks, so this runs only for a share that lost them."""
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
        """A small network of particles taken evenly from all ranks, the same on each rank.

        They are taken as neighbouring pairs, so that the sample of a centred network is centred.
        """
        count = min(self.whole_width, _REPRESENTATIVES)
        places = np.arange(count)
        pairs = places // 2 * (self.whole_width // 2) // max(count // 2, 1)
        chosen = 2 * pairs + places % 2 - self.first  # as indices into this rank's particles
        own = (chosen >= 0) & (chosen < self.width)
        theta = np.zeros((count, self.theta.shape[1]))
        theta[own] = self.theta[chosen[own]]
        mass = np.full(count, self._ranks.sum(self.mass.sum()) / count)
        return self.replace(theta=self._ranks.sum(theta).astype(self.dtype), mass=mass)


def joined_across_ranks(net: Network, comm: Any) -> AbstractContextManager[tuple[Network, Ranks]]:
    """The context in which a dynamic runs. It gives the network to step, and the ranks.

    With a communicator, `net` holds this rank's particles, and becomes a `Share` of the network of
    all ranks. Within the context the ranks share the cores, and an error on one ends all. With
    `comm=None` it gives `net` itself and `ALONE`.
    """
    if comm is not None:
        return _joined_across_ranks(net, Ranks(comm))
    if isinstance(net, Share):
        raise TypeError("net is one rank's share of a network; pass comm= as well, or net.gather()")
    return nullcontext((net, ALONE))


@contextmanager
def _joined_across_ranks(net: Network, ranks: Ranks) -> Iterator[tuple[Network, Ranks]]:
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
