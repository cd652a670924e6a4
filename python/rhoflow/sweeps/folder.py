"""A sweep's finished points, a file for each."""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .. import _checks as check
from .._immutable import Immutable
from ..saving import archive
from ..saving.archive import PathLike
from ..saving.codec import Absent, digest, plain
from .results import Columns

_CONTENT, _DEEPEST = "point of a sweep", 8
_SETTINGS = (int, float, str, tuple, Path, np.generic, np.ndarray, Immutable)


class Folder:
    def __init__(self, path: PathLike, function: Callable[..., Any]) -> None:
        self.path, self.marks = check.path("folder", path), dict[int, tuple[Any, str]]()
        name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        self.function = f"{name} ({self._mark(function)[:12]})"
        self.path.mkdir(parents=True, exist_ok=True)

    def read(self, point: dict[str, Any]) -> Columns | None:
        if not self._file(point).exists():
            return None
        saved = archive.read(self._file(point), _CONTENT)
        if saved["function"] != self.function:
            raise ValueError(
                f"{self.path} holds results of {saved['function']}, and this is {self.function}: "
                "another function, or one with other values bound to it; give another folder"
            )
        return dict(saved["results"])

    def write(self, point: dict[str, Any], results: Columns) -> None:
        shown = {name: v if isinstance(v, (int, float)) else str(v) for name, v in point.items()}
        parts = {"function": self.function, "point": shown, "results": results}
        archive.write(self._file(point), _CONTENT, parts)

    def _file(self, point: dict[str, Any]) -> Path:
        marks = {name: self._mark(value) for name, value in point.items()}
        return self.path / f"{digest(marks).hex()[:32]}.npz"

    def _mark(self, value: Any) -> str:
        if id(value) not in self.marks:
            self.marks[id(value)] = value, digest(_described(value, _DEEPEST)).hex()
        return self.marks[id(value)][1]


def _described(value: Any, depth: int) -> Any:
    """As data.

    A function is its name and the values bound to it, so that its code can be mended.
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
        parts = [type(value), value._attributes()]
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
