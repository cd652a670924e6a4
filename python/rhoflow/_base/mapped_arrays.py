"""Arrays that lie in a file."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .stored import stored_as

# Larger arrays take too long to read at each save. They are read again only if their file's time of
# change has moved, which for a small file could miss a quick second write.
_LARGE_BYTES = 2**28
_CHECKSUMS: dict["Mapped", str] = {}  # of the large arrays that have been read
_SPOT_CHECKS = 64
_PICKLES: set[str] = set()  # files that joblib mapped in order to load a model


def mapping_of(array: Any) -> np.memmap[Any, Any] | None:
    """The memory map of which this is a view, if it is one."""
    while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
        array = array.base
    return array if isinstance(array, np.memmap) and array.base is not None else None


def note_unpickled(value: Any) -> None:
    """An array that came out of a pickle is part of its model, even if it was mapped from there."""
    if (whole := mapping_of(value)) is not None:
        _PICKLES.add(str(whole.filename))


def checksum(array: NDArray[Any]) -> str:
    """The SHA-256 of its entries."""
    place = _place(array) if array.nbytes > _LARGE_BYTES else None
    if place in _CHECKSUMS:
        return _CHECKSUMS[place]
    entries = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    found = hashlib.sha256(entries.data).hexdigest()
    if place:
        _CHECKSUMS[place] = found
    return found


@stored_as("Mapped")
class Mapped(NamedTuple):
    """Where an array is, so that another process can read it there.

    Attributes:
        modified: The file's time of change, in nanoseconds.
        checksum: Of the array. Version 0.2.0 stored none.
    """

    path: str
    offset: int
    shape: tuple[int, ...]
    dtype: str
    modified: int | None = None
    checksum: str | None = None

    @classmethod
    def of(cls, array: Any) -> "Mapped | None":
        """None, unless the array is one that the user mapped and that is still in its file."""
        place = _place(array)
        return place._replace(checksum=checksum(array)) if place else None

    def opened(self) -> NDArray[Any]:
        """Raises `FileNotFoundError` if the file has gone, and `ValueError` if it has changed."""
        array = self._unchecked()
        now = _place(array) if array.nbytes > _LARGE_BYTES else None
        if now and self.checksum and now.modified == self.modified:
            _CHECKSUMS[now] = self.checksum
        if self.checksum and self.checksum != checksum(array):
            raise ValueError(f"{self.path}, which held the data, has changed since")
        return array

    def _unchecked(self) -> NDArray[Any]:
        if np.dtype(self.dtype).kind != "f" or not Path(self.path).is_file():
            raise FileNotFoundError(f"{self.path}, which held the data, is not there")
        return np.asarray(np.memmap(self.path, self.dtype, "r", self.offset, tuple(self.shape)))


def _place(array: Any) -> Mapped | None:
    whole = mapping_of(array)
    # A map that is copied on write may differ from its file.
    if whole is None or whole.mode == "c" or not array.flags.c_contiguous:
        return None
    path = str(whole.filename)
    # joblib.Parallel hands large arguments to its workers in files that it then deletes.
    if path in _PICKLES or "joblib_memmapping_folder_" in path:
        return None
    offset = whole.offset + array.ctypes.data - whole.ctypes.data
    try:
        place = Mapped(path, offset, array.shape, array.dtype.str, Path(path).stat().st_mtime_ns)
        in_file = place._unchecked()
    except (OSError, ValueError):
        return None
    # Another file may have been renamed to this path since the array was mapped.
    stride = max(array.size // _SPOT_CHECKS, 1)
    same = in_file.reshape(-1)[::stride].tobytes() == array.reshape(-1)[::stride].tobytes()
    return place if same else None
