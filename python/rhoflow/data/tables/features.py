"""Chooses the columns that can be learnt from, and builds the matrix X from them."""

import re

import numpy as np

from ..._base import checks as check
from ..._base.arrays import bands
from ..._base.checks import Floats
from .columns import Column, read_column
from .row_filter import Mask
from .sheet import Sheet

MOST_CATEGORIES = 100  # a column with more different texts is taken to hold names
FEW_ROWS = 10  # so few rows may all differ, or count upward, by coincidence
_PREVIEW_ROWS = 1000  # enough to recognise a column of names, which would be slow to read whole
# The matrix is filled this many entries at a time, so that they stay in the cache; but never so few
# rows at a time that Python's loop over the columns would dominate.
_BAND_ENTRIES, _LEAST_BAND_ROWS = 2**16, 512
# The names of columns that identify rows: id, user_id, userId, index, and pandas' "Unnamed: 0".
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id|index|idx|row|unnamed: \d+)|.*[a-z]I[dD]")


def candidate_columns(sheet: Sheet, besides: int | None = None) -> list[int]:
    """The positions of the columns that might be features, other than the one at `besides`.

    A column is left out, with a note, if it has no name or if its first rows show that it holds
    names.
    """
    places = []
    for at, name in enumerate(sheet.header):
        cells = sheet.columns[at]
        if at == besides:
            continue
        if not name:
            if (cells.notna() & (cells != "")).any():
                sheet.notes.append(f"Left out column {at + 1}: it has no name.")
        elif cells.dtype.kind != "O" or _passes_preview(sheet, at):
            places.append(at)
    return places


def why_useless(column: Column, sheet: Sheet, *, is_alone: bool = False) -> str | None:
    """The reason to leave this column out of the features, or None if it should stay.

    A column is useless if it is empty, holds names, or only numbers the rows. Row numbers would
    give away the target in a file that is sorted by it. If the column `is_alone`, with no other to
    learn from, it counts as row numbers only if its name says so too.
    """
    present = sheet.rows.kept & ~column.missing
    count = int(np.count_nonzero(present))
    if not count:
        return "it is empty"
    if column.categories is not None:
        different = len(column.of_rows(present).categories or ())
        if different > MOST_CATEGORIES or different == count > FEW_ROWS:
            return f"its {different} texts look like names"
        return None
    is_identifier = _IDENTIFIER.fullmatch(column.name)
    start = column.values[:_PREVIEW_ROWS][present[:_PREVIEW_ROWS]]
    if (start != np.round(start)).any() or ((is_alone or count <= FEW_ROWS) and not is_identifier):
        return None
    values = column.values[present]
    # Row numbers all differ. Unless the name gives them away, they must also be nearly consecutive.
    spread = float(values.max()) - float(values.min())
    could_be_consecutive = count - 1 <= spread < sheet.rows.count
    if (is_identifier or could_be_consecutive) and (np.diff(np.sort(values)) >= 1).all():
        return "it only numbers the rows"
    return None


def matrix_of(columns: list[Column], kept: Mask) -> tuple[Floats, list[str]]:
    """The matrix of the kept rows in float64, and the names of its columns.

    A column of categories becomes one 0/1 column for each, with the name "column=category".
    """
    names: list[str] = []
    starts = []
    for column in columns:
        starts.append(len(names))
        if column.categories is None:
            names.append(column.name)
        else:
            names += [f"{column.name}={category}" for category in column.categories]
    count = int(np.count_nonzero(kept))
    advice = "choose fewer columns (--features, or features=)"
    check.fits_in_memory(f"a table of {len(names):,} features", 8.0 * count * len(names), advice)
    X = np.zeros((count, len(names)))
    rows = None if count == len(kept) else np.flatnonzero(kept)
    for band in bands(count, max(_BAND_ENTRIES // len(names), _LEAST_BAND_ROWS)):
        block, taken = X[band], band if rows is None else rows[band]
        for column, start in zip(columns, starts, strict=True):
            if column.categories is None:
                block[:, start] = column.values[taken]
            else:
                block[np.arange(len(block)), start + column.values[taken]] = 1
    return X, names


def _passes_preview(sheet: Sheet, at: int) -> bool:
    """False, with a note, if the first rows of a long column of text show that it holds names."""
    if len(sheet.columns[at]) <= _PREVIEW_ROWS:
        return True
    start = read_column(sheet, at, _PREVIEW_ROWS)
    if isinstance(start, Column) and len(start.categories or ()) > 2 * MOST_CATEGORIES:
        sheet.notes.append(f"Left out column {start.name!r}: its many texts look like names.")
        return False
    return True
