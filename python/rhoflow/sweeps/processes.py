"""Local worker processes, of which any can die without harm to the others."""

import multiprocessing
import os
import queue
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from concurrent.futures import wait as wait_for
from multiprocessing.connection import Connection
from typing import Any

import loky

from .._base.job import unbind_thread

_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMBA")
_SECONDS_TO_SAVE = 20


class Processes(ThreadPoolExecutor):
    """A pool breaks as a whole when one worker dies, so each thread here has a pool of one.

    Every worker watches one pipe, and ends when that closes: when the sweep is stopped, or when its
    process dies. So no list of workers is needed, which loky's replacing of one would outdate.
    """

    def __init__(self, count: int, threads: int) -> None:
        # Workers inherit the cores of the thread that starts them, and must not bind themselves.
        super().__init__(count, initializer=unbind_thread)
        self.environment = {f"{pool}_NUM_THREADS": str(threads) for pool in _POOLS}
        self.environment["OMP_PROC_BIND"] = "false"
        self.pools: list[Any] = []
        self.free: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.busy: set[Future[Any]] = set()
        self.watched_end, self.own_end = multiprocessing.Pipe(duplex=False)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._call, fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Busy workers first get time to save the checkpoints of their points."""
        super().shutdown(wait=False, cancel_futures=True)
        try:
            if busy := self.busy.copy():
                self.own_end.close()
                wait_for(busy, _SECONDS_TO_SAVE)
        finally:
            for pool in self.pools:
                pool.shutdown(kill_workers=True)
            self.own_end.close()
            self.watched_end.close()

    def _call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            pool = self.free.get_nowait()
        except queue.Empty:
            pool = loky.ProcessPoolExecutor(
                1, initializer=_follow_sweep, initargs=(self.watched_end,), env=self.environment
            )
            self.pools.append(pool)
        self.busy.add(future := pool.submit(function, *args, **kwargs))
        try:
            result = future.result()
        finally:
            self.busy.remove(future)
        self.free.put(pool)
        return result


def _follow_sweep(pipe: Connection) -> None:
    """In each new worker, which leaves Ctrl-C to the sweep and ends by SIGTERM when that does."""

    def watch() -> None:
        pipe.poll(None)
        os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
