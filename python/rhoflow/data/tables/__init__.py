"""From a table to a data set."""

import warnings

from ..._base import checks as check
from ..._base.immutable import changed
from ..dataset import LOSSES, Dataset
from .columns import Column, complete_rows, read_columns
from .features import candidates, matrix_of, why_useless
from .sheet import Key, Keys, Sheet, Source
from .spelling import Format
from .target import labelled


def read_table(
    path: Source,
    target: Key,
    *,
    features: Keys | None = None,
    categorical: Keys = (),
    header: bool | None = None,
    decimal: str = ".",
    thousands: str | None = None,
    encoding: str | None = None,
    loss: str | None = None,
) -> Dataset:
    """Read a table, unscaled.

    A text feature becomes one 0/1 column for each category. Rows with a missing value are dropped,
    and a warning says which, as it does for every other choice that was made.

    Args:
        path: A pandas DataFrame, or a file: text with delimited or aligned columns, which may be
            compressed; a spreadsheet; Parquet; `.npz` or `.npy`.
        target: The column to predict, by name or by position: 0 is the first and -1 the last.
        features: The columns to predict from; by default all the others that can be of use.
        categorical: Columns to read as categories even though they hold numbers.
        header: Whether a text file or a spreadsheet has one. By default its first rows decide.
        decimal: The decimal mark, "." or ",".
        thousands: The mark between thousands, if there is one: ",", ".", " " or "'".
        encoding: Of a text file that is not UTF-8, UTF-16 or Windows-1252.
        loss: By default "softmax" if the target is text or up to ten consecutive whole numbers,
            and otherwise "square".

    Raises:
        ValueError: The table can be read in two ways, or over half of its rows would be dropped.
    """
    form = Format(decimal, thousands, encoding, header)
    data, notes = read_with_notes(path, target, features, categorical, form, loss)
    if notes:
        warnings.warn("\n".join(notes), stacklevel=2)
    return data


def read_with_notes(
    source: Source,
    target: Key,
    features: Keys | None,
    categorical: Keys,
    form: Format,
    loss: str | None,
) -> tuple[Dataset, list[str]]:
    if loss is not None:
        check.one_of("loss", loss, LOSSES)
    sheet = Sheet(source, form, target, categorical)
    notes, at = sheet.notes, sheet.find(target)
    chosen = candidates(sheet, besides=at) if features is None else sheet.find_all(features)
    if at in chosen:
        raise ValueError(f"the target {target!r} cannot be a feature as well")

    labels, *inputs = read_columns(sheet, [at, *chosen])
    if features is None:
        inputs = _useful(inputs, sheet)
    if not inputs:
        raise ValueError(
            f"there is no column to predict {labels.name!r} from. {' '.join(notes)}".strip()
        )
    kept = complete_rows([labels, *inputs], sheet)
    inputs = [column.of_rows(kept) for column in inputs]
    for column in inputs:
        notes += column.remarks()
    data = labelled(labels.of_rows(kept), kept, loss, notes)
    # X is finite and nobody else holds it, so it needs neither the check nor the copy.
    X, names = matrix_of(inputs, kept)
    return changed(data, X=X, feature_names=tuple(names)), notes


def _useful(columns: list[Column], sheet: Sheet) -> list[Column]:
    useful = []
    for column in columns:
        if reason := why_useless(column, sheet, is_alone=len(columns) == 1):
            sheet.notes.append(f"Left out column {column.name!r}: {reason}.")
        else:
            useful.append(column)
    return useful
