"""Sums over ranks, which is all that they do together.

Every message has one length and carries two flags. So a rank that fails can join whichever
exchange the others have come to, and tell them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._base.checks import Floats
from ..saving.codec import digest

_FAILED, _CLOSING, _FLAGS, _LENGTH = 0, 1, 2, 512


class RankError(RuntimeError):
    """Another rank has failed."""


class Ranks:
    """Of an mpi4py communicator; with None, this process alone."""

    def __init__(self, comm: Any) -> None:
        if comm is not None and not hasattr(comm, "Allreduce"):
            raise TypeError(f"comm must be an mpi4py communicator, not {comm!r}")
        self.comm = comm
        self.rank: int = 0 if comm is None else comm.Get_rank()
        self.size: int = 1 if comm is None else comm.Get_size()
        self.sent, self.received = np.zeros((2, _LENGTH))

    def sum(self, values: ArrayLike) -> Floats:
        sums = np.array(values, float, order="C")
        entries = sums.reshape(-1)
        for first in range(0, entries.size * (self.comm is not None), _LENGTH - _FLAGS):
            part = entries[first : first + _LENGTH - _FLAGS]
            self.sent[_FLAGS : _FLAGS + len(part)] = part
            self._exchange(None)
            part[:] = self.received[_FLAGS : _FLAGS + len(part)]
        return sums

    def gathered(self, value: Any) -> list[Any]:
        """Each rank's value, of any size."""
        self.sum([0])  # where a rank that has failed can say so
        return list(self.comm.allgather(value))

    def any(self, flag: bool) -> bool:
        return flag if self.comm is None else bool(self.sum(flag))

    def first(self, number: int) -> int:
        """Rank 0's, of up to 64 bits."""
        if self.comm is None:
            return number
        high, low = self.sum(divmod(number * (self.rank == 0), 2**32))
        return int(high) * 2**32 + int(low)

    def differ(self, value: Any) -> bool:
        if self.comm is None:
            return False
        mark = int.from_bytes(digest(value)[:4])
        return self.any(self.first(mark) != mark)

    def require_same(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            if self.differ(value):
                raise ValueError(f"{name} must be the same on every rank, and is not")

    @contextmanager
    def together(self) -> Iterator[None]:
        """An exception on any rank ends the block on all of them."""
        try:
            yield
            self._exchange(_CLOSING)
        except BaseException as error:
            if self.received[_CLOSING] == self.size:  # the others have gone on
                raise
            if not self.received[:_FLAGS].any():
                self._send(_FAILED)
            own = None if isinstance(error, RankError) else f"{type(error).__name__}: {error}"
            causes = [f"rank {k}: {c}" for k, c in enumerate(self.comm.allgather(own)) if c]
            if isinstance(error, RankError):
                error.args = (causes[0] if causes else "the ranks fell out of step",)
            raise

    def _send(self, flag: int | None) -> None:
        self.sent[:_FLAGS] = flag == _FAILED, flag == _CLOSING
        self.comm.Allreduce(self.sent, self.received)

    def _exchange(self, flag: int | None) -> None:
        self._send(flag)
        if self.received[_FAILED] or 0 < self.received[_CLOSING] < self.size:
            raise RankError


ALONE = Ranks(None)
