"""Finds which of a table's first rows, if any, is the header that names its columns."""

import re
from itertools import takewhile, zip_longest
from typing import NamedTuple

import numpy as np

from ..._base.checks import Floats
from .spelling import MISSING_AMONG_NUMBERS, Format, listing, name_key

Rows = list[list[str]]

_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")  # under any decimal mark
_WHOLE = re.compile(r"-?\d+(\.0)?")  # 3 or 3.0 could be a name, but 3.0000 is written like data
_FEW_ROWS = 10  # fewer rows than this do not show a column's range
# A trait marks the first row out as a header only if at most this share of the other rows has it.
_SURPRISING = 0.05
# Sorted values are such a trait from this many columns on. Six random numbers are sorted, upward or
# downward, once in 360 times.
_LEAST_SORTED_COLUMNS = 6


class Start(NamedTuple):
    """Where a table begins, below any title.

    Attributes:
        row: The index of its first row.
        is_header: Whether that row is a header, and not data.
        is_obvious: Whether that is so clear that the user needs no note about it.
    """

    row: int
    is_header: bool
    is_obvious: bool = True


def table_start(rows: Rows, key: str | None, form: Format, source: str) -> Start:
    """Find the first row of a table, and decide whether it is a header.

    Args:
        rows: The first rows of the file, without the blank ones.
        key: A column that the user has asked for, by name or by position. A row that holds this
            name is likely to be the header.
        form: What the user has said about the table, which may settle whether it has a header.
        source: The table's name, for error messages.

    Raises:
        ValueError: The row could be either names or data, or `key` lies in a row of data.
    """
    filled = [len(row) - row.count("") for row in rows]
    # A row is full if it has as many cells as any. In a table of over two columns it may lack one,
    # since a header may leave a column unnamed.
    least_full = max(filled) - 1 if max(filled) > 2 else max(filled)
    full = [at for at, count in enumerate(filled) if count >= least_full]
    is_name = key is not None and position_in(key, max(map(len, rows))) is None
    named = _row_with_name(rows, key, filled, full) if key and is_name else None
    if named is None or form.header is False:
        # Several rows of words may stand above the numbers. The header is the fullest of them, and
        # the last if there is a tie.
        wordy = list(takewhile(lambda at: not any(map(_NUMBER.fullmatch, rows[at])), full))
        above_numbers = 0 < len(wordy) < len(full) / 2 and form.header is not False
        at = max(reversed(wordy), key=filled.__getitem__) if above_numbers else full[0]
    else:
        at = named
    if form.header is not None:
        return Start(at, True) if form.header else _start_of_data(rows, at)

    row, below = rows[at], list(zip_longest(*rows[at + 1 :], fillvalue=""))
    if _has_words_above_numbers(row, below):
        return Start(at, True)
    is_header = _looks_like_header(row, below, form)
    shown = listing([cell[:30] for cell in row], 6)
    if named is not None and is_header is False:
        raise ValueError(
            f"{key!r} is in a row of {source} that looks like data ({shown}). Choose columns by "
            "position, such as -1 for the last; or say that the row is the header (--header, or "
            "header=True)"
        )
    if named is None and is_header is None:
        raise ValueError(
            f"the first row of {source} ({shown}) could be names or data; say which (--header or "
            "--no-header, or header=True or False)"
        )
    if is_header is False:
        return _start_of_data(rows, at)
    return Start(at, True, is_obvious=named is not None)


def position_in(key: str, width: int) -> int | None:
    """The column that `key` gives as a position, or None if it is no valid position.

    Positions count from 0, or backward from −1, among `width` columns.
    """
    if re.fullmatch(r"-?\d+", key) and -width <= int(key) < width:
        return int(key) % width
    return None


def _row_with_name(rows: Rows, name: str, filled: list[int], full: list[int]) -> int | None:
    """The index of the row in which `name` names a column, or None if there is no such row.

    It is the first full row that holds the name, or else the fullest row that does. `filled` counts
    each row's cells that are not empty, and `full` lists the full rows.
    """
    key = name_key(name)
    naming = (at for at in full if key in map(name_key, rows[at]))
    best = next(naming, None)
    if best is None:
        others = (at for at, row in enumerate(rows) if key in map(name_key, row))
        best = max(others, key=filled.__getitem__, default=None)
    if best is None or best <= full[0]:
        return best
    # A row that has numbers in it, below a row that is as full, is data. The name was then only one
    # of its values.
    is_value = any(map(_NUMBER.fullmatch, rows[best])) and filled[full[0]] >= filled[best]
    return None if is_value else best


def _start_of_data(rows: Rows, full: int) -> Start:
    """The start of a table that has no header, and whose first full row is `full`.

    Rows of numbers just above that row are data with gaps, and not a title.
    """
    first = full
    while first > 0 and len(rows[first - 1]) == len(rows[full]):
        if not any(map(_NUMBER.fullmatch, rows[first - 1])):
            break
        first -= 1
    return Start(first, False)


def _has_words_above_numbers(row: list[str], below: list[tuple[str, ...]]) -> bool:
    """Whether the row is clearly a header, since it has words above columns of numbers.

    One word is enough if its column has no other. If the column mixes words with its numbers, as
    ticket codes do, most columns of numbers must have a word above them. `below` holds the columns
    under the row.
    """
    pairs = list(zip(row, below, strict=False))
    if any(_is_word(cell) and _holds_numbers(c) and not any(map(_is_word, c)) for cell, c in pairs):
        return True
    over_numbers = [_is_word(cell) for cell, column in pairs if _holds_numbers(column)]
    return 2 * sum(over_numbers) > len(over_numbers)


def _is_word(cell: str) -> bool:
    """Whether the cell is neither a number nor a mark for a missing value."""
    return cell not in MISSING_AMONG_NUMBERS and not _NUMBER.fullmatch(cell.replace("inf", "0"))


def _holds_numbers(column: tuple[str, ...]) -> bool:
    """Whether most of the cells that are not missing are numbers."""
    present = [cell for cell in column if cell not in MISSING_AMONG_NUMBERS]
    return 2 * sum(map(_is_word, present)) < len(present)


def _looks_like_header(row: list[str], below: list[tuple[str, ...]], form: Format) -> bool | None:
    """Whether a row is a header, although it has no words above columns of numbers.

    The result is None if the row could be either a header or data.
    """
    pairs = [(cell, column) for cell, column in zip(row, below, strict=False) if cell]
    numeric = [(cell, *column) for cell, column in pairs if _holds_numbers(column)]
    words = [(cell, column) for cell, column in pairs if not _holds_numbers(column)]
    # A word that recurs in its own column is one of the column's values, and not its name.
    recurring = sum(cell in column for cell, column in words)
    if not numeric:
        return 2 * recurring <= len(words)
    if recurring:
        return False
    values = np.array([[form.number(cell) for cell in column] for column in numeric], float).T
    # A new word above a column of a few recurring words may be its name, or a rare category.
    has_new_word = any(2 * len(set(column)) < len(column) for _, column in words)
    are_whole = all(_WHOLE.fullmatch(column[0]) for column in numeric)
    if not _first_row_is_unusual(values, are_whole=are_whole, has_new_word=has_new_word):
        return False
    # Data frames name their columns 0, 1, 2, ...
    names = [cell for cell, _ in pairs]
    is_numbering = any(names == [str(k + start) for k in range(len(names))] for start in (0, 1))
    return True if is_numbering else None


def _first_row_is_unusual(values: Floats, *, are_whole: bool, has_new_word: bool) -> bool:
    """Whether a first row of numbers looks like names, such as years or wavelengths.

    Names all differ. They also lie far outside their columns' ranges, or have a trait that few of
    the other rows have: they are whole, evenly spaced or sorted.

    Args:
        values: The columns of numbers, with the row in question first.
        are_whole: Whether that row's numbers are all written as whole numbers.
        has_new_word: Whether it also has a word that could be the name of a column of categories.
    """
    values = np.where(np.isfinite(values), values, np.nan)
    first, rest = values[0], values[1:]
    if len(np.unique(first)) < len(first) or np.isnan(first).any():
        return False
    if are_whole and has_new_word:
        return True
    steps = np.diff(values, axis=1)
    traits = [(values == np.round(values)).all(axis=1)] if are_whole else []
    if len(first) > 2:
        traits.append(np.isclose(steps, steps[:, :1], atol=0).all(axis=1))
    if len(first) >= _LEAST_SORTED_COLUMNS:
        traits.append((steps > 0).all(axis=1) | (steps < 0).all(axis=1))
    least, most = np.fmin.reduce(rest), np.fmax.reduce(rest)
    far_outside = np.abs(first - (least + most) / 2) > (most - least)
    if len(rest) >= _FEW_ROWS and 2 * far_outside.sum() > len(first):
        return True
    return any(trait[0] and trait[1:].mean() <= _SURPRISING for trait in traits)
