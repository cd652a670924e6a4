"""A column's cells as numbers or as categories. What lies between the two is refused."""

import contextlib
import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .sheet import Sheet, listing, tidy

_SPREADSHEET_ERRORS = {"#N/A", "#VALUE!", "#DIV/0!", "#REF!", "#NUM!", "#NAME?"}
_MISSING_TEXT = {"", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "?"}
_MISSING_TEXT |= _SPREADSHEET_ERRORS
_MISSING_NUMBER = {text.lower() for text in _MISSING_TEXT} | {"none", "-", "–", "—", "."}
# 12 kg, $5, (3), 2020-01-31; US$5, EUR 5, CHF5, Rs. 5, kr 5
_STARTS_AS_NUMBER = re.compile(r"(\W*|[A-Z]{1,3}[$£¥] ?|[A-Z]{3} |(CHF|USD|EUR|Rs|Rp|kr)\.? ?)\d")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_SWAP_MARKS = str.maketrans(",.", ".,")


class Column(NamedTuple):
    name: str
    values: NDArray[Any]
    missing: NDArray[np.bool_]

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind == "U"

    def encoded(self, rows: NDArray[np.bool_], notes: list[str]) -> tuple[NDArray[Any], list[str]]:
        """These rows as features, with the features' names."""
        if not self.is_text:
            return self.values[rows], [self.name]
        self.note_doubts(rows, notes)
        categories, codes = np.unique(self.values[rows], return_inverse=True)
        names = [f"{self.name}={category}" for category in categories]
        return codes[:, None] == np.arange(len(categories)), names

    def note_doubts(self, rows: NDArray[np.bool_], notes: list[str]) -> None:
        spellings: dict[str, list[str]] = {}
        categories = np.unique(self.values[rows]).tolist()
        if 2 * sum(bool(re.search(r"\d", text)) for text in categories) > len(categories):
            notes.append(
                f"Read column {self.name!r} as {len(categories)} categories, such as "
                f"{categories[0]!r}, and not as numbers."
            )
        for category in categories:
            plain = unicodedata.normalize("NFKC", category).casefold().rstrip(".")
            spellings.setdefault(plain, []).append(repr(category))
        notes.extend(
            f"Column {self.name!r} has {listing(alike)}, which count as different categories."
            for alike in spellings.values()
            if len(alike) > 1
        )


def read_column(sheet: Sheet, at: int, *, as_text: bool) -> Column:
    name, decimal = sheet.header[at], sheet.decimal
    cells = [row[at] for row in sheet.rows]
    if decimal == "." and not as_text and "_" not in "".join(cells):  # Python reads 1_2 as 12
        with contextlib.suppress(ValueError):
            return _numbers(name, np.array(cells, float))

    texts = {cell: tidy(cell) for cell in set(cells)}
    if not as_text:
        numbers = {cell: _number(text, decimal) for cell, text in texts.items()}
        words = {cell for cell, number in numbers.items() if number is None}
        if not words:
            return _numbers(name, np.array([numbers[cell] for cell in cells]))
        plain = any(number is not None and np.isfinite(number) for number in numbers.values())
        if plain or 2 * sum(bool(_STARTS_AS_NUMBER.match(texts[c])) for c in words) > len(words):
            row = next(row for row, cell in enumerate(cells) if cell in words)
            raise ValueError(_not_a_number(name, texts[cells[row]], sheet.numbers[row], decimal))
    values = np.array([texts[cell] for cell in cells])
    return Column(name, values, np.isin(values, [""] if as_text else list(_MISSING_TEXT)))


def _numbers(name: str, values: NDArray[Any]) -> Column:
    return Column(name, values, ~np.isfinite(values))


def _number(text: str, decimal: str) -> float | None:
    """NaN for a missing value, and None for anything else that is no number."""
    if text.lower() in _MISSING_NUMBER:
        return np.nan
    spelled = (text.translate(_SWAP_MARKS) if decimal == "," else text).replace("−", "-")
    try:
        return None if "_" in spelled else float(spelled)
    except ValueError:
        return None


def _not_a_number(name: str, text: str, row: int, decimal: str) -> str:
    if decimal == "." and _DECIMAL_COMMA.fullmatch(text):
        fix = 'if the comma is a decimal mark, say so (--decimal , or decimal=",")'
    else:
        fix = (
            "mend the cell, leave the column out (--features or --channels, or features=), or "
            "name it as categories (--categorical, or categorical=)"
        )
    return f"column {name!r} looks like numbers, but row {row} has {text[:60]!r}; {fix}"


def complete_rows(columns: list[Column], sheet: Sheet, notes: list[str]) -> np.ndarray:
    kept = np.ones(len(sheet.rows), bool)
    for column in columns:
        dropped = kept & column.missing
        sheet.note_dropped(sheet.numbers[dropped].tolist(), f"no value for {column.name!r}")
        kept &= ~dropped
    if not kept.any():
        gaps = listing([f"{c.name!r} lacks {c.missing.sum()}" for c in columns if c.missing.any()])
        raise ValueError(f"none of the {len(kept)} rows is complete: {gaps}")
    return kept
