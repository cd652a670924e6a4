"""The signals by which a scheduler or a terminal ends a job, held back until work is saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

# Schedulers send SIGTERM or SIGUSR1 at a job's time limit, and a closed terminal sends SIGHUP.
_ENDING = (signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP)


class Terminated(BaseException):
    """Unwinds the work, as `KeyboardInterrupt` does, before the signal ends the process."""


class StopSignals:
    """Catches the signals that would end the process at once, so that work can be saved first.

    Attributes:
        received: The numbers of the signals that have come.
        interrupting: Whether the next signal raises `Terminated`. Otherwise it is only noted.
    """

    def __init__(self, *, interrupting: bool) -> None:
        self.received: list[int] = []
        self.interrupting = interrupting

    @contextmanager
    def held_back(self, *, with_ctrl_c: bool = False) -> Iterator[None]:
        """Catch the signals during a block. Once it has ended, the first of them ends the process.

        A signal that the program handles or ignores itself, as under `nohup`, is left alone.
        Outside the main thread Python cannot catch signals, and this does nothing.

        Args:
            with_ctrl_c: Whether to catch Ctrl-C too. The caller must then act on it.
        """
        usual: dict[int, Any] = dict.fromkeys(_ENDING, signal.SIG_DFL)
        if with_ctrl_c:
            usual[signal.SIGINT] = signal.default_int_handler
        taken = []
        if threading.current_thread() is threading.main_thread():
            taken = [number for number in usual if signal.getsignal(number) is usual[number]]
        try:
            for number in taken:
                signal.signal(number, self._handle)
            yield
        finally:
            self.interrupting = False
            for number in taken:
                signal.signal(number, usual[number])
            for number in self.received:
                if number in _ENDING:
                    signal.raise_signal(number)

    def _handle(self, number: int, _: FrameType | None) -> None:
        self.received.append(number)
        if self.interrupting:
            self.interrupting = False
            raise Terminated
