"""Reads the column to predict as classes or as numbers, and chooses the default loss."""

import re

import numpy as np

from ..._base.immutable import changed
from ..dataset import Dataset
from ..losses import LossLike, checked_loss
from .columns import Column
from .features import FEW_ROWS, MOST_CATEGORIES
from .row_filter import Mask

# More different whole numbers than this are amounts, unless the column's name says otherwise.
_MOST_NUMBERED_CLASSES = 10
_NAMED_AS_CLASSES = re.compile(r"(?i)(.*[\W_])?(class(es)?|labels?|category)([\W_]?id)?")


def dataset_of_target(
    column: Column, kept: Mask, loss: LossLike | None, notes: list[str]
) -> Dataset:
    """A data set whose targets are the column's kept rows. The caller must replace its X.

    The targets are checked for the `loss`. If that is None, the loss is chosen from them.
    """
    y, name = column.values[kept], column.name
    if y.min() == y.max():
        only = float(y[0]) if column.categories is None else column.categories[0]
        raise ValueError(f"the target {name!r} is {only!r} in every complete row")
    if column.categories is None:
        y = y.astype(float, copy=False)
        loss = loss or _loss_for_numbers(name, y, notes)
        return Dataset(np.zeros((len(y), 1)), y, loss=loss, target_name=name)

    if loss is None and len(column.categories) == len(y) > FEW_ROWS:
        raise ValueError(f"the target {name!r} has a different text in every row")
    if loss is not None and not checked_loss(loss).takes_classes:
        raise ValueError(f"the target {name!r} holds text, which the {loss} loss cannot use")
    notes += column.remarks()
    # Build the data set from one sample of each class, since sorting every row's text is slow.
    classes = np.array(column.categories)
    each_once = Dataset(np.zeros((len(classes), 1)), classes, loss="softmax", target_name=name)
    return changed(each_once, y=classes[y])


def _loss_for_numbers(name: str, y: np.ndarray, notes: list[str]) -> str:
    """The default loss: softmax if the numbers look like class labels, and otherwise square."""
    if (y != np.round(y)).any():
        return "square"
    values = np.unique(y)
    are_consecutive = values.tolist() == [-1, 1] or bool((np.diff(values) == 1).all())
    is_named = bool(_NAMED_AS_CLASSES.fullmatch(name))
    if len(values) > min(MOST_CATEGORIES, len(y) / 2) or not (are_consecutive or is_named):
        return "square"
    if is_named or len(values) <= _MOST_NUMBERED_CLASSES:
        notes.append(
            f"Took the target's {len(values)} whole numbers for classes; for a regression, choose "
            'the square loss (--loss square, or loss="square").'
        )
        return "softmax"
    notes.append(
        f"Took the target's {len(values)} whole numbers for amounts; for classes, choose the "
        'softmax loss (--loss softmax, or loss="softmax").'
    )
    return "square"
