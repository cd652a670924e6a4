"""Arrays that lie in a file."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


def mapping_of(array: Any) -> np.memmap[Any, Any] | None:
    """The memory map of which this is a view, if it is one."""
    while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
        array = array.base
    return array if isinstance(array, np.memmap) and array.base is not None else None


class Mapped(NamedTuple):
    """Where an array is, so that another process can read it there."""

    path: str
    offset: int
    shape: tuple[int, ...]
    dtype: str

    @classmethod
    def of(cls, array: Any) -> "Mapped | None":
        whole = mapping_of(array)
        # A map that is copied on write may differ from its file.
        if whole is None or whole.mode == "c" or not array.flags.c_contiguous:
            return None
        if not (whole.filename and Path(whole.filename).is_file()):
            return None
        offset = whole.offset + array.ctypes.data - whole.ctypes.data
        return cls(str(whole.filename), offset, array.shape, array.dtype.str)

    def opened(self) -> NDArray[Any]:
        if np.dtype(self.dtype).kind != "f" or not Path(self.path).is_file():
            raise FileNotFoundError(f"{self.path}, which held the data, is not there")
        return np.asarray(np.memmap(self.path, self.dtype, "r", self.offset, tuple(self.shape)))
