"""A sweep's finished points, a file for each."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import _checks as check
from ..saving import archive
from ..saving.archive import PathLike
from ..saving.codec import Absent, digest, leaves, plain
from .results import Columns


class Folder:
    """It knows the function by its name and a partial's arguments, so its code can be mended."""

    def __init__(
        self, path: PathLike, function: Callable[..., Any], points: list[dict[str, Any]]
    ) -> None:
        self.path, self.function = check.path("folder", path), _identity(function)
        for leaf in leaves(points):
            if isinstance(plain(leaf), Absent):
                raise TypeError(
                    f"with a folder, points must be data, and {leaf!r} is Python code; sweep over "
                    "names, and look it up in the function"
                )
        self.path.mkdir(parents=True, exist_ok=True)

    def read(self, point: dict[str, Any]) -> Columns | None:
        if not self._file(point).exists():
            return None
        saved = archive.read(self._file(point), "point of a sweep")
        if saved["function"] != self.function:
            raise ValueError(
                f"{self.path} holds results of {saved['function']}, not of {self.function}; give "
                "another folder"
            )
        return dict(saved["results"])

    def write(self, point: dict[str, Any], results: Columns) -> None:
        parts = {"function": self.function, "point": point, "results": results}
        archive.write(self._file(point), "point of a sweep", parts)

    def _file(self, point: dict[str, Any]) -> Path:
        return self.path / f"{digest(dict(sorted(point.items())), refer=True).hex()[:32]}.npz"


def _identity(function: Callable[..., Any]) -> str:
    if isinstance(function, functools.partial):
        bound = digest([function.args, dict(sorted(function.keywords.items()))], refer=True)
        return f"{_identity(function.func)} with arguments {bound.hex()[:8]}"
    return str(getattr(function, "__name__", type(function).__name__))
