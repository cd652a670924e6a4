"""Reads a table, from a file or a DataFrame, into a `Dataset`.

The work goes in these stages. Each choice that is made for the user adds a note for a warning.

1. `files` opens the file. `text` and `aligned` split a text file into `cells`.
2. `sheet` holds the table. `header` finds its header, and `row_filter` the rows that are data.
3. `columns` reads each column as numbers or categories, with `spelling` and `disguised_numbers`.
4. `features` makes the matrix X, and `target` makes y. For ICA, `channels` takes their place.
"""

import warnings

from ..._base.immutable import changed
from ..dataset import Dataset
from ..losses import LossLike, checked_loss
from .columns import Column, complete_rows, read_columns
from .features import candidate_columns, matrix_of, why_useless
from .sheet import Key, Keys, Sheet, Source
from .spelling import Format
from .target import dataset_of_target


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
    loss: LossLike | None = None,
) -> Dataset:
    """Read a table into a `Dataset`, without scaling it.

    A feature that holds text becomes one 0/1 column for each of its categories. Rows with a missing
    value are dropped. One warning lists those rows, and every other choice that was made for you.

    Args:
        path: A pandas DataFrame, or the path of a file. The file may be text with delimited or
            aligned columns, compressed or not; a spreadsheet; Parquet; or NumPy's `.npz` or `.npy`.
        target: The column to predict, by name or by position: 0 is the first and -1 the last.
        features: The columns to predict from. The default is all the other columns, except those
            that are empty, have no name, hold names or only number the rows.
        categorical: The columns to read as categories even though they hold numbers.
        header: Whether a text file or a spreadsheet has a header. By default this is judged from
            its first rows.
        decimal: The decimal mark, "." or ",".
        thousands: The mark between thousands, if there is one: ",", ".", " " or "'".
        encoding: The encoding of a text file. UTF-8, UTF-16 and Windows-1252 are found without it.
        loss: As for `Dataset`. The default is "softmax" if the target is text or up to ten
            consecutive whole numbers, and otherwise "square".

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
    loss: LossLike | None,
) -> tuple[Dataset, list[str]]:
    """Read a table as `read_table` does, but return the notes with the data, and do not warn."""
    if loss is not None:
        checked_loss(loss)
    sheet = Sheet(source, form, target, categorical)
    notes, target_at = sheet.notes, sheet.find(target)
    chosen = (
        candidate_columns(sheet, besides=target_at)
        if features is None
        else sheet.find_all(features)
    )
    if target_at in chosen:
        raise ValueError(f"the target {target!r} cannot be a feature as well")

    targets, *inputs = read_columns(sheet, [target_at, *chosen])
    if features is None:
        inputs = _useful_columns(inputs, sheet)
    if not inputs:
        raise ValueError(
            f"there is no column to predict {targets.name!r} from. {' '.join(notes)}".strip()
        )
    kept = complete_rows([targets, *inputs], sheet)
    inputs = [column.of_rows(kept) for column in inputs]
    for column in inputs:
        notes += column.remarks()
    data = dataset_of_target(targets.of_rows(kept), kept, loss, notes)
    # X is finite and newly made, so it skips the check and the copy in `Dataset`'s constructor.
    X, names = matrix_of(inputs, kept)
    return changed(data, X=X, feature_names=tuple(names)), notes


def _useful_columns(columns: list[Column], sheet: Sheet) -> list[Column]:
    """The columns that can be learnt from. Each of the others gets a note that says why not."""
    useful = []
    for column in columns:
        if reason := why_useless(column, sheet, is_alone=len(columns) == 1):
            sheet.notes.append(f"Left out column {column.name!r}: {reason}.")
        else:
            useful.append(column)
    return useful
