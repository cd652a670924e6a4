"""The file names of a sweep's points in format 1, which release 0.2.0 wrote.

They serve only to find such files, so this computation must never change. It leaves out parts of
some values, such as a dict in a closure, and so one name can stand for several points.
"""

import functools
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._base.immutable import Immutable, attributes_of
from .._base.stored import STORED_NAME
from .._base.stored.migrations import as_first_released
from ..runs.saving.codec import Absent, digest, plain

_DEEPEST = 8  # levels of nesting that count in a name
# A closure's variable counts in a name if it is a function, or has one of these types.
_SETTINGS = (int, float, str, tuple, Path, np.generic, np.ndarray, Immutable)


def format1_names(points: list[dict[str, Any]]) -> list[str]:
    """The name of each point's file: 32 hexadecimal digits of a digest of its settings."""
    values = {id(value): value for point in points for value in point.values()}
    digests = {key: digest(_described(value, _DEEPEST)).hex() for key, value in values.items()}
    digested = ({name: digests[id(value)] for name, value in point.items()} for point in points)
    return [f"{digest(point).hex()[:32]}.npz" for point in digested]


def _described(value: Any, depth: int) -> Any:
    """The value as plain data, down to this depth of nesting.

    A function counts as its name and some of the values that are bound to it.
    """
    if depth == 0:
        return None
    parts: Any
    if isinstance(value, functools.partial):
        parts = [value.func, value.args, value.keywords]
    elif inspect.isfunction(value):
        # A list or an object in a closure is more often a log than a setting.
        cells = inspect.getclosurevars(value).nonlocals.items()
        bound = {
            name: cell
            for name, cell in cells
            if isinstance(cell, _SETTINGS) or inspect.isfunction(cell)
        }
        parts = [value.__name__, value.__defaults__, value.__kwdefaults__, bound]
        if value.__name__ == "<lambda>":
            code = value.__code__
            parts += [
                code.co_code.hex(),
                code.co_names,
                [c for c in code.co_consts if not inspect.iscode(c)],
            ]
    elif inspect.ismethod(value):
        parts = [value.__func__, value.__self__]
    elif isinstance(value, (type, type(inspect))):
        return value.__name__
    elif isinstance(value, (Mapping, list, tuple)):
        parts = value
    elif isinstance(value, Immutable) and not isinstance(value, str):
        parts = [
            type(value),
            as_first_released(STORED_NAME.get(type(value), ""), attributes_of(value)),
        ]
    elif isinstance(value, (set, frozenset)):
        return sorted(map(repr, value))
    elif not isinstance(plain(value), Absent):
        return int(value) if isinstance(value, float) and value.is_integer() else value
    else:
        parts = [
            type(value),
            getattr(value, "__dict__", None) or repr(value).partition(" at 0x")[0],
        ]
    if isinstance(parts, Mapping):
        return {str(key): _described(part, depth - 1) for key, part in parts.items()}
    return [_described(part, depth - 1) for part in parts]
