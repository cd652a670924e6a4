"""Which rows of a table are data, and why the others are not."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .cells import Cells
from .spelling import listing, name_key

if TYPE_CHECKING:
    from pandas import Series

Mask: TypeAlias = NDArray[np.bool_]

_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")


class RowFilter:
    """Marks rows as dropped, so that the columns need no copying and rows keep their numbers.

    Attributes:
        kept: For each row below the header, whether it is still in use.
        count: The rows that were not blank.
        width: The columns up to the last that has a name.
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
            self._drop_headers(header)
        self._drop_total()

    def number(self, row: int) -> int:
        """The row's number, as an editor shows it."""
        return self.first + row + 1

    def drop(self, rows: Mask, reason: str) -> None:
        dropped = np.flatnonzero(rows & self.kept)
        if len(dropped):
            self.kept[dropped] = False
            self.causes.append(f"{len(dropped)} row{'s' * (len(dropped) > 1)} with {reason}")
            numbers = (dropped + self.number(0)).tolist()
            self.notes.append(f"Dropped {self.causes[-1]}: {listing(numbers)}.")

    def drop_short(self) -> None:
        """The cells of a short row may stand in the wrong columns.

        To tell it from a row whose last cell is empty takes another pass over the file. So callers
        ask only where it matters: a row that lacks a value in use is dropped anyway.
        """
        if self.cells is not None and (self.kept & _is_empty(self.columns[self.width - 1])).any():
            self.drop(self._lengths < self.width, f"fewer than {self.width} cells")

    def require_half(self) -> None:
        left = int(self.kept.sum())
        if 2 * left < self.count:
            share = f"only {left} of the {self.count} rows are" if left else None
            raise ValueError(
                f"{share or f'none of the {self.count} rows is'} complete: {self.source} has "
                f"{listing(self.causes)}. Leave out the columns with gaps (--features or "
                "--channels, or features=), or take those rows out first"
            )

    def without_blank_lines(self) -> Mask:
        """`kept`, for the rows that pandas or a spreadsheet would show."""
        if self.cells is None or self.count == len(self.kept):
            return self.kept
        return np.asarray(self.kept[self.kept | (self._lengths > 1)])

    @cached_property
    def _lengths(self) -> NDArray[np.intp]:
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
        beyond = [~_is_empty(column) for column in self.columns[width:]]
        if np.any(beyond):
            row = int(np.any(beyond, axis=0).argmax())
            raise ValueError(
                f"row {self.number(row)} of {self.source} has {self._lengths[row]} cells, but the "
                f"table has {width} columns; every column needs a name, with one delimiter between "
                "cells and quotes around a cell that holds it"
            )

    def _drop_headers(self, header: list[str]) -> None:
        """Files that were joined have one each."""
        again = self.kept.copy()
        for name, column in zip(header, self.columns, strict=False):
            if name and column.dtype.kind in "iuf":
                again &= column.to_numpy() == (int(name) if name.isdecimal() else np.nan)
            elif name:
                again &= (column.astype(str).str.strip("# \ufeff") == name.strip("# ")).to_numpy()
            if not again.any():
                return
        if not all(name.isdecimal() for name in header if name):
            self.drop(again, "the header again")

    def _drop_total(self) -> None:
        labels, last = self.columns[0], len(self.kept) - 1 - int(self.kept[::-1].argmax())
        label = labels.iloc[last]
        is_total = isinstance(label, str) and name_key(label).rstrip(":") in _TOTALS
        if is_total and (labels == label).sum() == 1:
            self.drop(np.arange(len(labels)) == last, f"the label {label.strip()!r}, at the end")


def _is_empty(column: "Series[Any]") -> Mask:
    if column.dtype.kind in "biuf":
        return column.isna().to_numpy()
    return (column.isna() | (column.astype(str).str.strip() == "")).to_numpy()
