"""Reads a table as a recording for ICA, which has one channel in each column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._base.checks import Floats
from .columns import Column, complete_rows, read_columns
from .features import candidate_columns, matrix_of, why_useless
from .row_filter import Mask
from .sheet import Sheet, Source
from .spelling import Format

_TIME_NAMES = ("t", "time", "date", "timestamp", "datetime")


class Recording(NamedTuple):
    """The signals that were read from a table.

    Attributes:
        samples: The values, (samples, channels), with a row for each row of the table that was
            kept.
        names: The name of each channel.
        kept: For each row of the table, whether it is among the samples.
        notes: Each choice that was made for the user.
    """

    samples: Floats
    names: list[str]
    kept: Mask
    notes: list[str]


def read_channels(source: Source, names: Sequence[str], form: Format) -> Recording:
    """Read the columns `names` as a recording, and drop the rows that lack a value in any.

    If no names are given, the channels are all the columns of numbers, apart from any that only
    counts time or numbers the rows.
    """
    sheet = Sheet(source, form, names[0] if names else None)
    columns = read_columns(sheet, sheet.find_all(names)) if names else _signal_columns(sheet)
    for column in columns:
        if column.categories is not None:
            raise ValueError(f"column {column.name!r} holds text, and cannot be a channel")
    if not columns:
        raise ValueError(f"{sheet.source} has no column of numbers that could be a channel")
    samples, channels = matrix_of(columns, complete_rows(columns, sheet))
    return Recording(samples, channels, sheet.rows.without_blank_lines(), sheet.notes)


def _signal_columns(sheet: Sheet) -> list[Column]:
    """The columns that can be channels. Each of the others gets a note that says why not."""
    places = candidate_columns(sheet)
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
    """The reason why the column cannot be a channel, or None if it can."""
    if column.categories is not None:
        return "it is text"
    values = column.values[kept & ~column.missing]
    return "it only rises" if np.all(values[1:] > values[:-1]) else None
