"""The folder in which a sweep keeps its finished points, one file for each."""

import re
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

from .._base import checks as check
from ..runs.saving import archive
from ..runs.saving.archive import PathLike
from ..runs.saving.codec import digest
from ..runs.saving.fingerprint import Fingerprint, Fingerprinted, mismatch
from .format1_names import format1_names
from .results import Columns

_CONTENT = "point of a sweep"
_FORMAT1_NAME = re.compile(r"[0-9a-f]{32}\.npz")
TRUST_OPTION = "trust=True (--trust)"  # as messages name it, for Python and for the command


class Folder:
    """Reads and writes the results of a sweep's points, which it knows by their numbers.

    A file is named for the fingerprint of its point's settings, and holds the fingerprint of the
    function that computed it.

    Attributes:
        name: The function's name, for messages.
        files: Each point's file name, or None if its settings have no complete fingerprint.
        unused_format1: The number of points whose file of format 1 was not used. Such a file has no
            fingerprint, so it is used only with `trust`.
    """

    def __init__(
        self, path: PathLike, function: Callable[..., Any], points: list[dict[str, Any]]
    ) -> None:
        self.path, self.points = check.path("folder", path), points
        self.name = getattr(
            getattr(function, "func", function), "__name__", type(function).__name__
        )
        self.function = Fingerprinted(function)
        values = {id(value): value for point in points for value in point.values()}
        self.values = {key: Fingerprinted(value) for key, value in values.items()}
        self.files = self._file_names()
        self.unused_format1 = 0
        self.path.mkdir(parents=True, exist_ok=True)

    def read(self, *, trust: bool) -> list[Columns | None]:
        """Each point's stored results, or None where it has none.

        Results of another function raise `ValueError`. With `trust` they are accepted instead, and
        saved again under this function's fingerprint.
        """
        results = [self._read(number, trust=trust) for number in range(len(self.points))]
        for number, name in self._format1_files().items():
            if results[number] is None and trust:
                results[number] = columns = archive.read(self.path / name, _CONTENT)["results"]
                self.write(number, columns)
            elif results[number] is None:
                self.unused_format1 += 1
        return results

    def write(self, number: int, results: Columns) -> None:
        """Save the results of the point with this number, unless it can have no file."""
        if (file := self.files[number]) is None:
            return
        point = self.points[number]
        shown = {name: v if isinstance(v, (int, float)) else str(v) for name, v in point.items()}
        parts = {"function": self.name, "fingerprint": self.function.fingerprint, "point": shown}
        archive.write(self.path / file, _CONTENT, parts | {"results": results})

    def note_own_changes(self) -> None:
        """Note how points that ran in this process changed the state of the function or settings.

        See `Fingerprinted` for why that does not make them different.
        """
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
                    f"{TRUST_OPTION} if the stored results still hold"
                )
            self.write(number, saved["results"])
        return dict(saved["results"])

    def _file_names(self) -> list[str | None]:
        """Each point's file name, or None if its fingerprint cannot tell it from other points.

        The name ends in a count, so that each repeat of a point has its own file.
        """
        files: list[str | None] = []
        repeats, unreadable = Counter[str](), None
        for point in self.points:
            fingerprints: dict[str, Fingerprint] = {
                name: self.values[id(value)].fingerprint for name, value in point.items()
            }
            if causes := [
                each["unreadable"] for each in fingerprints.values() if each["unreadable"]
            ]:
                files.append(None)
                unreadable = causes[0]
                continue
            key = digest({name: each["digest"] for name, each in fingerprints.items()}).hex()[:32]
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

    def _format1_files(self) -> dict[int, str]:
        """The folder's files of format 1, by their points' numbers, if each fits only one point."""
        found = {file.name for file in self.path.iterdir() if _FORMAT1_NAME.fullmatch(file.name)}
        names = format1_names(self.points) if found else []
        counts = Counter(names)
        return {k: name for k, name in enumerate(names) if name in found and counts[name] == 1}
