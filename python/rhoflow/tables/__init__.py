"""From a table in a file to a data set."""

import os
import warnings
from collections.abc import Sequence

import numpy as np

from .. import _checks as check
from ..dataset import LOSSES, Dataset
from .columns import Column, complete_rows, read_column
from .sheet import Sheet

_MOST_CATEGORIES = 100
_MOST_NUMBERED_CLASSES = 10


def read_table(
    path: str | os.PathLike[str],
    target: str,
    *,
    features: Sequence[str] | None = None,
    categorical: Sequence[str] = (),
    decimal: str = ".",
    encoding: str | None = None,
    loss: str | None = None,
) -> Dataset:
    """Read a delimited text file or a spreadsheet's first sheet, unscaled.

    A text feature becomes one 0/1 column for each category. Rows with a missing value are dropped,
    and a warning says which, as it does for every other choice that was made.

    Args:
        path: The file.
        target: The column to predict. The header is the row that holds this name.
        features: The columns to predict from; by default all the others.
        categorical: Columns to read as categories even though they hold numbers.
        decimal: The decimal mark, "." or ",".
        encoding: Of a text file that is not UTF-8, UTF-16 or Windows-1252.
        loss: By default "softmax" if the target is text or up to ten consecutive whole numbers,
            and otherwise "square".
    """
    data, notes = read_with_notes(path, target, features, categorical, decimal, encoding, loss)
    if notes:
        warnings.warn("\n".join(notes), stacklevel=2)
    return data


def read_with_notes(
    path: str | os.PathLike[str],
    target: str,
    features: Sequence[str] | None,
    categorical: Sequence[str],
    decimal: str,
    encoding: str | None,
    loss: str | None,
) -> tuple[Dataset, list[str]]:
    check.one_of("decimal", decimal, (".", ","))
    if loss is not None:
        check.one_of("loss", loss, LOSSES)
    sheet = Sheet(
        check.path("path", path), check.instance("target", target, str), decimal, encoding
    )
    notes = sheet.notes
    as_text = sheet.find_all(categorical)
    chosen = sheet.other_columns() if features is None else sheet.find_all(features)
    if sheet.target in chosen:
        raise ValueError(f"the target {target!r} cannot be a feature as well")

    labels, *inputs = (
        read_column(sheet, at, as_text=at in as_text) for at in (sheet.target, *chosen)
    )
    if features is None:
        inputs = [column for column in inputs if _is_usable(column, notes)]
    if not inputs:
        raise ValueError(
            f"there is no column to predict {labels.name!r} from. {' '.join(notes)}".strip()
        )
    kept = complete_rows([labels, *inputs], sheet, notes)

    blocks, names = zip(*(column.encoded(kept, notes) for column in inputs), strict=True)
    y = labels.values[kept]
    if len(np.unique(y)) < 2:
        raise ValueError(f"the target {labels.name!r} is {y[0].item()!r} in every complete row")
    loss = loss or _infer_loss(labels, y, notes)
    if labels.is_text and loss != "softmax":
        raise ValueError(f"the target {labels.name!r} holds text, which the {loss} loss cannot use")
    if labels.is_text:
        labels.note_doubts(kept, notes)
    data = Dataset(
        np.column_stack(blocks),
        y,
        loss=loss,
        feature_names=[name for block in names for name in block],
        target_name=labels.name,
    )
    return data, notes


def _is_usable(column: Column, notes: list[str]) -> bool:
    present = column.values[~column.missing]
    categories = len(np.unique(present)) if column.is_text else 0
    if len(present) == 0:
        notes.append(f"Left out column {column.name!r}: it is empty.")
    elif categories > _MOST_CATEGORIES or categories == len(present) > 10:
        notes.append(f"Left out column {column.name!r}: its {categories} texts look like names.")
    else:
        return True
    return False


def _infer_loss(labels: Column, y: np.ndarray, notes: list[str]) -> str:
    values = np.unique(y)
    if labels.is_text:
        if len(values) == len(y) > 10:
            raise ValueError(f"the target {labels.name!r} has a different text in every row")
        return "softmax"
    numbered = (
        len(values) <= min(_MOST_NUMBERED_CLASSES, len(y) / 2)
        and (values == np.round(values)).all()
        and (values.tolist() == [-1, 1] or (np.diff(values) == 1).all())
    )
    if numbered:
        notes.append(
            f"Took the target's {len(values)} whole numbers for classes; for a regression, choose "
            'the square loss (--loss square, or loss="square").'
        )
    return "softmax" if numbered else "square"
