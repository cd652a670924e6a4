"""Which of a table's first rows, if any, names its columns."""

import re
from itertools import takewhile, zip_longest
from typing import NamedTuple

import numpy as np

from ..._base.checks import Floats
from .spelling import MISSING_AMONG_NUMBERS, Format, listing, name_key

Rows = list[list[str]]

_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")  # under any decimal mark
_WHOLE = re.compile(r"-?\d+(\.0)?")  # 0.0000 is written as data is
_FEW_ROWS = 10  # too few to show a column's range
_SURPRISING = 0.05  # the share of the rows below that may have a trait which marks out the first
_ORDER_TELLS = 6  # columns; so many random numbers are in order once in 360 times


class Start(NamedTuple):
    """The row where a table begins, below any title, and whether that row is a header."""

    row: int
    is_header: bool
    is_plain: bool = True  # so that the user need not be told


def table_start(rows: Rows, key: str | None, form: Format, source: str) -> Start:
    """`rows` has no blank ones. `key` is a column that the user has named or numbered."""
    filled = [len(row) - row.count("") for row in rows]
    # A header may leave one column unnamed.
    full = [at for at, count in enumerate(filled) if count >= max(filled) - (max(filled) > 2)]
    is_name = key is not None and position_in(key, max(map(len, rows))) is None
    named = _row_with_name(rows, key, filled, full) if key and is_name else None
    if named is None or form.header is False:
        # Of the rows of words above the numbers, the last of the fullest is the header.
        wordy = list(takewhile(lambda at: not any(map(_NUMBER.fullmatch, rows[at])), full))
        above_numbers = 0 < len(wordy) < len(full) / 2 and form.header is not False
        at = max(reversed(wordy), key=filled.__getitem__) if above_numbers else full[0]
    else:
        at = named
    if form.header is not None:
        return Start(at, True) if form.header else _data_from(rows, at)

    row, below = rows[at], list(zip_longest(*rows[at + 1 :], fillvalue=""))
    if _has_words_above_numbers(row, below):
        return Start(at, True)
    is_header = _stands_apart(row, below, form)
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
        return _data_from(rows, at)
    return Start(at, True, is_plain=named is not None)


def position_in(key: str, width: int) -> int | None:
    """The column that a whole number means. It counts from 0, or back from −1."""
    if re.fullmatch(r"-?\d+", key) and -width <= int(key) < width:
        return int(key) % width
    return None


def _row_with_name(rows: Rows, name: str, filled: list[int], full: list[int]) -> int | None:
    """The first row that holds the name and is about full; failing that, the fullest with it."""
    key = name_key(name)
    naming = (at for at in full if key in map(name_key, rows[at]))
    best = next(naming, None)
    if best is None:
        others = (at for at, row in enumerate(rows) if key in map(name_key, row))
        best = max(others, key=filled.__getitem__, default=None)
    if best is None or best <= full[0]:
        return best
    # Below a row as full, one with numbers in it is data, and the name was one of its values.
    is_value = any(map(_NUMBER.fullmatch, rows[best])) and filled[full[0]] >= filled[best]
    return None if is_value else best


def _data_from(rows: Rows, full: int) -> Start:
    """Rows of numbers with gaps, just above the first full one, are data and no title."""
    first = full
    while first > 0 and len(rows[first - 1]) == len(rows[full]):
        if not any(map(_NUMBER.fullmatch, rows[first - 1])):
            break
        first -= 1
    return Start(first, False)


def _has_words_above_numbers(row: list[str], below: list[tuple[str, ...]]) -> bool:
    """A word above a column that has others, such as ticket codes, is not enough alone."""
    pairs = list(zip(row, below, strict=False))
    if any(_is_word(cell) and _holds_numbers(c) and not any(map(_is_word, c)) for cell, c in pairs):
        return True
    over_numbers = [_is_word(cell) for cell, column in pairs if _holds_numbers(column)]
    return 2 * sum(over_numbers) > len(over_numbers)


def _is_word(cell: str) -> bool:
    return cell not in MISSING_AMONG_NUMBERS and not _NUMBER.fullmatch(cell.replace("inf", "0"))


def _holds_numbers(column: tuple[str, ...]) -> bool:
    present = [cell for cell in column if cell not in MISSING_AMONG_NUMBERS]
    return 2 * sum(map(_is_word, present)) < len(present)


def _stands_apart(row: list[str], below: list[tuple[str, ...]], form: Format) -> bool | None:
    """Whether a row with no word above a column of numbers is a header; None if it may be."""
    pairs = [(cell, column) for cell, column in zip(row, below, strict=False) if cell]
    numeric = [(cell, *column) for cell, column in pairs if _holds_numbers(column)]
    words = [(cell, column) for cell, column in pairs if not _holds_numbers(column)]
    recurring = sum(cell in column for cell, column in words)
    if not numeric:
        return 2 * recurring <= len(words)
    if recurring:
        return False
    values = np.array([[form.number(cell) for cell in column] for column in numeric], float).T
    # Such a word could be the name of its column, or a rare category.
    has_new_word = any(2 * len(set(column)) < len(column) for _, column in words)
    are_whole = all(_WHOLE.fullmatch(column[0]) for column in numeric)
    if not _is_odd(values, are_whole=are_whole, has_new_word=has_new_word):
        return False
    # Data frames name their columns 0, 1, 2, ...
    names = [cell for cell, _ in pairs]
    counts = any(names == [str(k + start) for k in range(len(names))] for start in (0, 1))
    return True if counts else None


def _is_odd(values: Floats, *, are_whole: bool, has_new_word: bool) -> bool:
    """Whether the first row has a trait of names, such as wavelengths, that few others have."""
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
    if len(first) >= _ORDER_TELLS:
        traits.append((steps > 0).all(axis=1) | (steps < 0).all(axis=1))
    least, most = np.fmin.reduce(rest), np.fmax.reduce(rest)
    far_outside = np.abs(first - (least + most) / 2) > (most - least)
    if len(rest) >= _FEW_ROWS and 2 * far_outside.sum() > len(first):
        return True
    return any(trait[0] and trait[1:].mean() <= _SURPRISING for trait in traits)
