"""A setting of the whole process that several threads may want at once."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

T = TypeVar("T")


class SharedSetting(Generic[T]):
    """If each thread put back what it found, the first to leave would end it for the others."""

    def __init__(self, read: Callable[[], T], write: Callable[[T], None]) -> None:
        self.read, self.write = read, write
        self.lock, self.holders = threading.RLock(), 0
        os.register_at_fork(after_in_child=self._renew_lock)

    @contextmanager
    def held_at(self, value: T) -> Iterator[None]:
        """The last holder to leave puts back what the first one found."""
        with self.lock:
            if self.holders == 0:
                self.original = self.read()
            self.holders += 1
        try:
            with self.lock:
                self.write(value)
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if self.holders == 0:
                    self.write(self.original)

    def _renew_lock(self) -> None:
        self.lock = threading.RLock()
