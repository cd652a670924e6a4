"""Reads a column's cells as numbers or as categories, and refuses a column that is neither."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import disguised_numbers
from .row_filter import Mask
from .sheet import Sheet
from .spelling import MISSING, listing

if TYPE_CHECKING:
    from pandas import Series


class Column(NamedTuple):
    """One column of a sheet, as numbers or as categories.

    Attributes:
        at: The column's position in the sheet.
        name: Its name.
        values: An entry for each row of the sheet, dropped rows included. It is a number, which is
            missing if it is not finite; or else an index into `categories`, with −1 for missing.
        categories: The different texts in sorted order, or None for a column of numbers.
    """

    at: int
    name: str
    values: NDArray[Any]
    categories: list[str] | None = None

    @property
    def missing(self) -> Mask:
        """For each row, whether it has no value in this column."""
        return ~np.isfinite(self.values) if self.categories is None else self.values < 0

    def of_rows(self, rows: Mask) -> "Column":
        """The column with only the categories that occur in these rows.

        `values` keeps its length. An entry whose category has gone becomes missing.
        """
        if self.categories is None:
            return self
        counts = np.bincount(self.values[rows] + 1, minlength=len(self.categories) + 1)
        present = counts[1:] > 0
        if present.all():
            return self
        places = np.append(np.where(present, present.cumsum() - 1, -1), -1)
        categories = [text for text, used in zip(self.categories, present, strict=True) if used]
        return self._replace(values=places[self.values], categories=categories)

    def remarks(self) -> list[str]:
        """Notes for the user on categories that look like numbers, or like one another."""
        categories, notes = self.categories or [], []
        if 2 * sum(bool(re.search(r"\d", text)) for text in categories) > len(categories):
            notes.append(
                f"Read column {self.name!r} as {len(categories)} categories, such as "
                f"{categories[0]!r}, and not as numbers."
            )
        spellings: dict[str, list[str]] = {}
        for category in categories:
            plain = unicodedata.normalize("NFKC", category).casefold().rstrip(".")
            spellings.setdefault(plain, []).append(repr(category))
        return notes + [
            f"Column {self.name!r} has {listing(alike)}, which count as different categories."
            for alike in spellings.values()
            if len(alike) > 1
        ]


class Unreadable(NamedTuple):
    """The result for a column that is neither numbers nor categories, with the reason."""

    reason: str


def read_columns(sheet: Sheet, places: Sequence[int]) -> list[Column]:
    """Read the columns at these positions.

    Raises:
        ValueError: Some cannot be read. The message names them all, so that the user can mend them
            in one go.
    """
    read = [read_column(sheet, at) for at in places]
    if reasons := [each.reason for each in read if isinstance(each, Unreadable)]:
        raise ValueError(
            f"{'; '.join(reasons)}. Otherwise mend the cells, leave the columns out (--features or "
            "--channels, or features=), or name them as categories (--categorical, or categorical=)"
        )
    return [each for each in read if isinstance(each, Column)]


def read_column(sheet: Sheet, at: int, count: int | None = None) -> Column | Unreadable:
    """Read the column at position `at`, or only its first `count` rows.

    Each different text is parsed once, however many cells hold it. If words stand among numbers,
    this may drop the sheet's short rows, since a footnote is such a row.
    """
    from pandas.api.types import infer_dtype

    cells = sheet.columns[at].iloc[:count] if count else sheet.columns[at]
    name = sheet.header[at] or f"column {at + 1}"
    as_text = at in sheet.categorical or cells.dtype.name == "category"
    if cells.dtype.kind in "iuf" and not as_text:
        is_numpy = isinstance(cells.dtype, np.dtype)
        return Column(
            at, name, cells.to_numpy() if is_numpy else cells.to_numpy(float, na_value=np.nan)
        )
    if not as_text and (values := _numbers_with_gaps(sheet, cells)) is not None:
        return Column(at, name, values)

    # A "mixed" column may hold lists, which cannot be hashed until they are turned into text.
    is_opaque = infer_dtype(cells) == "mixed"
    codes, different = (cells.map(sheet.form.spelled, "ignore") if is_opaque else cells).factorize()
    # pandas gives a missing cell the code −1, which picks the empty text at the end.
    texts = [*map(sheet.form.spelled, different.tolist()), ""]
    if as_text:
        return _categorical_column(at, name, codes, texts, {""})
    numbers = [sheet.form.number(text) for text in texts]
    if None in numbers and any(number is not None and math.isfinite(number) for number in numbers):
        sheet.rows.drop_short()  # the words may be a footnote's
    kept = sheet.rows.kept[: len(codes)]
    counts = np.bincount(codes[kept] + 1, minlength=len(texts))[1:].tolist()
    used = [
        (text, number, times)
        for text, number, times in zip(texts, numbers, counts, strict=False)
        if times > 0
    ]
    words = Counter({text: times for text, number, times in used if number is None})
    if not words:
        return Column(at, name, np.array(numbers, float)[codes])
    finite = [number for _, number, _ in used if number is not None and math.isfinite(number)]
    if disguised_numbers.are_categories(words, finite):
        return _categorical_column(at, name, codes, texts, MISSING)
    row = int((np.array([number is None for number in numbers])[codes] & kept).argmax())
    word = texts[codes[row]]
    return Unreadable(
        f"column {name!r} looks like numbers, but row {sheet.rows.number(row)} has {word[:60]!r}"
        + disguised_numbers.format_advice(word, sheet.form)
    )


def complete_rows(columns: list[Column], sheet: Sheet) -> Mask:
    """Drop the rows that lack a value in any of these columns, and return the mask of the rest.

    Raises:
        ValueError: Fewer than half of the sheet's rows are left.
    """
    gaps = [(column.name, missing) for column in columns if (missing := column.missing).any()]
    last_is_used = any(column.at == sheet.rows.width - 1 for column in columns)
    most_have_gaps = 2 * sum(int(missing.sum()) for _, missing in gaps) > sheet.rows.count
    # A short row lacks its last cell, so it is dropped below if the last column is in use. It need
    # only be looked for otherwise, or to give the right cause when most rows are lost.
    if most_have_gaps or not last_is_used:
        sheet.rows.drop_short()
    for name, missing in gaps:
        sheet.rows.drop(missing, f"no value for {name!r}")
    sheet.rows.require_half()
    return sheet.rows.kept


def _numbers_with_gaps(sheet: Sheet, cells: "Series[Any]") -> NDArray[Any] | None:
    """The column as floats if it holds only numbers and marks for missing values, or else None.

    This is the quick route for a column of numbers that pandas left as text because of a dash or a
    footnote.
    """
    import pandas as pd

    form = sheet.form
    first = form.number(form.spelled(cells.iloc[0]))
    if form.decimal != "." or first is None or math.isnan(first):
        return None
    values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)

    def are_gaps() -> bool:
        others = cells[np.isnan(values) & sheet.rows.kept[: len(cells)]].dropna().unique()
        numbers = (form.number(form.spelled(cell)) for cell in others)
        return all(number is not None and math.isnan(number) for number in numbers)

    if not are_gaps():
        sheet.rows.drop_short()
    return values if are_gaps() else None


def _categorical_column(
    at: int, name: str, codes: NDArray[np.intp], texts: list[str], missing: set[str]
) -> Column:
    """A column of categories from each row's index into `texts`. The `missing` texts get −1."""
    categories = sorted(set(texts) - missing)
    place = {text: k for k, text in enumerate(categories)}
    places = np.array([place.get(text, -1) for text in texts], np.int32)
    return Column(at, name, places[codes], categories)
