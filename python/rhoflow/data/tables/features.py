"""Which columns can be learned from, and the matrix that they make."""

import re

import numpy as np

from ..._base import checks as check
from ..._base.arrays import bands
from ..._base.checks import Floats
from .columns import Column, read_column
from .rows import Mask
from .sheet import Sheet

MOST_CATEGORIES = 100
FEW_ROWS = 10  # so few may all differ, or count upward, by chance
_GLANCE = 1000  # rows that are enough to show a column of names, which is slow to read whole
_BAND = 2**16  # entries of the matrix that are filled at a time, so that they stay in the cache
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id|index|idx|row|unnamed: \d+)|.*[a-z]I[dD]")


def candidates(sheet: Sheet, besides: int | None = None) -> list[int]:
    """The columns that have a name, apart from those that already show that they hold names."""
    places = []
    for at, name in enumerate(sheet.header):
        cells = sheet.columns[at]
        if at == besides:
            continue
        if not name:
            if (cells.notna() & (cells != "")).any():
                sheet.notes.append(f"Left out column {at + 1}: it has no name.")
        elif cells.dtype.kind != "O" or _is_learnable_at_a_glance(sheet, at):
            places.append(at)
    return places


def why_useless(column: Column, sheet: Sheet, *, is_alone: bool = False) -> str | None:
    """A column that numbers the rows would give away the target in a file that is sorted by it."""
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
    start = column.values[:_GLANCE][present[:_GLANCE]]
    if (start != np.round(start)).any() or ((is_alone or count <= FEW_ROWS) and not is_identifier):
        return None
    values = column.values[present]
    has_no_gaps = float(values.max()) - float(values.min()) < sheet.rows.count
    has_room = float(values.max()) - float(values.min()) >= count - 1
    if (is_identifier or (has_no_gaps and has_room)) and (np.diff(np.sort(values)) >= 1).all():
        return "it only numbers the rows"
    return None


def matrix_of(columns: list[Column], kept: Mask) -> tuple[Floats, list[str]]:
    """The kept rows, with a 0/1 column for each category; and the names of the matrix's columns."""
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
    for band in bands(count, max(_BAND // len(names), 512)):
        block, taken = X[band], band if rows is None else rows[band]
        for column, start in zip(columns, starts, strict=True):
            if column.categories is None:
                block[:, start] = column.values[taken]
            else:
                block[np.arange(len(block)), start + column.values[taken]] = 1
    return X, names


def _is_learnable_at_a_glance(sheet: Sheet, at: int) -> bool:
    if len(sheet.columns[at]) <= _GLANCE:
        return True
    start = read_column(sheet, at, _GLANCE)
    if isinstance(start, Column) and len(start.categories or ()) > 2 * MOST_CATEGORIES:
        sheet.notes.append(f"Left out column {start.name!r}: its many texts look like names.")
        return False
    return True
