"""A file that follows a run: now and then, at its end, and when it is stopped."""

import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .._base import checks as check
from .._base.stored import stored_as
from .ranks.exchange import Ranks
from .run import DivergenceError, Run, load
from .saving import archive
from .saving.archive import PathLike
from .saving.origin import trusted_names
from .stop_signals import StopSignals, Terminated

SECONDS = 30.0  # between saves, unless they would take over a twentieth of the time


@stored_as("Checkpoint")
class Checkpoint(os.PathLike[str]):
    """A path for `checkpoint=`, with arguments whose Python code is not to be compared.

    Args:
        path: The file.
        trust: The name of an argument, such as "observe", or a list of names. The run goes on from
            the file even if their functions were edited, or cannot be compared with the first ones.
    """

    def __init__(self, path: PathLike, *, trust: str | Iterable[str] = ()) -> None:
        self.path, self.trust = check.path("path", path), trusted_names(trust)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Checkpoint({str(self.path)!r}, trust={list(self.trust)})"


class CheckpointFile:
    """Ranks have a file each, and save only together, between steps."""

    def __init__(self, path: Path, ranks: Ranks) -> None:
        self.ranks, self.due = ranks, time.monotonic() + SECONDS
        self.together = ranks.comm is not None
        self.signals = StopSignals(interrupting=not self.together)
        self.path = self.next = path
        self.version_read: tuple[int, int] | None = None
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.parent, os.W_OK):
            raise PermissionError(f"the checkpoint cannot be written in {path.parent}")
        if self.together:
            self.path = archive.of_rank(path, ranks.rank, ranks.size)
            self.next = self.path.with_name(f"next.{self.path.name}")
            if others := archive.rank_counts(path) - {ranks.size}:
                raise ValueError(
                    f"the checkpoint {path} is of {min(others)} ranks, not {ranks.size}"
                )

    def read(self) -> Run[Any] | None:
        with self._locked():
            saved = load(self.path) if self.path.exists() else None
            # Ranks that were killed between two renames catch up with the others.
            if self.ranks.differ(_age(saved)) and self.next.exists():
                archive.rename(self.next, self.path)
                saved = load(self.path)
            self.version_read = _version(self.path)
        return saved

    def save_if_due(self, current: Callable[[], Run[Any]]) -> None:
        """At a point where the run could be saved."""
        received = self.signals.received
        due, stopped = self.ranks.sum([time.monotonic() >= self.due, len(received)])
        if stopped:
            self._save(current())
            raise KeyboardInterrupt if signal.SIGINT in received else Terminated
        if due:
            self._save(current())

    @contextmanager
    def following(self, current: Callable[[], Run[Any]]) -> Iterator[None]:
        with self.signals.held_back(with_ctrl_c=self.together), self._locked():
            if _version(self.path) != self.version_read:
                raise self._in_use()
            try:
                yield
                self.signals.interrupting = False
            except DivergenceError:
                raise
            except BaseException:
                self.signals.interrupting = False
                if not self.together:
                    self._save(current())
                raise
            self._save(current())

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """The system drops the lock when its process ends, so a killed job holds up no other."""
        import filelock

        file = self.path.with_name(f".{self.path.name}.lock")
        lock = filelock.FileLock(file)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise self._in_use() from None
        try:
            yield
        finally:
            file.unlink(missing_ok=True)  # while it is held, so that no other job holds it
            lock.release()

    def _in_use(self) -> ValueError:
        return ValueError(
            f"the checkpoint {self.path} is in use by another run; give each run a path of its own"
        )

    def _save(self, run: Run[Any]) -> None:
        started = time.monotonic()
        archive.write(self.next, "run", run._parts(), like=self.path)
        if self.together:
            self.ranks.sum([0])
            archive.rename(self.next, self.path)
            self.ranks.sum([0])
        self.due = time.monotonic() + max(SECONDS, 20 * (time.monotonic() - started))


def _age(run: Run[Any] | None) -> Any:
    return run and (run.stats["steps"], run.stats["time"])


def _version(path: Path) -> tuple[int, int] | None:
    """Each save makes a new file."""
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None
