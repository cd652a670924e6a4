"""Raises the exceptions that occur inside a user's compiled functions.

A C function cannot raise. Numba, ctypes and Cython hand the exception to `sys.unraisablehook`, and
return 0 or whatever was in memory, which the core would take for the function's value.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._base.shared_setting import SharedSetting

_HOOK = SharedSetting(lambda: sys.unraisablehook, lambda hook: setattr(sys, "unraisablehook", hook))
# Each `with` block in progress has a list here. The core's threads do not say which block they work
# for, so an exception goes into every list.
_CAUGHT: dict[int, list[BaseException]] = {}


@contextmanager
def raising_from_callbacks() -> Iterator[None]:
    """After the block, raise the first exception that a compiled function met within it."""
    caught: list[BaseException] = []
    _CAUGHT[id(caught)] = caught
    try:
        with _HOOK.held_at(_catch):
            yield
    finally:
        del _CAUGHT[id(caught)]
    if caught:
        caught[0].add_note("It was raised in a compiled potential, gradient or force.")
        raise caught[0]


def _catch(event: Any) -> None:
    """Keep an exception that came from a compiled function, and pass any other to the usual hook.

    For such an exception Numba and Cython give the function's name as the event's object, and
    ctypes has the word "callback" in its message.
    """
    if not isinstance(event.object, str) and "callback" not in (event.err_msg or ""):
        _HOOK.original(event)
        return
    for caught in list(_CAUGHT.values()):
        if not caught:
            caught.append(event.exc_value or event.exc_type())
