"""A sweep's finished points, a file for each."""

import re
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

from .._base import checks as check
from ..runs.saving import archive
from ..runs.saving.archive import PathLike
from ..runs.saving.codec import digest
from ..runs.saving.fingerprint import Fingerprint, Identified, mismatch
from .first_folders import first_names
from .results import Columns

_CONTENT = "point of a sweep"
_FIRST_NAME = re.compile(r"[0-9a-f]{32}\.npz")
TRUSTING = "trust=True (--trust)"


class Folder:
    """A file is named for its point's fingerprint, and holds that of the function.

    Attributes:
        passed_over: How many points have a result from version 0.2.0 that was not used.
    """

    def __init__(
        self, path: PathLike, function: Callable[..., Any], points: list[dict[str, Any]]
    ) -> None:
        self.path, self.points = check.path("folder", path), points
        self.name = getattr(
            getattr(function, "func", function), "__name__", type(function).__name__
        )
        self.function = Identified(function)
        values = {id(value): value for point in points for value in point.values()}
        self.values = {key: Identified(value) for key, value in values.items()}
        self.files = self._file_names()
        self.passed_over = 0
        self.path.mkdir(parents=True, exist_ok=True)

    def read(self, *, trust: bool) -> list[Columns | None]:
        """Each point's stored result, or None. With `trust`, they become this function's."""
        results = [self._read(number, trust=trust) for number in range(len(self.points))]
        for number, name in self._first_files().items():
            if results[number] is None and trust:
                results[number] = columns = archive.read(self.path / name, _CONTENT)["results"]
                self.write(number, columns)
            elif results[number] is None:
                self.passed_over += 1
        return results

    def write(self, number: int, results: Columns) -> None:
        if (file := self.files[number]) is None:
            return
        point = self.points[number]
        shown = {name: v if isinstance(v, (int, float)) else str(v) for name, v in point.items()}
        parts = {"function": self.name, "fingerprint": self.function.fingerprint, "point": shown}
        archive.write(self.path / file, _CONTENT, parts | {"results": results})

    def note_own_changes(self) -> None:
        """Points that ran on this process's threads may have changed their own state."""
        for each in (self.function, *self.values.values()):
            each.note_own_changes()

    def _read(self, number: int, *, trust: bool) -> Columns | None:
        file = self.files[number]
        if file is None or not (self.path / file).exists():
            return None
        saved = archive.read(self.path / file, _CONTENT)
        if reason := mismatch(saved["fingerprint"], self.function.fingerprint):
            if not trust:
                raise ValueError(
                    f"{self.path} holds results of {saved['function']}, and this {self.name} is "
                    f"not known to be that function: {reason}. Give another folder, or pass "
                    f"{TRUSTING} if the stored results still hold"
                )
            self.write(number, saved["results"])
        return dict(saved["results"])

    def _file_names(self) -> list[str | None]:
        """None for a point that cannot be told from others. Repeats of a point are numbered."""
        files: list[str | None] = []
        repeats, unreadable = Counter[str](), None
        for point in self.points:
            marks: dict[str, Fingerprint] = {
                name: self.values[id(value)].fingerprint for name, value in point.items()
            }
            if causes := [mark["unreadable"] for mark in marks.values() if mark["unreadable"]]:
                files.append(None)
                unreadable = causes[0]
                continue
            key = digest({name: mark["digest"] for name, mark in marks.items()}).hex()[:32]
            files.append(f"{key}-{repeats[key]}.npz")
            repeats[key] += 1
        if unreadable:
            warnings.warn(
                f"{files.count(None)} points will not be kept in {self.path}, since they hold "
                f"{unreadable}, which rhoflow cannot compare. Put names in the grid, and make such "
                "objects inside the function",
                RuntimeWarning,
                stacklevel=4,
            )
        return files

    def _first_files(self) -> dict[int, str]:
        """The files of version 0.2.0, by the one point that each belongs to."""
        found = {file.name for file in self.path.iterdir() if _FIRST_NAME.fullmatch(file.name)}
        names = first_names(self.points) if found else []
        counts = Counter(names)
        return {k: name for k, name in enumerate(names) if name in found and counts[name] == 1}
