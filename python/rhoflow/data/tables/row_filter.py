"""Keeps track of which rows of a table are data, and of why the others were dropped."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .cells import Cells
from .spelling import listing, name_key

if TYPE_CHECKING:
    from pandas import Series

Mask: TypeAlias = NDArray[np.bool_]

# A last row with one of these labels is a summary of the others, and not data.
_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")


class RowFilter:
    """A mask over a table's rows. Dropping a row copies no column and renumbers no other row.

    Blank rows, repeated headers and a last row of totals are dropped from the start.

    Args:
        source: The table's name, for messages.
        header: The names of the columns.
        columns: The columns below the header.
        cells: The cells that the columns came from, or None if they came from a DataFrame.
        first: The index in `cells` of the first row below the header.
        notes: The list to which notes for the user are added.

    Attributes:
        kept: For each row below the header, whether it is still in use.
        count: The number of rows that were not blank.
        width: The number of columns up to the last that has a name.
        causes: A phrase for each group of dropped rows, with their number and the reason.
    """

    def __init__(
        self,
        source: str,
        header: list[str],
        columns: list["Series[Any]"],
        cells: Cells | None,
        first: int,
        notes: list[str],
    ) -> None:
        self.source, self.columns, self.notes = source, columns, notes
        self.cells, self.first = cells, first
        self.width = max((at + 1 for at, name in enumerate(header) if name), default=len(header))
        self.kept = np.ones(len(columns[0]), bool)
        self.causes: list[str] = []
        if cells is not None:
            self._refuse_long_rows(len(header))
            self.kept = ~self._blank()
        self.count = int(self.kept.sum())
        if not self.count:
            raise ValueError(f"{source} has no row of {self.width} cells below its header")
        if cells is not None:
            self._drop_repeated_headers(header)
        self._drop_total()

    def number(self, row: int) -> int:
        """The number that an editor shows for the row with this index in `kept`."""
        return self.first + row + 1

    def drop(self, rows: Mask, reason: str) -> None:
        """Drop the rows in the mask, and add the note "Dropped 3 rows with <reason>: …"."""
        dropped = np.flatnonzero(rows & self.kept)
        if len(dropped):
            self.kept[dropped] = False
            noun = "rows" if len(dropped) > 1 else "row"
            self.causes.append(f"{len(dropped)} {noun} with {reason}")
            numbers = (dropped + self.number(0)).tolist()
            self.notes.append(f"Dropped {self.causes[-1]}: {listing(numbers)}.")

    def drop_short(self) -> None:
        """Drop the rows that have too few cells, since those may stand in the wrong columns.

        Telling a short row from one whose last cell is empty takes another pass over the file. So
        callers ask only where it matters: a row that lacks a value in use is dropped anyway.
        """
        if self.cells is not None and (self.kept & _is_empty(self.columns[self.width - 1])).any():
            self.drop(self._lengths < self.width, f"fewer than {self.width} cells")

    def require_half(self) -> None:
        """Raise `ValueError`, with the causes, if fewer than half of the rows are left."""
        left = int(self.kept.sum())
        if 2 * left < self.count:
            if left > 0:
                share = f"only {left} of the {self.count} rows are"
            else:
                share = f"none of the {self.count} rows is"
            raise ValueError(
                f"{share} complete: {self.source} has "
                f"{listing(self.causes)}. Leave out the columns with gaps (--features or "
                "--channels, or features=), or take those rows out first"
            )

    def without_blank_lines(self) -> Mask:
        """`kept` without the blank lines, so that it matches the rows that pandas would read."""
        if self.cells is None or self.count == len(self.kept):
            return self.kept
        return np.asarray(self.kept[self.kept | (self._lengths > 1)])

    @cached_property
    def _lengths(self) -> NDArray[np.intp]:
        """The number of cells in each row below the header."""
        assert self.cells is not None
        lengths = self.cells.lengths()[self.first :]
        if len(lengths) != len(self.kept):
            raise ValueError(f"{self.source} has quotes that leave it unclear where its rows end")
        return lengths

    def _blank(self) -> Mask:
        blank = np.ones(len(self.kept), bool)
        for column in self.columns:
            blank &= _is_empty(column)
            if not blank.any():
                break
        return blank

    def _refuse_long_rows(self, width: int) -> None:
        """Raise `ValueError` if a row has a cell beyond the header's `width` columns."""
        beyond = [~_is_empty(column) for column in self.columns[width:]]
        if np.any(beyond):
            row = int(np.any(beyond, axis=0).argmax())
            raise ValueError(
                f"row {self.number(row)} of {self.source} has {self._lengths[row]} cells, but the "
                f"table has {width} columns; every column needs a name, with one delimiter between "
                "cells and quotes around a cell that holds it"
            )

    def _drop_repeated_headers(self, header: list[str]) -> None:
        """Drop the rows that repeat the header, as they do where several files were joined."""
        again = self.kept.copy()
        for name, column in zip(header, self.columns, strict=False):
            if name and column.dtype.kind in "iuf":
                again &= column.to_numpy() == (int(name) if name.isdecimal() else np.nan)
            elif name:
                again &= (column.astype(str).str.strip("# \ufeff") == name.strip("# ")).to_numpy()
            if not again.any():
                return
        # A header that is all numbers could equal a true row of data.
        if not all(name.isdecimal() for name in header if name):
            self.drop(again, "the header again")

    def _drop_total(self) -> None:
        """Drop the last row if its label is a word such as "Total" that no other row has."""
        labels, last = self.columns[0], len(self.kept) - 1 - int(self.kept[::-1].argmax())
        label = labels.iloc[last]
        is_total = isinstance(label, str) and name_key(label).rstrip(":") in _TOTALS
        if is_total and (labels == label).sum() == 1:
            self.drop(np.arange(len(labels)) == last, f"the label {label.strip()!r}, at the end")


def _is_empty(column: "Series[Any]") -> Mask:
    if column.dtype.kind in "biuf":
        return column.isna().to_numpy()
    return (column.isna() | (column.astype(str).str.strip() == "")).to_numpy()
