"""One call of a dynamic: its arguments, and the earlier run that it goes on from."""

import copy
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Generic, TypeVar

import numpy as np

from .._base import checks as check
from .._base.stored.names import SETTLED
from .checkpoint import Checkpoint, CheckpointFile
from .dynamic import CURRENT_INVOCATION
from .options import RunOptions
from .ranks.exchange import ALONE, Ranks
from .run import Run
from .saving.archive import checked_path
from .saving.arguments import python_parts
from .saving.fingerprint import Fingerprinted
from .saving.origin import FREE_ARGUMENTS, Origin

State = TypeVar("State")
T = TypeVar("T")

_MUTABLE_TYPES = (list, dict, np.ndarray)
_NOT_FINGERPRINTED = (*FREE_ARGUMENTS, "comm")
_MAY_DIFFER_BY_RANK = ("net", "comm", "progress")


class Call(Generic[State]):
    """The current call of a `@dynamic` function, which makes this object before anything else.

    It finds the earlier run to go on from, if there is one, and checks that this call asks the same
    question. The dynamic then hands it to `drive`.

    Args:
        options: The call's options.
        end_name: The argument that sets the end time, and that `resume(t)` changes; or None.
        ranks: The MPI ranks that make the call together.

    Attributes:
        origin: What the run will record of the call.
        earlier: The run to go on from: the checkpoint's, or else the one that is being resumed.
    """

    def __init__(
        self, options: RunOptions[State], *, end_name: str | None = "t", ranks: Ranks = ALONE
    ) -> None:
        self.started = time.perf_counter()
        self.options, self.ranks = options, ranks
        invocation = CURRENT_INVOCATION.get()
        self._resumed: Run[State] | None = invocation.resumed
        self._arguments = invocation.arguments
        del self._arguments["checkpoint"]  # a run does not remember where it was saved
        self.origin = Origin(invocation.dynamic, self._arguments, end_name)

        self._trusted = invocation.trust
        if isinstance(options.checkpoint, Checkpoint):
            self._trusted += options.checkpoint.trust
        for name in self._trusted:
            check.one_of("trust", name, self._arguments)
        # Calling a function may change its state, so fingerprints are taken before any check does.
        self._fingerprinted = {
            name: Fingerprinted(parts)
            for name, value in self._arguments.items()
            if value is not None
            and name not in _NOT_FINGERPRINTED
            and (parts := python_parts(value))
        }

        self.checkpoint: CheckpointFile | None = None
        self.earlier = self._resumed
        if options.checkpoint is not None:
            self.checkpoint = CheckpointFile(checked_path("checkpoint", options.checkpoint), ranks)
            self._prefer_saved_run(self.checkpoint.read(), os.fspath(options.checkpoint))
        if ranks.comm is not None:
            self._check_ranks()

    def replace_arguments(self, **checked: Any) -> None:
        """Let the run store these values in place of what was given, such as a density's array."""
        self._arguments.update(checked)

    def settle(self, name: str, value: T) -> T:
        """Make a choice that holds for the whole run, and return it.

        The choice is `value`, unless the earlier run settled this name, whose choice then stands.
        """
        assert name in SETTLED, "a saved run holds this name, so it must be declared"
        before = self.earlier.origin.settled if self.earlier else {}
        kept: T = before.get(name, value)
        self.origin.settled[name] = kept
        return kept

    def settle_seed(self, seed: int | None) -> int:
        """The run's seed: the user's, or one that is drawn once for all ranks and all resumes."""
        return self.settle("seed", self.ranks.first(check.seed(seed)))

    def begin(self, end: float) -> None:
        """Record the end time and the arguments, and check that they fit the earlier run.

        The driver calls this after the dynamic has checked its arguments. Mutable arguments are
        copied, so that the user's later changes to them do not reach the run.
        """
        self.origin.end = end
        for name, value in self._arguments.items():
            if isinstance(value, _MUTABLE_TYPES):
                self._arguments[name] = copy.copy(value)
        for name, fingerprinted in self._fingerprinted.items():
            if python_parts(self._arguments[name]):  # it may have been replaced by an array
                self.origin.fingerprints[name] = fingerprinted.fingerprint
        try:
            self._check_code_on_ranks()
            if self.earlier is not None:
                self._check_goes_on_from(self.earlier.origin)
        except ValueError:
            self._note_own_changes()
            raise

    @contextmanager
    def working(self, run_so_far: Callable[[], Run[State]]) -> Iterator[None]:
        """The block in which the run does its work. Any checkpoint is saved as the block ends."""
        try:
            with self.checkpoint.following(run_so_far) if self.checkpoint else nullcontext():
                yield
        finally:
            self._note_own_changes()

    def _prefer_saved_run(self, saved: Run[State] | None, path: str) -> None:
        """Go on from the checkpoint's run if there is one, rather than from the resumed run."""
        if saved is None:
            return
        if self._resumed is not None and saved.origin.settled != self._resumed.origin.settled:
            raise ValueError(f"the checkpoint {path} is of another run; give another path")
        self.earlier = saved

    def _check_ranks(self) -> None:
        """Check that the saved run is this rank's, and that all ranks make the same call."""
        rank, size = self.ranks.rank, self.ranks.size
        saved_rank, saved_size = self.settle("rank", (rank, size))
        if (saved_rank, saved_size) != (rank, size):
            raise ValueError(
                f"the saved run is of rank {saved_rank} of {saved_size}, and this is rank {rank} "
                f"of {size}"
            )
        stats = self.earlier.stats if self.earlier else {}
        shared = {k: value for k, value in self._arguments.items() if k not in _MAY_DIFFER_BY_RANK}
        self.ranks.require_same(
            shared | {"the saved state": (stats.get("steps"), stats.get("time"))}
        )

    def _note_own_changes(self) -> None:
        """Note what the run's calls did to the state of its functions; see `Fingerprinted`."""
        for fingerprinted in self._fingerprinted.values():
            fingerprinted.note_own_changes()

    def _check_code_on_ranks(self) -> None:
        """Observers may differ from rank to rank, but a function that shapes the path may not."""
        if self.ranks.comm is None:
            return
        digests = {
            name: fingerprint["digest"] for name, fingerprint in self.origin.fingerprints.items()
        }
        names = [name for name in self._arguments if name not in ("observe", *self._trusted)]
        self.ranks.require_same({f"the function in {name}": digests.get(name) for name in names})

    def _check_goes_on_from(self, before: Origin) -> None:
        """Refuse an earlier run that answers another question than this call does."""
        end, resumed = self.origin.end, self._resumed
        source = "this run"
        if self.checkpoint and self.checkpoint.path.exists():
            source = f"the checkpoint {self.checkpoint.path}"
        advice = "" if resumed else "; give another path, or delete it to start again"
        may_differ = ("record",) if resumed or end != before.end else ()
        if name := before.differing_argument(self.origin, may_differ):
            raise ValueError(f"{source} was made with another {name}{advice}")
        for name in self.origin.fingerprints:
            if name in self._trusted:
                continue
            assume_same = resumed is not None and name not in resumed.origin.fingerprints
            if reason := before.code_difference(name, self.origin, assume_same=assume_same):
                trusting = f'trust="{name}"'
                if resumed is None:
                    trusting = f"checkpoint=rf.Checkpoint(path, {trusting})"
                raise ValueError(
                    f"{source} was made with another {name}, as far as rhoflow can tell: {reason}"
                    f"{advice}. If the run so far still holds, pass {trusting}"
                )
        if end < before.goal:
            raise ValueError(f"{source} can go on to t = {before.goal:g} or later, not to {end:g}")
        # A fitted activation can go on without its function. Its fingerprint is kept, in case a
        # later call passes the function again.
        self.origin.fingerprints = before.fingerprints | self.origin.fingerprints
