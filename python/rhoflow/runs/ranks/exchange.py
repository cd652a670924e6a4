"""The messages between MPI ranks, which are built on one operation: a sum over all ranks.

Every message has the same length, and begins with two flags: "I have failed" and "I have finished".
So a rank that fails can join whichever sum the others have reached, and tell them. Otherwise they
would wait for it for ever.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._base.checks import Floats
from ..saving.codec import digest

_FAILED, _CLOSING = 0, 1  # the places of the flags in a message
_FLAGS = 2
_LENGTH = 512  # numbers in a message, with its flags; a longer array goes in several


class RankError(RuntimeError):
    """Raised on the other MPI ranks when one rank fails. Its message gives that rank's error."""


class Ranks:
    """The ranks of an mpi4py communicator, or this process alone if `comm` is None.

    Every method is collective: all ranks must call it, in the same order.

    Attributes:
        rank: This process's number, from 0.
        size: The number of ranks.
    """

    def __init__(self, comm: Any) -> None:
        if comm is not None and not hasattr(comm, "Allreduce"):
            raise TypeError(f"comm must be an mpi4py communicator, not {comm!r}")
        self.comm = comm
        self.rank: int = 0 if comm is None else comm.Get_rank()
        self.size: int = 1 if comm is None else comm.Get_size()
        self.sent, self.received = np.zeros((2, _LENGTH))

    def sum(self, values: ArrayLike) -> Floats:
        """The sum of `values` over all ranks, entry by entry, as a new float64 array."""
        sums = np.array(values, float, order="C")
        if self.comm is None:
            return sums
        entries = sums.reshape(-1)
        for first in range(0, entries.size, _LENGTH - _FLAGS):
            part = entries[first : first + _LENGTH - _FLAGS]
            self.sent[_FLAGS : _FLAGS + len(part)] = part
            self._exchange(None)
            part[:] = self.received[_FLAGS : _FLAGS + len(part)]
        return sums

    def wait_for_all(self) -> None:
        """Return once every rank has got here. Raises `RankError` if one has failed instead."""
        self.sum([0])

    def gathered(self, value: Any) -> list[Any]:
        """A list of every rank's value, which may be any picklable object. Needs a communicator."""
        self.wait_for_all()  # a rank that has failed would never join the gather
        return list(self.comm.allgather(value))

    def any(self, flag: bool) -> bool:
        """Whether the flag is true on any rank."""
        return flag if self.comm is None else bool(self.sum(flag))

    def first(self, number: int) -> int:
        """Rank 0's value of an unsigned integer of up to 64 bits."""
        if self.comm is None:
            return number
        # A float64 holds each half exactly.
        high, low = self.sum(divmod(number if self.rank == 0 else 0, 2**32))
        return int(high) * 2**32 + int(low)

    def differ(self, value: Any) -> bool:
        """Whether the value differs between any two ranks, judged by 32 bits of its digest."""
        if self.comm is None:
            return False
        short_digest = int.from_bytes(digest(value)[:4])
        return self.any(self.first(short_digest) != short_digest)

    def require_same(self, values: dict[str, Any]) -> None:
        """Raise `ValueError` on all ranks if they differ in one of these named values."""
        for name, value in values.items():
            if self.differ(value):
                raise ValueError(f"{name} must be the same on every rank, and is not")

    @contextmanager
    def together(self) -> Iterator[None]:
        """A block that an exception on any rank ends on all of them, the others by `RankError`."""
        try:
            yield
            self._exchange(_CLOSING)
        except BaseException as error:
            if self.received[_CLOSING] == self.size:  # all ranks have left the block already
                raise
            if not self.received[:_FLAGS].any():  # the others do not know yet
                self._send(_FAILED)
            own = None if isinstance(error, RankError) else f"{type(error).__name__}: {error}"
            causes = [f"rank {k}: {c}" for k, c in enumerate(self.comm.allgather(own)) if c]
            if isinstance(error, RankError):
                error.args = (causes[0] if causes else "the ranks fell out of step",)
            raise

    def _send(self, flag: int | None) -> None:
        """Sum the message over the ranks, with this flag set in it, or with none."""
        self.sent[:_FLAGS] = 0.0
        if flag is not None:
            self.sent[flag] = 1.0
        self.comm.Allreduce(self.sent, self.received)

    def _exchange(self, flag: int | None) -> None:
        """As `_send`, but raise if a rank has failed, or if only some ranks have finished."""
        self._send(flag)
        if self.received[_FAILED] or 0 < self.received[_CLOSING] < self.size:
            raise RankError


ALONE = Ranks(None)
