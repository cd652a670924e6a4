"""The core's classes come in two precisions, and these name either; and its limits."""

from typing import Any, TypeAlias

from . import _core

NativeActivation: TypeAlias = _core.Activation32 | _core.Activation64
Cloud: TypeAlias = _core.Cloud32 | _core.Cloud64


MOST_PARTICLES = 2**32 - 64
MOST_THREADS = 4096


def sized(name: str, itemsize: int) -> Any:
    """The core's `name` for floats of this many bytes."""
    return getattr(_core, f"{name}{8 * itemsize}")
