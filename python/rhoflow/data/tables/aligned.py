"""Reads text whose columns are aligned with spaces, although a cell may hold spaces too."""

import re
import sys
from pathlib import Path
from statistics import mode

from .cells import ListedCells
from .spelling import tidy

Rows = list[list[str]]


def tabs_are_padding(lines: list[str], at_tabs: Rows, at_spaces: Rows) -> bool:
    """Whether the tabs in these lines only align the columns, as spaces would, and delimit none.

    Args:
        lines: The first lines of the file.
        at_tabs: Those lines, split at each tab.
        at_spaces: Those lines, split at each run of white space.
    """
    padded = any(re.search(r"\S  +\S", line) for line in lines)
    return len(_widths(at_spaces)) == 1 and (padded or len(_widths(at_tabs)) > 1)


def with_heading_repaired(rows: Rows) -> Rows:
    """Repair the lines above the data, in a table that was split at white space.

    Splitting breaks a title or a comment into words, which are joined into one cell again. A header
    loses its leading #, or gains an empty first name if it has none for the row labels.
    """
    filled = [row for row in rows if row and not row[0].startswith("#")]
    if not filled:
        return rows
    width = mode(map(len, reversed(filled)))
    start = rows.index(next(row for row in filled if len(row) == width))
    # pandas' `to_string` and R's `write.table` put no name over the column of row labels.
    labels = [row[0] for row in filled if len(row) == width]
    has_row_labels = len(set(labels)) == len(labels) and not any("." in label for label in labels)

    def repaired(row: list[str], *, is_last: bool) -> list[str]:
        is_comment = bool(row) and row[0].startswith("#")
        words = [word for word in [row[0].lstrip("#"), *row[1:]] if word] if is_comment else row
        if is_comment and is_last and len(words) == width:
            return words
        if not is_comment and has_row_labels and len(words) == width - 1:
            return ["", *words]
        return [" ".join(row)]

    heading = [repaired(row, is_last=at == start - 1) for at, row in enumerate(rows[:start])]
    return heading + rows[start:]


def fixed_width_cells(path: Path, encoding: str, lines: list[str]) -> ListedCells | None:
    """Read the file as columns of fixed width, or return None if splitting at spaces will do.

    Fixed widths are needed if the lines all have one length but their words do not line up, since
    some cells then hold spaces or are blank. `lines` are the first lines of the file.
    """
    import pandas as pd

    texts = [line.rstrip("\r\n") for line in lines]
    table = [text for text in texts if text.strip()]
    table = [text for text in table if len(text) == len(table[-1])]
    start = texts.index(table[0])
    is_block = all(len(text) == len(table[0]) for text in texts[start:] if text.strip())
    if not is_block or len(table) < max(3, start) or '"' in table[-1]:
        return None
    words = [list(re.finditer(r"\S+", text)) for text in table]
    if _words_line_up(words[0], words[1:]):
        return None
    frame = pd.read_fwf(
        path,
        encoding=encoding,
        compression="infer",
        skiprows=start,
        skip_blank_lines=False,
        header=None,
        infer_nrows=sys.maxsize,
        dtype=str,
        na_filter=False,
    )
    columns = [[tidy(cell) for cell in column.tolist()] for _, column in frame.items()]
    if len(columns) < min(map(len, words[1:])):  # the lengths were equal by coincidence
        return None
    if not any(text.endswith(" ") for text in table):
        columns = _with_fragments_joined(columns)
    above = [tidy(text) for text in texts[:start]]
    titles = [text.split() if len(text.split()) == len(columns) else [text] for text in above]
    return ListedCells(titles + [list(row) for row in zip(*columns, strict=True)])


def _words_line_up(header: list[re.Match[str]], body: list[list[re.Match[str]]]) -> bool:
    """Whether the words of all lines start, or end, at the same places. Row labels are ignored."""
    names_first_column = header[0].start() < max(line[0].end() for line in body)
    lines = [header[1:] if names_first_column else header, *(line[1:] for line in body)]
    edges = (re.Match.start, re.Match.end)
    return any(len({tuple(map(edge, line)) for line in lines}) == 1 for edge in edges)


def _with_fragments_joined(columns: Rows) -> Rows:
    """Join each false column to the one on its right.

    In right-aligned text, the first words of a long name or cell can pass for a column. Such a
    column lacks either a name or any data.
    """
    joined = [columns[-1]]
    for at, column in reversed(list(enumerate(columns[:-1]))):
        if any(column[1:]) and (column[0] or at == 0):
            joined.append(column)
        else:
            joined[-1] = [" ".join(pair).strip() for pair in zip(column, joined[-1], strict=True)]
    return joined[::-1]


def _widths(rows: Rows) -> set[int]:
    """The different numbers of cells in the rows that are not blank."""
    return {len(row) for row in rows if row}
