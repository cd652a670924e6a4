"""Local worker processes, of which any can die without harm to the others."""

import queue
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import loky

_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMBA")
_IDLE_SECONDS = 30  # so that workers do not outlive a parent that was killed


class Processes(ThreadPoolExecutor):
    """A pool breaks as a whole when one worker dies, so each thread here has a pool of one."""

    def __init__(self, count: int, threads: int) -> None:
        super().__init__(count)
        self.environment = {f"{pool}_NUM_THREADS": str(threads) for pool in _POOLS}
        self.pools: list[Any] = []
        self.free: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._call, fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait=False, cancel_futures=True)
        for pool in self.pools:
            pool.shutdown(kill_workers=True)

    def _call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            pool = self.free.get_nowait()
        except queue.Empty:
            pool = loky.ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, env=self.environment)
            self.pools.append(pool)
        result = pool.submit(function, *args, **kwargs).result()
        self.free.put(pool)
        return result
