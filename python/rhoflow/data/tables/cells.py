"""Rows of cells whose header has yet to be found."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from pandas import DataFrame

TOP_ROWS = 100


class Cells(Protocol):
    """Rows count from 0 here, blank ones included.

    Attributes:
        top: Up to `TOP_ROWS` of the first rows, as text without the spaces around it.
    """

    top: list[list[str]]

    def body(self, first: int, width: int, text_columns: Collection[int]) -> "DataFrame":
        """The rows from `first` on, in `width` columns or more. Short rows are padded.

        The `text_columns` keep their spelling. The others may come as numbers.
        """

    def lengths(self) -> NDArray[np.intp]:
        """The number of cells in each row. This may take a pass over the file."""


class ListedCells:
    """Cells that are all in memory, as a spreadsheet's are."""

    def __init__(self, rows: list[list[str]]) -> None:
        self.rows, self.top = rows, rows[:TOP_ROWS]

    def body(self, first: int, width: int, text_columns: Collection[int]) -> "DataFrame":
        import pandas as pd

        frame = pd.DataFrame(self.rows[first:], dtype=str)
        return frame.reindex(columns=range(max(width, frame.shape[1]))).fillna("")

    def lengths(self) -> NDArray[np.intp]:
        return np.array([len(row) for row in self.rows])
