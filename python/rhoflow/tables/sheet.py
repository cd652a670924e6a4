"""A file's cells as text: its header, and its rows with the numbers that an editor shows."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_HEADER_WITHIN = 100  # rows


def tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip())


def listing(items: Sequence[object], most: int = 12) -> str:
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest


def _spelled(cell: object, decimal: str) -> str:
    """A spreadsheet's cell as it would be typed: it keeps 3 as 3.0."""
    return repr(cell).removesuffix(".0").replace(".", decimal) if type(cell) is float else str(cell)


def _read_cells(path: Path, decimal: str) -> list[list[str]]:
    try:
        if path.suffix.lower() in _SPREADSHEETS:
            from python_calamine import CalamineWorkbook

            with path.open("rb") as file:
                sheet = CalamineWorkbook.from_filelike(file).get_sheet_by_index(
                    0, load_merged_cells=False
                )
            rows = sheet.to_python(skip_empty_area=False)
            return [[_spelled(cell, decimal) for cell in row] for row in rows]
        from clevercsv import read_table

        return read_table(str(path), num_chars=200_000)
    except OSError:
        raise
    except Exception as error:
        cause = str(error) or "no delimiter fits it"
        raise ValueError(f"{path} is not a table that can be read: {cause}") from error


class Sheet:
    def __init__(self, path: str | os.PathLike[str], target: str, decimal: str) -> None:
        self.decimal = decimal
        self.path = Path(path)
        self.notes: list[str] = []
        numbered = [
            pair
            for pair in enumerate(_read_cells(self.path, decimal), 1)
            if "".join(pair[1]).strip()
        ]
        if not numbered:
            raise ValueError(f"{self.path} is empty")

        top = [[tidy(cell) for cell in row] for _, row in numbered[:_HEADER_WITHIN]]
        at = _header_position(top, tidy(target))
        self.header = top[at]
        self.target = self.find(target)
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
                    f"{len(self.header)}; a cell that holds the delimiter needs quotes"
                )
        self.note_dropped(
            [n for n, row in numbered if len(row) < named], f"fewer than {named} cells"
        )
        self.note_dropped([n for n, row in numbered if row == raw_header], "the header again")
        kept = [(n, row) for n, row in numbered if len(row) >= named and row != raw_header]
        if not kept:
            raise ValueError(f"{self.path} has no row of {named} cells below its header")
        self.numbers, self.rows = np.array([n for n, _ in kept]), [row for _, row in kept]


def _header_position(rows: list[list[str]], target: str) -> int:
    """The fullest row that names the target; failing that, the first that is about full."""
    filled = [sum(map(bool, row)) for row in rows]
    first_full = next(
        at for at, count in enumerate(filled) if count >= max(filled) - (max(filled) > 2)
    )
    naming = [at for at, row in enumerate(rows) if target.casefold() in map(str.casefold, row)]
    best = max(naming, key=filled.__getitem__, default=first_full)
    # Below a full row, one with numbers in it is data, and the name was one of its values.
    is_data = best > first_full and any(cell[:1].isdigit() for cell in rows[best])
    return first_full if is_data else best
