"""The core's classes come in two precisions; these name either."""

from typing import TypeAlias

from . import _core

NativeActivation: TypeAlias = _core.Activation32 | _core.Activation64
Cloud: TypeAlias = _core.Cloud32 | _core.Cloud64
