"""Opens a table's file with the library that reads its format."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .cells import Cells, ListedCells
from .spelling import Format, listing, name_key
from .text import read_text

if TYPE_CHECKING:
    from pandas import DataFrame

_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def open_table(path: Path, form: Format, key: str | None, notes: list[str]) -> "Cells | DataFrame":
    """Open a file by its suffix. Any suffix that is not known means text.

    Args:
        path: The file.
        form: What the user has said about how it is written.
        key: A column that the user has named. In an `.npz` file, it sets the number of rows.
        notes: The list to which notes for the user are added.

    Returns:
        A DataFrame if the format names its own columns, and otherwise cells whose header has yet to
            be found.
    """
    import pandas as pd

    suffix = path.suffix.lower()
    path = path.absolute()  # so that no library takes it for a URL
    if suffix in _SPREADSHEETS:
        return _spreadsheet(path, form, notes)
    if suffix in (".parquet", ".pq"):
        return pd.read_parquet(path)
    if suffix == ".npy":
        return _frame_of({"": np.load(path, allow_pickle=False)}, key, notes)
    if suffix == ".npz":
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return _frame_of(dict(archive), key, notes)
    return read_text(path, form)


@contextmanager
def failures_named(source: str) -> Iterator[None]:
    """Turn any library's failure to parse the file into a `ValueError` that names `source`.

    Errors of the operating system, such as a missing file, and `MemoryError` pass unchanged.
    """
    try:
        yield
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{source} is not a table in {error.encoding} ({error.reason}); if it is text, name "
            "its encoding (--encoding, or encoding=)"
        ) from None
    except Exception as error:
        if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno):
            raise
        raise ValueError(f"{source} is not a table that can be read: {error}") from error


def _spreadsheet(path: Path, form: Format, notes: list[str]) -> Cells:
    """The cells of the first visible worksheet that is not empty."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    visible = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    for name in visible:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        if rows := sheet.to_python(skip_empty_area=False):
            if len(visible) > 1:
                notes.append(f"Read the worksheet {name!r}, of {listing(visible)}.")
            return ListedCells([[form.spelled(cell) for cell in row] for row in rows])
    raise ValueError("it has no visible worksheet with anything in it")


def _frame_of(arrays: dict[str, NDArray[Any]], key: str | None, notes: list[str]) -> "DataFrame":
    """A DataFrame with the arrays side by side.

    The array named `key`, or else the largest, sets the number of rows. An array of another length
    is left out with a note. The columns of a matrix X are named X[0], X[1] and so on.
    """
    import pandas as pd

    named = [array for name, array in arrays.items() if key and name_key(name) == name_key(key)]
    length = max(named or arrays.values(), key=np.size).shape[:1]
    parts = []
    for name, array in arrays.items():
        if array.shape[:1] != length:
            notes.append(f"Left out the array {name!r}: its shape is {array.shape}.")
        elif array.dtype.names:
            parts.append(pd.DataFrame(array))
        else:
            width = math.prod(array.shape[1:])
            names = [f"{name}[{k}]" if name else f"column {k + 1}" for k in range(width)]
            converted = array.astype(
                str if array.dtype.kind == "S" else array.dtype.type, copy=False
            )
            columns = [name] if name and width == 1 else names
            parts.append(pd.DataFrame(converted.reshape(-1, width), columns=columns, copy=False))
    return pd.concat(parts, axis=1)
