"""One call of a dynamic: its arguments, and the earlier run that it goes on from."""

import copy
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

import numpy as np

from .. import _checks as check
from ..ranks.exchange import ALONE, Ranks
from ..run import Resumed, Run
from ..saving.archive import checked_path
from ..saving.arguments import python_parts
from ..saving.fingerprint import Identified
from ..saving.origin import FREE, Origin
from .checkpoint import Checkpoint, CheckpointFile

T = TypeVar("T")
_MUTABLE = (list, dict, np.ndarray)
_UNCOMPARED = (*FREE, "comm")


class Call:
    """Make it first thing, from `locals()`."""

    def __init__(
        self, dynamic: str, given: dict[str, Any], end_name: str | None = "t", ranks: Ranks = ALONE
    ) -> None:
        self.started = time.perf_counter()
        self.arguments = {**given, **given.get("options", {})}
        self.arguments.pop("options", None)
        self.origin, self.ranks = Origin(dynamic, self.arguments, end_name), ranks
        path = self.arguments.pop("checkpoint", None)
        self.resumed: Run[Any] | None = None
        self.trust: tuple[str, ...] = ()
        if isinstance(path, Resumed):
            self.resumed, path, self.trust = path
        if isinstance(path, Checkpoint):
            self.trust += path.trust
        for name in self.trust:
            check.one_of("trust", name, self.arguments)
        # This comes before any check calls a function, which may change that function's state.
        self.identified = {
            name: Identified(parts)
            for name, value in self.arguments.items()
            if value is not None and name not in _UNCOMPARED and (parts := python_parts(value))
        }
        self.checkpoint = (
            None if path is None else CheckpointFile(checked_path("checkpoint", path), ranks)
        )
        found = self.checkpoint.read() if self.checkpoint else None
        if found and self.resumed and found.origin.settled != self.resumed.origin.settled:
            raise ValueError(
                f"the checkpoint {os.fspath(path)} is of another run; give another path"
            )
        self.earlier = found or self.resumed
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
        for name, identified in self.identified.items():
            if python_parts(self.arguments[name]):  # a density has been turned into an array by now
                self.origin.fingerprints[name] = identified.fingerprint
        try:
            self._check_code_on_ranks()
            if self.earlier is not None:
                self._check_goes_on_from(self.earlier.origin)
        except ValueError:
            self._note_own_changes()
            raise
        return self.earlier

    @contextmanager
    def following(self, current: Callable[[], Run[Any]]) -> Iterator[None]:
        """The block in which the run does its work."""
        try:
            with self.checkpoint.following(current) if self.checkpoint else nullcontext():
                yield
        finally:
            self._note_own_changes()

    def _note_own_changes(self) -> None:
        for identified in self.identified.values():
            identified.note_own_changes()

    def _check_code_on_ranks(self) -> None:
        """Observers may differ from rank to rank, but what shapes the path may not."""
        if self.ranks.comm is None:
            return
        digests = {name: mark["digest"] for name, mark in self.origin.fingerprints.items()}
        names = [name for name in self.arguments if name not in ("observe", *self.trust)]
        self.ranks.require_same({f"the function in {name}": digests.get(name) for name in names})

    def _check_goes_on_from(self, before: Origin) -> None:
        end, source = self.origin.end, "this run"
        if self.checkpoint and self.checkpoint.path.exists():
            source = f"the checkpoint {self.checkpoint.path}"
        advice = "" if self.resumed else "; give another path, or delete it to start again"
        free = ("record",) if self.resumed or end != before.end else ()
        if name := before.difference(self.origin, free=free):
            raise ValueError(f"{source} was made with another {name}{advice}")
        for name in self.origin.fingerprints:
            if name in self.trust:
                continue
            vouched = self.resumed is not None and name not in self.resumed.origin.fingerprints
            if reason := before.code_difference(name, self.origin, vouched=vouched):
                trusting = f'trust="{name}"'
                if not self.resumed:
                    trusting = f"checkpoint=rf.Checkpoint(path, {trusting})"
                raise ValueError(
                    f"{source} was made with another {name}, as far as rhoflow can tell: {reason}"
                    f"{advice}. If the run so far still holds, pass {trusting}"
                )
        if end < before.goal:
            raise ValueError(f"{source} can go on to t = {before.goal:g} or later, not to {end:g}")
        # A fitted activation may go on without its function, which a later call can still bring.
        self.origin.fingerprints = before.fingerprints | self.origin.fingerprints
