"""Checks of the targets for each loss, and the map from class labels to a network's outputs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import checks as check
from .losses import LossKind, Targets


def checked_targets(y: ArrayLike, loss: LossKind, samples: int) -> NDArray[Any]:
    """The targets with the shape (n,), or (n, c) for several outputs.

    They are class labels for the softmax loss, ±1 for a loss of the margin, and otherwise any
    finite numbers.
    """
    array = check.rectangular("y", y)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim not in ((1, 2) if loss.takes_columns else (1,)) or 0 in array.shape[1:]:
        hint = "; for one-hot rows pass y.argmax(axis=1)" if loss.takes_classes else ""
        raise ValueError(
            f"y must have shape ({samples},) for the {loss} loss, not {array.shape}{hint}"
        )
    if len(array) != samples:
        raise ValueError(f"X has {samples} rows, but y has {len(array)}")
    if loss.takes_classes:
        return _class_labels("y", array)
    values = check.finite("y", check.floats("y", array))
    return _signs(values, loss) if loss.targets is Targets.SIGNS else values


def classes_of(y: NDArray[Any], loss: LossKind, given: ArrayLike | None) -> NDArray[Any] | None:
    """The class labels of a classification, or None for a regression.

    Under the softmax loss the classes are those `given` by the user, or else y's labels in sorted
    order. Any other loss is a classification if all its targets are ±1.
    """
    if given is not None:
        if not loss.takes_classes:
            raise ValueError(f"classes is for the softmax loss, not for {loss!r}")
        classes = _class_labels("classes", check.rectangular("classes", given)).copy()
        if classes.ndim != 1 or len(np.unique(classes)) != len(classes):
            raise ValueError(f"classes must list each label once, not be {classes.tolist()}")
        positions(y, classes)  # it refuses a label that is not among the classes
        return classes
    if loss.takes_classes:
        return np.unique(y)
    return np.array([-1, 1]) if y.ndim == 1 and (np.abs(y) == 1).all() else None


def are_one_hot(y: NDArray[Any]) -> bool:
    """Whether y is a matrix of zeros with a single 1 in each row."""
    return y.ndim == 2 and bool(((y == 0) | (y == 1)).all() and (y.sum(axis=1) == 1).all())


def output_labels(classes: NDArray[Any], outputs: int, *, fixed: bool) -> NDArray[Any]:
    """The class label that each output of a softmax network stands for, (outputs,).

    Integer labels that are valid indices of outputs are taken as such, so the data need not hold
    every class. If `fixed`, the order of `classes` holds even for those.
    """
    are_indices = classes.dtype.kind in "iu" and classes.min() >= 0 and classes.max() < outputs
    if outputs > 1 and are_indices and not fixed:
        return np.arange(outputs)
    if outputs == 1 or outputs != len(classes):
        raise ValueError(
            f"the softmax loss needs two outputs or more, one for each class: the data has "
            f"{len(classes)} classes and the network has outputs={outputs}"
        )
    return classes


def positions(y: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.intp]:
    """The index in `classes` of each label in y. It refuses a label that is not there."""
    present, inverse = np.unique(y, return_inverse=True)
    position = {label: at for at, label in enumerate(classes.tolist())}
    found = np.array([position.get(label, -1) for label in present.tolist()])[inverse]
    if found.min() < 0:
        row = int(found.argmin())
        raise ValueError(
            f"y has the label {y[row].item()!r} at row {row}, which is not among the classes "
            f"{classes.tolist()}"
        )
    return np.asarray(found)


def _class_labels(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """The argument `name` as text, booleans or integers. Whole floats become integers."""
    if array.dtype.kind == "O":
        is_text = np.array([isinstance(label, str) for label in array.flat], bool)
        if is_text.all():
            return array.astype(str)
        if is_text.any():
            row = is_text.argmin()
            raise ValueError(f"{name} mixes text labels with {array.flat[row]!r} at row {row}")
    if array.dtype.kind in "biuUS":
        return array
    values = check.finite(name, check.floats(name, array))
    whole = (values == np.round(values)) & (np.abs(values) < 2**53)
    if not whole.all():
        row = whole.argmin()
        raise ValueError(
            f"{name} must hold class labels for the softmax loss, but has {values.flat[row]} at "
            f"row {row}"
        )
    return values.astype(np.int64)


def _signs(y: NDArray[Any], loss: LossKind) -> NDArray[Any]:
    """The targets of a loss of the margin as ±1. They may be given as ±1, or as 0 and 1."""
    if ((y == 0) | (y == 1)).all():
        return np.where(y == 0, -1, y)
    wrong = np.abs(y) != 1 if (y == -1).any() else (y != 0) & (y != 1)
    if wrong.any():
        place = np.unravel_index(wrong.argmax(), y.shape)
        raise ValueError(
            f"y must hold ±1, or 0 and 1, for the {loss} loss, but has {y[place]} at row {place[0]}"
        )
    return y
