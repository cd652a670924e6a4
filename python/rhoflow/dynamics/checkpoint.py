"""A file that follows a run: now and then, at its end, and when it is stopped."""

import glob
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

from ..ranks.exchange import Ranks
from ..run import DivergenceError, Run, load
from ..saving.archive import of_rank

SECONDS = 30.0  # between saves, unless they would take over a twentieth of the time


class _Terminated(BaseException):
    pass


class Checkpoint:
    """Ranks have a file each, and save only together, between steps."""

    def __init__(self, path: Path, ranks: Ranks) -> None:
        self.ranks, self.signals, self.due = ranks, list[int](), time.monotonic() + SECONDS
        self.path = self.next = path
        if ranks.comm is not None:
            self.path = of_rank(path, ranks.rank, ranks.size)
            self.next = self.path.with_name(f"next.{self.path.name}")
            counts = {
                file.stem.rpartition("of")[2]
                for file in path.parent.glob(glob.escape(path.stem) + ".rank*of*")
            }
            if counts - {str(ranks.size)}:
                raise ValueError(
                    f"the checkpoint {path} is of {min(counts - {str(ranks.size)})} ranks, not "
                    f"{ranks.size}"
                )
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.parent, os.W_OK):
            raise PermissionError(f"the checkpoint cannot be written in {path.parent}")

    def read(self) -> Run[Any] | None:
        saved = load(self.path) if self.path.exists() else None
        # Ranks that were killed between two renames catch up with the others.
        if self.ranks.differ(_age(saved)) and self.next.exists():
            self.next.replace(self.path)
            saved = load(self.path)
        return saved

    def offer(self, current: Callable[[], Run[Any]]) -> None:
        """At a point where the run could be saved."""
        due, stopped = self.ranks.sum([time.monotonic() >= self.due, max(self.signals, default=0)])
        if stopped:
            self._save(current())
            raise KeyboardInterrupt if signal.SIGINT in self.signals else _Terminated
        if due:
            self._save(current())

    @contextmanager
    def following(self, current: Callable[[], Run[Any]]) -> Iterator[None]:
        together = self.ranks.comm is not None
        # Where the program has a handler of its own for SIGTERM, that decides.
        usual: dict[int, Any] = {
            signal.SIGTERM: signal.SIG_DFL,
            signal.SIGINT: signal.default_int_handler,
        }
        taken = [
            number
            for number in list(usual)[: 1 + together]
            if threading.current_thread() is threading.main_thread()
            and signal.getsignal(number) is usual[number]
        ]

        def handle(number: int, _: FrameType | None) -> None:
            self.signals.append(number)
            if not together and len(self.signals) == 1 and not saving:
                raise _Terminated

        saving = False
        try:
            try:
                for number in taken:
                    signal.signal(number, handle)
                yield
                saving = True
                self._save(current())
            except DivergenceError:
                raise
            except BaseException:
                saving = True
                if not together:
                    self._save(current())
                raise
        finally:
            for number in taken:
                signal.signal(number, usual[number])
            if signal.SIGTERM in self.signals:
                signal.raise_signal(signal.SIGTERM)

    def _save(self, run: Run[Any]) -> None:
        started = time.monotonic()
        if self.ranks.comm is None:
            run.save(self.path)
        else:
            run.save(self.next)
            self.ranks.sum([0])
            self.next.replace(self.path)
            self.ranks.sum([0])
        self.due = time.monotonic() + max(SECONDS, 20 * (time.monotonic() - started))


def _age(run: Run[Any] | None) -> Any:
    return run and (run.stats["steps"], run.stats["time"])
