"""A setting of the whole process, which several threads may need to change at the same time."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

T = TypeVar("T")


class SharedSetting(Generic[T]):
    """A setting that is changed for the length of a `with` block, and then restored.

    If each thread restored the value that it found, the first to leave its block would undo the
    change for the others. So the holders are counted, and only the last restores the value.

    Args:
        read: Returns the setting's present value.
        write: Gives it a new value.
    """

    def __init__(self, read: Callable[[], T], write: Callable[[T], None]) -> None:
        self.read, self.write = read, write
        self.lock, self.holders = threading.RLock(), 0
        os.register_at_fork(after_in_child=self._renew_lock)

    @contextmanager
    def held_at(self, value: T) -> Iterator[None]:
        """Set the value for a block. The last holder to leave restores what the first found."""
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
        """A forked child may inherit the lock from a thread that the child does not have."""
        self.lock = threading.RLock()
