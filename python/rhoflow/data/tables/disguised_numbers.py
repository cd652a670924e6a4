"""Tells true categories from numbers in disguise, such as "12 kg", "$5" or a date.

To read a column of disguised numbers as categories would give a misleading model with no error.
"""

import re
import shlex
from collections import Counter
from itertools import product

from .spelling import DECIMAL_MARKS, THOUSANDS_MARKS, Format

_AMOUNT = r"\d+(?:[.,_'’\s]\d+)*(?:[eE][-+]?\d+)?"
_CURRENCY = r"\W*|[A-Z]{1,3}[$£¥] ?|[A-Z]{3} |(?:CHF|USD|EUR|Rs|Rp|kr)\.? ?"
# A quantity is a number with a unit or a currency: 12 kg, $5, (3), US$5, EUR 5 or 1.5M. Labels such
# as 1st, 4WD, 18-24 and "1. Low" are not quantities.
_QUANTITY = re.compile(rf"({_CURRENCY}){_AMOUNT}(?!(?:st|nd|rd|th)\b|\. )(\D*[23]?)")
_CODE = re.compile(r"\d+[A-Z]+")  # such as 4WD
_DATE_OR_TIME = re.compile(r"\d+([-/.])\w+\1\d+\b.*|\d+:\d\d.*")
# Whole numbers and words, as in 2, 3, 4 and "more", may be categories if there are at most this
# many different ones.
_MOST_LEVELS = 12
# If words with digits in them make up over this share of a column's different cells, they are
# codes, and so are the whole numbers among them.
_CODES_SHARE = 0.1


def are_categories(words: Counter[str], numbers: list[float]) -> bool:
    """Whether a column that has words in it should be read as categories.

    Args:
        words: How often each text that is not a number occurs. There is at least one.
        numbers: The different finite numbers in the column.
    """
    if not numbers:
        return not _are_quantities(list(words))
    if not all(number.is_integer() for number in numbers):
        return False
    amounts = [word for word in words if _is_quantity(word) or _DATE_OR_TIME.fullmatch(word)]
    if len(numbers) + len(words) <= _MOST_LEVELS:
        # A typing error occurs once, whereas a level such as "3+" or "5more" recurs.
        levels = [word for word in amounts if re.fullmatch(r"[<>]=? ?\d+|\d+ ?(\+|\D*more)", word)]
        if min(words.values()) > 1 and levels == amounts:
            return True
    codes = sum(bool(re.search(r"\d", word)) for word in words) - len(amounts)
    return codes > max(1, len(amounts), _CODES_SHARE * (len(numbers) + len(words)))


def format_advice(word: str, form: Format) -> str:
    """The end of an error message, naming the options under which this word is a number.

    If different options give different numbers, all are named. If none helps, the text is empty.
    """
    readings: dict[float, str] = {}
    for decimal, mark in product(DECIMAL_MARKS, (None, *THOUSANDS_MARKS)):
        value = None if mark == decimal else Format(decimal, mark).number(word)
        if value is not None and value not in readings:
            options = {"decimal": decimal} if decimal != form.decimal else {}
            options |= {"thousands": mark} if mark else {}
            flags = " ".join(f"--{name} {shlex.quote(text)}" for name, text in options.items())
            keywords = ", ".join(f'{name}="{text}"' for name, text in options.items())
            readings[value] = f"{value:.15g} with {flags} ({keywords})"
    return f", which is {', or '.join(readings.values())}" if readings else ""


def _is_quantity(word: str) -> bool:
    return bool(_QUANTITY.fullmatch(word)) and not _CODE.fullmatch(word)


def _are_quantities(words: list[str]) -> bool:
    """Whether most of the words are dates, times or numbers with units.

    Quantities share a few units between them, whereas labels such as <=50K and >50K each have their
    own.
    """
    dates = sum(bool(_DATE_OR_TIME.fullmatch(word)) for word in words)
    units = [re.sub(_AMOUNT, "0", word) for word in words if _is_quantity(word)]
    shared = len(set(units)) < len(units) or "0" in units or "-0" in units
    return 2 * (dates + (len(units) if shared else 0)) > len(words)
