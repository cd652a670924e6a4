"""Memory-mapped arrays, which pickles and saved runs refer to by their file instead of copying."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .stored import stored_as

# The checksum of a larger array takes too long to compute at every save. It is computed again only
# if the file's modification time has changed. For a small file, that rule could miss a second write
# that came quickly after the first.
_LARGE_BYTES = 2**28
_CHECKSUMS: dict["Mapped", str] = {}  # the checksums of the large arrays that have been read
_SPOT_CHECKS = 64  # entries that are compared to see whether a path still leads to the mapped file
_PICKLES: set[str] = set()  # the files that joblib mapped in order to load a model


def mapping_of(array: Any) -> np.memmap[Any, Any] | None:
    """The memory map of which the array is a view, or None if it lies in ordinary memory."""
    while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
        array = array.base
    return array if isinstance(array, np.memmap) and array.base is not None else None


def note_unpickled(value: Any) -> None:
    """Remember the file behind a value that came out of a pickle, if it is memory-mapped.

    joblib can map arrays straight from the pickle's own file. Such an array is part of its model,
    so a later pickle must copy it and not refer to that file.
    """
    if (whole := mapping_of(value)) is not None:
        _PICKLES.add(str(whole.filename))


def checksum(array: NDArray[Any]) -> str:
    """The SHA-256 of the array's entries, in hexadecimal."""
    place = _place_in_file(array) if array.nbytes > _LARGE_BYTES else None
    if place in _CHECKSUMS:
        return _CHECKSUMS[place]
    entries = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    found = hashlib.sha256(entries.data).hexdigest()
    if place:
        _CHECKSUMS[place] = found
    return found


@stored_as("Mapped")
class Mapped(NamedTuple):
    """Where a memory-mapped array lies, so that another process can read it there.

    Attributes:
        path: The file.
        offset: The byte in the file at which the array begins.
        shape: The array's shape. Its entries are in C order.
        dtype: The array's type, as NumPy's string for it.
        modified: The file's modification time, in nanoseconds.
        checksum: The array's SHA-256. Files of version 0.2.0 have none.
    """

    path: str
    offset: int
    shape: tuple[int, ...]
    dtype: str
    modified: int | None = None
    checksum: str | None = None

    @classmethod
    def of(cls, array: Any) -> "Mapped | None":
        """The place of an array that the user mapped and that is still in its file, or None."""
        place = _place_in_file(array)
        return place._replace(checksum=checksum(array)) if place else None

    def opened(self) -> NDArray[Any]:
        """Map the array again, read-only.

        Raises:
            FileNotFoundError: The file has gone.
            ValueError: The array in it has changed.
        """
        array = self._unchecked()
        now = _place_in_file(array) if array.nbytes > _LARGE_BYTES else None
        if now and self.checksum and now.modified == self.modified:
            _CHECKSUMS[now] = self.checksum
        if self.checksum and self.checksum != checksum(array):
            raise ValueError(f"{self.path}, which held the data, has changed since")
        return array

    def _unchecked(self) -> NDArray[Any]:
        if np.dtype(self.dtype).kind != "f" or not Path(self.path).is_file():
            raise FileNotFoundError(f"{self.path}, which held the data, is not there")
        return np.asarray(np.memmap(self.path, self.dtype, "r", self.offset, tuple(self.shape)))


def _place_in_file(array: Any) -> Mapped | None:
    """Where the array lies, without a checksum; or None if no lasting file holds it as it is."""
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
