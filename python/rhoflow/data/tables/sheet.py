"""A table from any source: its header, its columns, and which rows are still in use."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from ..._base import checks as check
from .cells import Cells
from .files import failures_named, open_table
from .header import position_in, table_start
from .row_filter import RowFilter
from .spelling import Format, listing, name_key, tidy

if TYPE_CHECKING:
    from pandas import DataFrame

Source: TypeAlias = "str | os.PathLike[str] | DataFrame"
Key: TypeAlias = str | int  # a column's name or position
Keys: TypeAlias = Key | Sequence[Key]


class Sheet:
    """A table that has been opened, with its header found. Every reader of tables starts here.

    Args:
        source: A file's path, or a DataFrame.
        form: What the user has said about how the table is written.
        key: A column that the user has asked for. Its name helps to find the header.
        categorical: The columns whose cells are categories, even if they look like numbers.

    Attributes:
        source: The table's name, for messages.
        header: The name of each column, which may be empty.
        columns: Each column's cells below the header, as pandas parsed them.
        categorical: The positions of the columns that are to be read as categories.
        rows: Which rows are still in use.
        notes: A sentence for each choice that was made for the user.
    """

    def __init__(
        self, source: Source, form: Format, key: Key | None, categorical: Keys = ()
    ) -> None:
        import pandas as pd

        self.form = form
        self.notes: list[str] = []
        name = None if key is None else _as_name(key)
        table: Cells | DataFrame
        if isinstance(source, pd.DataFrame):
            self.source, table = "the DataFrame", source
        elif isinstance(source, (str, os.PathLike)):
            path = check.path("path", source)
            self.source = str(path)
            with failures_named(self.source):
                table = open_table(path, form, name, self.notes)
        else:
            raise TypeError(
                f"path must be a path or a pandas DataFrame, not {type(source).__name__}"
            )

        if isinstance(table, pd.DataFrame):
            self.header = [tidy(str(label)) for label in table.columns]
            self.categorical = self.find_all(categorical)
            cells, first, frame = None, 0, table
        else:
            cells, first = table, self._take_header(table, name)
            self.categorical = self.find_all(categorical)
            frame = self._body(table, first)
        if frame.empty:
            raise ValueError(
                f"{self.source} has no row of {len(self.header)} cells below its header"
            )
        self.columns = [column for _, column in frame.items()]
        self.rows = RowFilter(self.source, self.header, self.columns, cells, first, self.notes)

    def find(self, key: Key) -> int:
        """The position of the column that `key` means.

        The key is tried as an exact name, then as a name in any letter case, then as a position.
        """
        name = _as_name(key)
        found = [at for at, cell in enumerate(self.header) if cell == name] or [
            at for at, cell in enumerate(self.header) if name_key(cell) == name_key(name)
        ]
        if len(found) > 1 and name:
            raise ValueError(f"{self.source} has {len(found)} columns named {key!r}")
        at = found[0] if found and name else position_in(name, self._named_width())
        if at is None:
            names = listing([repr(cell[:60]) for cell in self.header if cell], 30)
            raise ValueError(
                f"{self.source} has no column {key!r}; its columns are {names}. A position also "
                f"does: 0 is the first and -1 the last. {' '.join(self.notes)}".strip()
            )
        return at

    def find_all(self, keys: Keys) -> list[int]:
        """The positions of these columns, once each. A matrix's name X means X[0], X[1], …."""
        found = []
        for key in [keys] if isinstance(keys, (str, int, np.integer)) else keys:
            parts = [at for at, name in enumerate(self.header) if name.startswith(f"{key}[")]
            found += parts if parts and key not in self.header else [self.find(key)]
        return list(dict.fromkeys(found))

    def _named_width(self) -> int:
        """The number of columns up to the last that has a name."""
        return max((at + 1 for at, name in enumerate(self.header) if name), default=0)

    def _take_header(self, cells: Cells, name: str | None) -> int:
        """Find and set `header`, and return the index of the first row of data."""
        places = [at for at, row in enumerate(cells.top) if any(row)]
        if not places:
            raise ValueError(f"{self.source} is empty")
        rows = [cells.top[at] for at in places]
        start = table_start(rows, name, self.form, self.source)
        at, skipped = places[start.row], ", and skipped those above" if start.row else ""
        if not start.is_header:
            width = max(k + 1 for row in rows[start.row :] for k, cell in enumerate(row) if cell)
            self.header = [f"column {k + 1}" for k in range(width)]
            if skipped:
                self.notes.append(f"Found no header. Took row {at + 1} for data{skipped}.")
            return at
        self.header = [rows[start.row][0].removeprefix("# "), *rows[start.row][1:]]
        if skipped or not start.is_obvious:
            self.notes.append(f"Took row {at + 1} for the header{skipped}.")
        return at + 1

    def _body(self, cells: Cells, first: int) -> "DataFrame":
        """Parse the rows from `first` on."""
        rows = cells.top[first:]
        # These columns stay text, since pandas would respell the label TRUE as True.
        boolean_columns = {
            at for row in rows for at, cell in enumerate(row) if cell.lower() in ("true", "false")
        }
        width = max(map(len, [self.header, *rows]))
        with failures_named(self.source):
            return cells.body(first, width, boolean_columns | set(self.categorical))


def _as_name(key: Key) -> str:
    """A column's name or position as text."""
    if isinstance(key, bool) or not isinstance(key, (str, int, np.integer)):
        raise TypeError(f"a target or another column is a name or a position, not {key!r}")
    return tidy(str(key))
