"""Local worker processes, of which any can die without harm to the others."""

import contextlib
import os
import queue
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from concurrent.futures import wait as wait_for
from typing import Any

import loky

_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMBA")
_SECONDS_TO_SAVE = 20


class Processes(ThreadPoolExecutor):
    """A pool breaks as a whole when one worker dies, so each thread here has a pool of one."""

    def __init__(self, count: int, threads: int) -> None:
        super().__init__(count)
        self.environment = {f"{pool}_NUM_THREADS": str(threads) for pool in _POOLS}
        self.pools: list[Any] = []
        self.free: queue.SimpleQueue[tuple[Any, int]] = queue.SimpleQueue()
        self.busy: dict[int, Future[Any]] = {}  # by process

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._call, fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """SIGTERM comes first, so that points with checkpoints of their own can save."""
        super().shutdown(wait=False, cancel_futures=True)
        busy = self.busy.copy()
        for process in busy:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGTERM)
        try:
            wait_for(busy.values(), _SECONDS_TO_SAVE)
        finally:
            for pool in self.pools:
                pool.shutdown(kill_workers=True)

    def _call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            pool, process = self.free.get_nowait()
        except queue.Empty:
            self.pools.append(pool := loky.ProcessPoolExecutor(1, env=self.environment))
            process = pool.submit(_follow_parent, os.getpid()).result()
        self.busy[process] = future = pool.submit(function, *args, **kwargs)
        try:
            result = future.result()
        finally:
            del self.busy[process]
        self.free.put((pool, process))
        return result


def _follow_parent(parent: int) -> int:
    """In a worker, which is to end when its parent does, and which leaves Ctrl-C to that."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    return os.getpid()
