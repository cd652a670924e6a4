"""One call of a dynamic: its arguments, and the earlier run that it goes on from."""

import copy
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np

from .. import _checks as check
from ..ranks.exchange import ALONE, Ranks
from ..run import Resumed, Run
from ..saving.archive import checked_path
from ..saving.origin import Origin
from ..saving.witness import WITNESSES
from .checkpoint import Checkpoint

T = TypeVar("T")
_MUTABLE = (list, dict, np.ndarray)


class Call:
    """Make it first thing, from `locals()`."""

    def __init__(
        self, dynamic: str, given: dict[str, Any], end_name: str | None = "t", ranks: Ranks = ALONE
    ) -> None:
        self.started = time.perf_counter()
        self.arguments = {**given, **given.get("options", {})}
        self.arguments.pop("options", None)
        self.origin, self.ranks = Origin(dynamic, self.arguments, end_name), ranks
        path, self.earlier = self.arguments.pop("checkpoint", None), None
        self.resumed = isinstance(path, Resumed)
        if isinstance(path, Resumed):
            self.earlier, path = path
        self.checkpoint = (
            None if path is None else Checkpoint(checked_path("checkpoint", path), ranks)
        )
        found = self.checkpoint.read() if self.checkpoint else None
        if found and self.earlier and found.origin.settled != self.earlier.origin.settled:
            raise ValueError(f"the checkpoint {path} is of another run; give another path")
        self.earlier = found or self.earlier
        if ranks.comm is not None:
            self._check_ranks()

    def _check_ranks(self) -> None:
        place = self.ranks.rank, self.ranks.size
        if (saved := self.settled("rank", place)) != place:
            raise ValueError(
                "the saved run is of rank {} of {}, and this is rank {} of {}".format(
                    *saved, *place
                )
            )
        own, stats = ("net", "comm", "progress"), self.earlier.stats if self.earlier else {}
        shared = {name: value for name, value in self.arguments.items() if name not in own}
        self.ranks.require_same(
            shared | {"the saved state": (stats.get("steps"), stats.get("time"))}
        )

    def settled(self, name: str, value: T) -> T:
        """A default that is chosen once for the whole run."""
        before = self.earlier.origin.settled if self.earlier else {}
        self.origin.settled[name] = kept = before.get(name, value)
        return kept  # type: ignore[no-any-return]

    def seed(self) -> int:
        return self.settled("seed", self.ranks.first(check.seed(self.arguments["seed"])))

    def begin(self, end: float) -> Run[Any] | None:
        """Once the arguments are known to be sound. Returns the run to go on from, if any."""
        self.origin.end = end
        for name, value in self.arguments.items():
            if isinstance(value, _MUTABLE):
                self.arguments[name] = copy.copy(value)
        self.origin.take_witnesses("python")
        if self.ranks.comm is not None:
            # In float32, since machines may round a function differently.
            for name in WITNESSES:
                values = np.asarray(self.origin.witnesses.get(name, ()), np.float32)
                self.ranks.require_same({f"the function in {name}": values})
        if self.earlier is None:
            return None
        before, source = self.earlier.origin, "this run"
        if self.checkpoint and self.checkpoint.path.exists():
            source = f"the checkpoint {self.checkpoint.path}"
        free = ("record",) * (self.resumed or end != before.end)
        if name := before.difference(self.origin, free=free):
            advice = "" if self.resumed else "; give another path, or delete it to start again"
            raise ValueError(f"{source} was made with another {name}{advice}")
        if end < before.goal:
            raise ValueError(f"{source} can go on to t = {before.goal:g} or later, not to {end:g}")
        return self.earlier

    def following(self, current: Callable[[], Run[Any]]) -> AbstractContextManager[None]:
        return self.checkpoint.following(current) if self.checkpoint else nullcontext()
