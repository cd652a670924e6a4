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

_THREADED_LIBRARIES = ("OMP", "OPENBLAS", "MKL", "NUMBA")  # each reads its own *_NUM_THREADS
_SECONDS_TO_SAVE = 20  # that a stopped worker gets for its checkpoint, before it is killed


class Processes(ThreadPoolExecutor):
    """An executor of `count` worker processes, each of which may use `threads` threads.

    A pool of processes breaks as a whole when one worker dies. So this is a pool of threads, each
    of which hands its task to a loky pool with a single worker.

    Every worker watches one pipe, and ends when it closes: when the sweep is stopped, or when the
    sweep's process dies. That needs no list of the workers, which would go stale whenever loky
    replaced one.
    """

    def __init__(self, count: int, threads: int) -> None:
        # Workers inherit the cores of the thread that starts them, and must not bind themselves.
        super().__init__(count, initializer=unbind_thread)
        self.environment = {f"{name}_NUM_THREADS": str(threads) for name in _THREADED_LIBRARIES}
        self.environment["OMP_PROC_BIND"] = "false"
        self.pools: list[Any] = []
        self.free: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.busy: set[Future[Any]] = set()
        self.watched_end, self.own_end = multiprocessing.Pipe(duplex=False)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._call, fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """End all workers. Busy ones first get time to save the checkpoints of their points."""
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
        """Call the function in a free worker, or a new one. A worker is not reused if it raises."""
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
    """Set up a new worker: it ignores Ctrl-C, and sends itself SIGTERM when the pipe closes."""

    def watch() -> None:
        pipe.poll(None)
        os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
