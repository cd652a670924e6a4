"""Checkpoints: a run is saved at intervals, at its end, and when it is stopped."""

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

SECONDS = 30.0  # the least time between two saves
_WORK_PER_SAVE = 20  # the wait is at least this many times as long as the last save took


@stored_as("Checkpoint")
class Checkpoint(os.PathLike[str]):
    """A path to give as `checkpoint=`, which also names arguments whose code is to be trusted.

    A run normally refuses a checkpoint that was made with other Python functions than its own.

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
    """Reads and writes the checkpoint of one call, and locks it against other runs.

    Under MPI each rank has its own file, and the files must all hold the same step. So ranks save
    only together, between steps. Each first writes a staged file, and renames it once all have
    written theirs.

    Attributes:
        path: This rank's file.
        staged: The file that a save writes first. Without MPI it is `path` itself.
        across_ranks: Whether the run has an MPI communicator.
        due: The time of the next save, on the clock `time.monotonic`.
        version_read: What identifies the file that `read` found, to notice another run's save.
    """

    def __init__(self, path: Path, ranks: Ranks) -> None:
        self.ranks, self.due = ranks, time.monotonic() + SECONDS
        self.across_ranks = ranks.comm is not None
        self.signals = StopSignals(interrupting=not self.across_ranks)
        self.path = self.staged = path
        self.version_read: tuple[int, int] | None = None
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.parent, os.W_OK):
            raise PermissionError(f"the checkpoint cannot be written in {path.parent}")
        if self.across_ranks:
            self.path = archive.of_rank(path, ranks.rank, ranks.size)
            self.staged = self.path.with_name(f"next.{self.path.name}")
            if others := archive.rank_counts(path) - {ranks.size}:
                raise ValueError(
                    f"the checkpoint {path} is of {min(others)} ranks, not {ranks.size}"
                )

    def read(self) -> Run[Any] | None:
        """The run that the file holds, or None if there is no file yet."""
        with self._locked():
            saved = load(self.path) if self.path.exists() else None
            # If the job was killed while the ranks renamed their files, the rest do so here.
            if self.ranks.differ(_position(saved)) and self.staged.exists():
                archive.rename(self.staged, self.path)
                saved = load(self.path)
            self.version_read = _version(self.path)
        return saved

    def save_if_due(self, run_so_far: Callable[[], Run[Any]]) -> None:
        """Save if it is time to, or save and stop if any rank has received a signal to stop.

        The driver calls this between steps, on all ranks together.
        """
        received = self.signals.received
        due, stopped = self.ranks.sum([time.monotonic() >= self.due, len(received)])
        if stopped:
            self._save(run_so_far())
            raise KeyboardInterrupt if signal.SIGINT in received else Terminated
        if due:
            self._save(run_so_far())

    @contextmanager
    def following(self, run_so_far: Callable[[], Run[Any]]) -> Iterator[None]:
        """Hold the lock during a block of work, and save the run when the block ends.

        The run is also saved after an error, Ctrl-C or a signal to stop. It is not saved after a
        blow-up, nor after an error under MPI, where the ranks may be at different steps.
        """
        with self.signals.held_back(with_ctrl_c=self.across_ranks), self._locked():
            if _version(self.path) != self.version_read:
                raise self._in_use()
            try:
                yield
                self.signals.interrupting = False  # a signal must not cut the save short
            except DivergenceError:
                raise
            except BaseException:
                self.signals.interrupting = False
                if not self.across_ranks:
                    self._save(run_so_far())
                raise
            self._save(run_so_far())

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Hold the checkpoint's lock, or raise if another run does.

        The system drops a lock when its process ends, so a killed job blocks no later one.
        """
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
        archive.write(self.staged, "run", run._parts(), like=self.path)
        if self.across_ranks:
            self.ranks.wait_for_all()
            archive.rename(self.staged, self.path)
            self.ranks.wait_for_all()
        self.due = time.monotonic() + max(SECONDS, _WORK_PER_SAVE * (time.monotonic() - started))


def _position(run: Run[Any] | None) -> Any:
    """How far a run has got, as its steps and its time; None if there is no run."""
    return None if run is None else (run.stats["steps"], run.stats["time"])


def _version(path: Path) -> tuple[int, int] | None:
    """The file's inode and time of change. Each save makes a new file, and so changes these."""
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None
