"""Reads a text file into cells.

chardet finds the encoding and CleverCSV the delimiter, each from a small part of the file. pandas
then parses the whole.
"""

import csv
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import aligned
from .cells import TOP_ROWS, Cells
from .spelling import MISSING, Format, tidy

if TYPE_CHECKING:
    from pandas import DataFrame

# The detector may choose only among these. Given all encodings, it garbles short Western tables.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_DELIMITERS = ",;\t|: ~^"
# The characters that are read to find the encoding and the header, and the fewer that CleverCSV
# sniffs for the delimiter, since it may take a millisecond for each thousand.
_BLOCK, _SNIFFED = 2**16, 2**11
_LEAST_LINES, _LEAST_SNIFFED_LINES = 12, 3  # each reads this many lines, however long they are


def read_text(path: Path, form: Format) -> Cells:
    """The cells of a text file, whose columns may be delimited or of fixed width."""
    encoding = form.encoding or _encoding(path)
    with _opened(path, encoding) as file:
        lines = _first_lines(islice(file, TOP_ROWS), _BLOCK, _LEAST_LINES)
    cells = DelimitedCells(path, form.decimal, encoding, lines)
    if cells.spaced:
        return aligned.fixed_width_cells(path, encoding, lines) or cells
    return cells


class DelimitedCells:
    """The `Cells` of a delimited text file, which is read whole only when its body is needed.

    Args:
        path: The file.
        decimal: The decimal mark.
        encoding: The file's encoding.
        lines: Its first lines, from which the delimiter and the quoting are found.
    """

    def __init__(self, path: Path, decimal: str, encoding: str, lines: list[str]) -> None:
        self.path, self.decimal, self.encoding = path, decimal, encoding
        self.dialect = _dialect(lines, decimal)
        # Unless it is told of lone carriage returns, pandas loses a delimiter after skipped rows.
        self.line_end = None if any(line.endswith("\n") for line in lines) else "\r"
        rows = list(self._split(lines))
        if self.dialect["delimiter"] == "\t":
            self.dialect["delimiter"] = " "
            if not aligned.tabs_are_padding(lines, rows, list(self._split(lines))):
                self.dialect["delimiter"] = "\t"
        self.top = [[tidy(cell) for cell in row] for row in self._split(lines)]
        if self.spaced:
            self.top = aligned.with_heading_repaired(self.top)

    @property
    def spaced(self) -> bool:
        """Whether the cells are separated by runs of spaces and tabs, and not by one delimiter."""
        return bool(self.dialect["delimiter"] == " ")

    def body(self, first: int, width: int, text_columns: Collection[int]) -> "DataFrame":
        from pandas.errors import ParserError

        try:
            return self._parsed(first, width, text_columns)
        except ParserError:  # a later row may have more cells than any of the first rows
            return self._parsed(first, int(self.lengths()[first:].max()), text_columns)

    def lengths(self) -> NDArray[np.intp]:
        with _opened(self.path, self.encoding) as file:
            return np.fromiter(map(len, self._split(file)), np.intp)

    def _split(self, lines: Iterable[str]) -> Iterator[list[str]]:
        if self.spaced:
            lines = (line.replace("\t", " ").strip() for line in lines)
        return csv.reader(lines, **self.dialect)

    def _parsed(self, first: int, width: int, text_columns: Collection[int]) -> "DataFrame":
        import pandas as pd

        options: dict[str, Any] = {
            **self.dialect,
            "delimiter": r"\s+" if self.spaced else self.dialect["delimiter"],
            "na_values": list(MISSING),
        }
        # Only text columns need marks of their own. A list for each column would double the time on
        # a wide table.
        if text_columns:
            options["na_values"] = {k: [""] if k in text_columns else MISSING for k in range(width)}
        with warnings.catch_warnings():
            # A column that mixes numbers and words is judged later, by `read_column`.
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            frame: DataFrame = pd.read_csv(
                self.path,
                encoding=self.encoding,
                decimal=self.decimal,
                lineterminator=self.line_end,
                skiprows=first,
                skip_blank_lines=False,
                header=None,
                index_col=False,
                names=range(width),
                dtype=dict.fromkeys(text_columns, str),
                keep_default_na=False,
                **options,
            )
        return frame


@contextmanager
def _opened(path: Path, encoding: str | None) -> Iterator[IO[Any]]:
    """Open the file as `read_csv` does, decompressed by its suffix. No encoding means bytes."""
    from pandas.io.common import get_handle  # type: ignore[import-not-found]

    mode = "r" if encoding else "rb"
    with get_handle(
        path, mode, encoding=encoding, compression="infer", is_text=bool(encoding)
    ) as opened:
        yield opened.handle


def _encoding(path: Path) -> str:
    """Detect the encoding from the first block that is not plain ASCII, and the block after it."""
    import chardet

    with _opened(path, None) as file:
        blocks = iter(lambda: file.read(_BLOCK), b"")
        telling = next((block for block in blocks if not block.isascii()), b"") + next(blocks, b"")
    found = chardet.detect(telling, include_encodings=_ENCODINGS)["encoding"] if telling else None
    return found or "utf-8"


def _first_lines(lines: Iterable[str], size: int, least: int) -> list[str]:
    """The first lines, until they exceed `size` characters and number at least `least`."""
    taken: list[str] = []
    for line in lines:
        taken.append(line)
        size -= len(line)
        if size < 0 and len(taken) >= least:
            break
    return taken


def _dialect(lines: list[str], decimal: str) -> dict[str, Any]:
    """The delimiter and the quoting of these lines, as arguments for `csv.reader`.

    CleverCSV is shown only the last of the lines, which lie below any title, and without the spaces
    that pad their cells.
    """
    import clevercsv

    last = _first_lines(filter(str.strip, reversed(lines)), _SNIFFED, _LEAST_SNIFFED_LINES)[::-1]
    sample = "\n".join(line.strip(" \r\n") for line in last)
    if " " in sample:
        sample = re.sub(r" ?([,;\t|]) ?", r"\1", re.sub("  +", " ", sample))
    # A decimal comma can be the delimiter too only within quotes.
    delimiters = _DELIMITERS if '"' in sample else _DELIMITERS.replace(decimal, "")
    found = clevercsv.Detector().detect(sample or ",", delimiters=delimiters)
    if found is None:
        raise ValueError("no delimiter fits it")
    return {
        "delimiter": found.delimiter or ",",
        "quotechar": found.quotechar or '"',
        "escapechar": "\\" if found.escapechar == "\\" else None,
        "skipinitialspace": True,
    }
