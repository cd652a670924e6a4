"""Words that may be numbers in disguise. To take those for categories would mislead."""

import re
import shlex
from collections import Counter
from itertools import product

from .spelling import DECIMAL_MARKS, THOUSANDS_MARKS, Format

_AMOUNT = r"\d+(?:[.,_'’\s]\d+)*(?:[eE][-+]?\d+)?"
_CURRENCY = r"\W*|[A-Z]{1,3}[$£¥] ?|[A-Z]{3} |(?:CHF|USD|EUR|Rs|Rp|kr)\.? ?"
# 12 kg, $5, (3), US$5, EUR 5 and 1.5M; but not 1st, 4WD, 18-24 or "1. Low".
_QUANTITY = re.compile(rf"({_CURRENCY}){_AMOUNT}(?!(?:st|nd|rd|th)\b|\. )(\D*[23]?)")
_CODE = re.compile(r"\d+[A-Z]+")
_DATE_OR_TIME = re.compile(r"\d+([-/.])\w+\1\d+\b.*|\d+:\d\d.*")
_MOST_LEVELS = 12  # whole numbers that may be categories beside a word, as in 2, 3, 4 and "more"
_CODES_SHARE = 0.1  # of the different cells, for whole numbers beside them to be codes too


def are_categories(words: Counter[str], numbers: list[float]) -> bool:
    """Whether a column holds categories, from its words with their counts and its other values."""
    if not numbers:
        return not _are_quantities(list(words))
    if not all(number.is_integer() for number in numbers):
        return False
    amounts = [word for word in words if _is_quantity(word) or _DATE_OR_TIME.fullmatch(word)]
    if len(numbers) + len(words) <= _MOST_LEVELS:
        # A slip of the pen happens once, and a level such as "3+" or "5more" again and again.
        levels = [word for word in amounts if re.fullmatch(r"[<>]=? ?\d+|\d+ ?(\+|\D*more)", word)]
        if min(words.values()) > 1 and levels == amounts:
            return True
    codes = sum(bool(re.search(r"\d", word)) for word in words) - len(amounts)
    return codes > max(1, len(amounts), _CODES_SHARE * (len(numbers) + len(words)))


def advice(word: str, form: Format) -> str:
    """What would make this word a number, if anything would. Two readings are both named."""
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
    """Quantities share a few units, whereas labels such as <=50K and >50K each have their own."""
    dates = sum(bool(_DATE_OR_TIME.fullmatch(word)) for word in words)
    units = [re.sub(_AMOUNT, "0", word) for word in words if _is_quantity(word)]
    shared = len(set(units)) < len(units) or "0" in units or "-0" in units
    return 2 * (dates + (len(units) if shared else 0)) > len(words)
