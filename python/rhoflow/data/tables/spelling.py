"""Decides what the text of a cell means: a number, a missing value or a word."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from ..._base import checks as check

DECIMAL_MARKS, THOUSANDS_MARKS = (".", ","), (",", ".", " ", "'")
_SPREADSHEET_ERRORS = {"#N/A", "#VALUE!", "#DIV/0!", "#REF!", "#NUM!", "#NAME?"}
MISSING = {"", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "?"} | _SPREADSHEET_ERRORS
# The further marks mean a missing value only among numbers. Among words they may be categories.
MISSING_AMONG_NUMBERS = MISSING | {"None", "-", "–", "—", "."}
_MISSING_IN_LOWER_CASE = {text.lower() for text in MISSING_AMONG_NUMBERS}
_SWAP_MARKS = str.maketrans(",.", ".,")
# Maps a true minus sign, a full-width point, a curly apostrophe and special spaces to ASCII.
_TYPOGRAPHY = str.maketrans("−．’\u00a0\u202f\u2009", "-.'   ")


@dataclass(frozen=True)
class Format:
    """What the user has said about how a table is written. `read_table` documents each field."""

    decimal: str = "."
    thousands: str | None = None
    encoding: str | None = None
    header: bool | None = None

    def __post_init__(self) -> None:
        check.one_of("decimal", self.decimal, DECIMAL_MARKS)
        if self.thousands is not None:
            check.one_of("thousands", self.thousands, THOUSANDS_MARKS)
        if self.thousands == self.decimal:
            raise ValueError(
                f"{self.decimal!r} cannot mark both thousands and decimals; name the other decimal "
                "mark too (--decimal, or decimal=)"
            )
        if self.header is not None:
            check.flag("header", self.header)

    def number(self, text: str) -> float | None:
        """The number that the text stands for. It is NaN if missing, and None for a word."""
        if text.lower() in _MISSING_IN_LOWER_CASE:
            return math.nan
        if not text.isascii():
            text = text.translate(_TYPOGRAPHY)
        if self.thousands and _is_grouped(text, self.thousands):
            text = text.replace(self.thousands, "")
        if self.decimal == ",":
            text = text.translate(_SWAP_MARKS)
        try:
            return None if "_" in text else float(text)  # Python reads 1_2 as 12
        except ValueError:
            return None

    def spelled(self, cell: object) -> str:
        """The cell's value as it would be typed: "3" for the 3.0 that a spreadsheet holds."""
        if isinstance(cell, float):
            return str(cell).removesuffix(".0").replace(".", self.decimal)
        return tidy(str(cell))


def _is_grouped(text: str, mark: str) -> bool:
    """Whether the mark stands where it would between thousands, as in 1,234.5 or 1,23,456."""
    between = re.escape(mark)
    pattern = rf"[-+]?[1-9]\d{{0,2}}({between}\d{{2,3}})*{between}\d{{3}}((?!{between})[.,]\d*)?"
    return re.fullmatch(pattern, text) is not None


def tidy(cell: str) -> str:
    """The text without the spaces around it, and with its accents in one Unicode form."""
    return unicodedata.normalize("NFC", cell.strip())


def name_key(name: str) -> str:
    """The form in which names are compared: without letter case, or the # that `savetxt` adds."""
    return tidy(name).removeprefix("# ").casefold()


def listing(items: Sequence[object], most: int = 12) -> str:
    """The first `most` items between commas, and then how many more there are, for a message."""
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest
