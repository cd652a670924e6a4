"""A table's header, and its rows with the numbers that an editor shows."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .files import read_cells

_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")
_HEADER_WITHIN = 100  # rows


def tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip())


def listing(items: Sequence[object], most: int = 12) -> str:
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest


class Sheet:
    """With no target, a table whose rows are all numbers gets names for its columns."""

    def __init__(
        self, path: str | os.PathLike[str], target: str | None, decimal: str, encoding: str | None
    ) -> None:
        self.decimal = decimal
        self.path = Path(path)
        self.notes: list[str] = []
        numbered = [
            pair
            for pair in enumerate(read_cells(self.path, decimal, encoding), 1)
            if "".join(pair[1]).strip()
        ]
        if not numbered:
            raise ValueError(f"{self.path} is empty")

        top = [[tidy(cell) for cell in row] for _, row in numbered[:_HEADER_WITHIN]]
        at = _header_position(top, tidy(target)) if target is not None else _above_numbers(top)
        if at < 0:
            names = [f"column {k + 1}" for k in range(max(map(len, top)))]
            top, numbered, at = [names], [(0, names), *numbered], 0
        self.header = top[at]
        self.target = -1 if target is None else self.find(target)
        if at > 0:
            self.notes.append(
                f"Took row {numbered[at][0]} for the header, and skipped those above."
            )
        self._keep_rows(numbered[at][1], numbered[at + 1 :])

    def find(self, name: str) -> int:
        """A column's position: by its exact name, or else in any letter case."""
        wanted = tidy(name)
        found = [at for at, cell in enumerate(self.header) if cell == wanted] or [
            at for at, cell in enumerate(self.header) if cell.casefold() == wanted.casefold()
        ]
        if not found or not wanted:
            names = listing([repr(cell[:60]) for cell in self.header if cell], 30)
            raise ValueError(f"{self.path} has no column {name!r}; its columns are {names}")
        if len(found) > 1:
            raise ValueError(f"{self.path} has {len(found)} columns named {name!r}")
        return found[0]

    def find_all(self, names: Sequence[str]) -> list[int]:
        return list(dict.fromkeys(map(self.find, [names] if isinstance(names, str) else names)))

    def other_columns(self) -> list[int]:
        """All that have a name, apart from the target."""
        for at, name in enumerate(self.header):
            if not name and any(row[at].strip() for row in self.rows if at < len(row)):
                self.notes.append(f"Left out column {at + 1}: it has no name.")
        return [at for at, name in enumerate(self.header) if name and at != self.target]

    def note_dropped(self, numbers: list[int], reason: str) -> None:
        if numbers:
            count = f"{len(numbers)} row{'s' * (len(numbers) > 1)}"
            self.notes.append(f"Dropped {count} with {reason}: {listing(numbers)}.")

    def _keep_rows(self, raw_header: list[str], numbered: list[tuple[int, list[str]]]) -> None:
        named = max(at for at, name in enumerate(self.header) if name) + 1
        for number, row in numbered:
            if len(row) > len(self.header) and "".join(row[len(self.header) :]).strip():
                raise ValueError(
                    f"row {number} of {self.path} has {len(row)} cells, but the header has "
                    f"{len(self.header)}; every column needs a name, with one delimiter between "
                    "cells and quotes around a cell that holds it"
                )
        self.note_dropped(
            [n for n, row in numbered if len(row) < named], f"fewer than {named} cells"
        )
        self.note_dropped([n for n, row in numbered if row == raw_header], "the header again")
        kept = [(n, row) for n, row in numbered if len(row) >= named and row != raw_header]
        label = tidy(kept[-1][1][0]) if kept else ""
        if label.casefold().rstrip(":") in _TOTALS and all(
            tidy(row[0]) != label for _, row in kept[:-1]
        ):
            self.note_dropped([kept.pop()[0]], f"the label {label!r}, at the end")
        if not kept:
            raise ValueError(f"{self.path} has no row of {named} cells below its header")
        self.numbers, self.rows = np.array([n for n, _ in kept]), [row for _, row in kept]


def _above_numbers(rows: list[list[str]]) -> int:
    """The row above the first that is about full and mostly numbers; −1 if that is the top one."""
    counts = [
        sum(bool(re.fullmatch(r"[-+−]?[\d.,]+([eE][-+]?\d+)?", cell)) for cell in row)
        for row in rows
    ]
    first = next(
        at for at, count in enumerate(counts) if 2 * count > max(counts) or count == max(counts)
    )
    # Data frames name their columns 0, 1, 2, ...
    named = [cell for cell in rows[first] if cell]
    if len(named) > 1 and named in (
        [str(k + start) for k in range(len(named))] for start in (0, 1)
    ):
        return first
    filled = [sum(map(bool, row)) for row in rows]
    return next(
        (at for at in range(first) if filled[at] >= filled[first] - (filled[first] > 2)), first - 1
    )


def _header_position(rows: list[list[str]], target: str) -> int:
    """The first row that names the target and is about full; failing that, the first about full."""
    filled = [sum(map(bool, row)) for row in rows]
    # A header may leave one column unnamed.
    full = [at for at, count in enumerate(filled) if count >= max(filled) - (max(filled) > 2)]
    naming = [at for at, row in enumerate(rows) if target.casefold() in map(str.casefold, row)]
    best = next(
        (at for at in naming if at in full), max(naming, key=filled.__getitem__, default=full[0])
    )
    # Below a row as full, one with numbers in it is data, and the name was one of its values.
    has_numbers = any(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in rows[best])
    return full[0] if best > full[0] and has_numbers and filled[full[0]] >= filled[best] else best
