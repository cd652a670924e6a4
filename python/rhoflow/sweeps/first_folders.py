"""The names that version 0.2.0 gave the files of a sweep's points.

They left out parts of some values, such as a dict in a closure, so one name could stand for
several points. Nothing is written under them now.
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

_DEEPEST = 8
_SETTINGS = (int, float, str, tuple, Path, np.generic, np.ndarray, Immutable)


def first_names(points: list[dict[str, Any]]) -> list[str]:
    values = {id(value): value for point in points for value in point.values()}
    marks = {key: digest(_described(value, _DEEPEST)).hex() for key, value in values.items()}
    marked = ({name: marks[id(value)] for name, value in point.items()} for point in points)
    return [f"{digest(point).hex()[:32]}.npz" for point in marked]


def _described(value: Any, depth: int) -> Any:
    """As data. A function was its name and some of the values bound to it."""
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
