"""The cells of a text file or a spreadsheet, before it is known which row is the header."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from pandas import DataFrame

TOP_ROWS = 100  # the header, and any title above it, must lie within this many rows


class Cells(Protocol):
    """A grid of cells. Its rows are numbered from 0, and blank rows count.

    Attributes:
        top: The first rows, at most `TOP_ROWS`. Each cell is text, without the spaces around it.
    """

    top: list[list[str]]

    def body(self, first: int, width: int, text_columns: Collection[int]) -> "DataFrame":
        """The data as a DataFrame, whose columns are numbered from 0.

        Args:
            first: The first row to include.
            width: The least number of columns. Shorter rows are padded with empty cells.
            text_columns: The columns that must stay text. The others may be parsed as numbers.
        """

    def lengths(self) -> NDArray[np.intp]:
        """The number of cells in each row. This may take a pass over the file."""


class ListedCells:
    """`Cells` that are all in memory as lists of text, as a spreadsheet's are."""

    def __init__(self, rows: list[list[str]]) -> None:
        self.rows, self.top = rows, rows[:TOP_ROWS]

    def body(self, first: int, width: int, text_columns: Collection[int]) -> "DataFrame":
        import pandas as pd

        frame = pd.DataFrame(self.rows[first:], dtype=str)
        return frame.reindex(columns=range(max(width, frame.shape[1]))).fillna("")

    def lengths(self) -> NDArray[np.intp]:
        return np.array([len(row) for row in self.rows])
