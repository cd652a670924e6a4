"""A table as a recording, with a channel in each column."""

import os
import warnings
from collections.abc import Sequence

import numpy as np

from .._checks import Floats
from .columns import complete_rows, read_column
from .sheet import Sheet

_TIME_NAMES = ("t", "time", "date", "timestamp", "datetime")


def read_channels(
    path: str | os.PathLike[str], names: Sequence[str], decimal: str, encoding: str | None
) -> tuple[Floats, list[str]]:
    """Unless named, they are the columns of numbers, apart from any that only counts time."""
    sheet = Sheet(path, None, decimal, encoding)
    columns = []
    for at in sheet.find_all(names) if names else sheet.other_columns():
        name = sheet.header[at]
        column = (
            None
            if not names and name.casefold() in _TIME_NAMES
            else read_column(sheet, at, as_text=False)
        )
        if names and column and column.is_text:
            raise ValueError(f"column {name!r} holds text, and cannot be a channel")
        if column is None or not (names or _is_signal(column.values[~column.missing])):
            sheet.notes.append(f"Left out column {name!r}: it is text, is empty or only rises.")
        else:
            columns.append(column)
    if not columns:
        raise ValueError(f"{path} has no column of numbers that could be a channel")
    kept = complete_rows(columns, sheet, sheet.notes)
    for note in sheet.notes:
        warnings.warn(note, stacklevel=2)
    return np.column_stack([column.values[kept] for column in columns]), [c.name for c in columns]


def _is_signal(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and not (np.diff(values) > 0).all()
