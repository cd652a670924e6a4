"""A text file. chardet and CleverCSV judge a sample of it, and pandas parses it."""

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

# Left to choose among all encodings, a detector garbles short Western tables.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_DELIMITERS = ",;\t|: ~^"
# In characters. CleverCSV may take a millisecond for each thousand.
_BLOCK, _SNIFFED = 2**16, 2**11
_LEAST_LINES, _LEAST_SNIFFED_LINES = 12, 3  # however long they are


def read_text(path: Path, form: Format) -> Cells:
    encoding = form.encoding or _encoding(path)
    with _opened(path, encoding) as file:
        lines = _first_lines(islice(file, TOP_ROWS), _BLOCK, _LEAST_LINES)
    cells = DelimitedCells(path, form.decimal, encoding, lines)
    if cells.spaced:
        return aligned.fixed_width_cells(path, encoding, lines) or cells
    return cells


class DelimitedCells:
    """Cells between delimiters; or if `spaced`, between runs of spaces and tabs."""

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
            self.top = aligned.with_heading_in_place(self.top)

    @property
    def spaced(self) -> bool:
        return bool(self.dialect["delimiter"] == " ")

    def body(self, first: int, width: int, text_columns: Collection[int]) -> "DataFrame":
        from pandas.errors import ParserError

        try:
            return self._parsed(first, width, text_columns)
        except ParserError:  # a row below the sample may be longer than those in it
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
        if text_columns:  # a list for each column doubles the time on a wide table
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
    """The file as `read_csv` opens it, decompressed by its suffix; with no encoding, as bytes."""
    from pandas.io.common import get_handle  # type: ignore[import-not-found]

    mode = "r" if encoding else "rb"
    with get_handle(
        path, mode, encoding=encoding, compression="infer", is_text=bool(encoding)
    ) as opened:
        yield opened.handle


def _encoding(path: Path) -> str:
    """The sample is the first block that is not plain ASCII, since only that can tell."""
    import chardet

    with _opened(path, None) as file:
        blocks = iter(lambda: file.read(_BLOCK), b"")
        telling = next((block for block in blocks if not block.isascii()), b"") + next(blocks, b"")
    found = chardet.detect(telling, include_encodings=_ENCODINGS)["encoding"] if telling else None
    return found or "utf-8"


def _first_lines(lines: Iterable[str], size: int, least: int) -> list[str]:
    taken: list[str] = []
    for line in lines:
        taken.append(line)
        size -= len(line)
        if size < 0 and len(taken) >= least:
            break
    return taken


def _dialect(lines: list[str], decimal: str) -> dict[str, Any]:
    """CleverCSV sees the last lines, which lie below any title, without the spaces that pad."""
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
