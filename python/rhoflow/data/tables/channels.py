"""A table as a recording, with a channel in each column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._base.checks import Floats
from .columns import Column, complete_rows, read_columns
from .features import candidates, matrix_of, why_useless
from .rows import Mask
from .sheet import Sheet, Source
from .spelling import Format

_TIME_NAMES = ("t", "time", "date", "timestamp", "datetime")


class Recording(NamedTuple):
    """`samples` has a row for each row of the table where `kept` is true."""

    samples: Floats
    names: list[str]
    kept: Mask
    notes: list[str]


def read_channels(source: Source, names: Sequence[str], form: Format) -> Recording:
    """Unless named, they are the columns of numbers, apart from any that only counts time."""
    sheet = Sheet(source, form, names[0] if names else None)
    columns = read_columns(sheet, sheet.find_all(names)) if names else _signals(sheet)
    for column in columns:
        if column.categories is not None:
            raise ValueError(f"column {column.name!r} holds text, and cannot be a channel")
    if not columns:
        raise ValueError(f"{sheet.source} has no column of numbers that could be a channel")
    samples, channels = matrix_of(columns, complete_rows(columns, sheet))
    return Recording(samples, channels, sheet.rows.without_blank_lines(), sheet.notes)


def _signals(sheet: Sheet) -> list[Column]:
    places = candidates(sheet)
    times = [at for at in places if sheet.header[at].casefold() in _TIME_NAMES]
    sheet.notes += [f"Left out column {sheet.header[at]!r}: it is the time." for at in times]
    signals = []
    for column in read_columns(sheet, [at for at in places if at not in times]):
        if reason := why_useless(column, sheet) or _why_no_signal(column, sheet.rows.kept):
            sheet.notes.append(f"Left out column {column.name!r}: {reason}.")
        else:
            signals.append(column)
    return signals


def _why_no_signal(column: Column, kept: Mask) -> str | None:
    if column.categories is not None:
        return "it is text"
    values = column.values[kept & ~column.missing]
    return "it only rises" if np.all(values[1:] > values[:-1]) else None
