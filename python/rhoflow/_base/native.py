"""Type aliases for the core's classes, and the core's limits.

Each class comes in two precisions, such as `Cloud32` and `Cloud64`, and its alias means either.
"""

from typing import Any, TypeAlias

from .. import _core

NativeActivation: TypeAlias = _core.Activation32 | _core.Activation64
Cloud: TypeAlias = _core.Cloud32 | _core.Cloud64
NativeOptimizer: TypeAlias = _core.Optimizer32 | _core.Optimizer64
NativeSgd: TypeAlias = _core.Sgd32 | _core.Sgd64
NativeInfiniteKernel: TypeAlias = _core.InfiniteKernel32 | _core.InfiniteKernel64
NativeTerm: TypeAlias = _core.Term32 | _core.Term64
NativeLandscape: TypeAlias = _core.Landscape32 | _core.Landscape64
NativeEnsemble: TypeAlias = _core.Ensemble32 | _core.Ensemble64


MOST_PARTICLES = 2**32 - 64
MOST_THREADS = 4096


def sized(name: str, itemsize: int) -> Any:
    """The core's class `name` for floats of this many bytes: ("Cloud", 4) gives `Cloud32`."""
    return getattr(_core, f"{name}{8 * itemsize}")
