"""A finite data set and its loss."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from .._base import checks as check
from .._base.arrays import is_constant, mean_and_std, rms, rounding_of
from .._base.checks import Floats
from .._base.immutable import Immutable, changed
from .._base.mapped_arrays import mapping_of
from .._base.stored import stored_as
from ..models.network import Network
from . import labels

LOSSES = _core.Loss.__members__


@stored_as("Dataset")
class Dataset(Immutable):
    """Samples in rows, and the loss ℓ(f(x), y) to be averaged over them.

    Args:
        X: Inputs, (n, d). They are copied, unless they are a `numpy.memmap` of floats in C order.
            That is read in place, and its file must then stay as it is.
        y: Targets, (n,), or (n, c) for the square loss with c outputs.
        loss: "square" is ½‖y − f‖². "logistic" is log(1 + e^(−yf)), for y = ±1 (0 and 1 are read
            as −1 and 1). "softmax" is the cross-entropy, for y of class labels. "correlation" is
            1 − yf.
        classes: For softmax, the label of each output. Without it, integer labels below the
            number of outputs name their outputs, and other labels go in sorted order.
        feature_names: For plots; a DataFrame's column names by default.
        target_name: For plots.
        class_names: For plots, a name for each of `classes`.

    Attributes:
        scaling: After `split(scale=True)`, the (mean, std) for which X = (raw − mean) / std.
    """

    X: Floats
    y: NDArray[Any]
    loss: str
    classes: NDArray[Any] | None
    feature_names: tuple[str, ...]
    target_name: str
    class_names: tuple[str, ...] | None
    scaling: tuple[Floats, Floats] | None
    fixed_classes: bool

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        loss: str = "square",
        classes: ArrayLike | None = None,
        feature_names: Sequence[str] | None = None,
        target_name: str = "y",
        class_names: Sequence[str] | None = None,
    ) -> None:
        loss = check.one_of("loss", loss, LOSSES)
        if mapping_of(X) is not None:
            _check_mapped(np.asarray(X))
        inputs = check.matrix("X", X, "(samples, dim)")
        targets = labels.targets(y, loss, len(inputs))
        known = labels.classes_of(targets, loss, classes)
        if feature_names is None:
            feature_names = getattr(X, "columns", [f"x{k + 1}" for k in range(inputs.shape[1])])
        if known is None:
            class_names = None
        else:
            class_names = _names(
                "class_names", known if class_names is None else class_names, len(known)
            )
        self._set(
            X=inputs.copy() if mapping_of(inputs) is None else inputs.view(),
            y=targets.copy(),
            loss=loss,
            classes=known,
            fixed_classes=classes is not None,
            feature_names=_names("feature_names", feature_names, inputs.shape[1]),
            target_name=str(target_name),
            class_names=class_names,
            scaling=None,
        )

    @property
    def dim(self) -> int:
        return int(self.X.shape[1])

    @property
    def outputs(self) -> int | None:
        """What to pass as `outputs` to `Network.random` for this data."""
        if self.loss == "softmax" and self.classes is not None:
            return len(self.classes)
        return int(self.y.shape[1]) if self.y.ndim == 2 else None

    def __len__(self) -> int:
        return len(self.X)

    def split(
        self, *, test: float = 0.3, seed: int | None = None, scale: bool = False
    ) -> tuple["Dataset", "Dataset"]:
        """Deal the rows at random into a training and a test set.

        Args:
            test: The share held out, rounded down to whole rows, or as an integer their number.
            seed: For the deal.
            scale: Standardise the inputs of both sets by the mean and standard deviation of the
                training rows. A column that is constant there, but for rounding, is only centred.
        """
        size, scale = check.positive("test", test), check.flag("scale", scale)
        held = (
            int(test)
            if isinstance(test, (int, np.integer))
            else math.floor(min(size, 1) * len(self) + 1e-9)
        )
        if not 0 < held < len(self):
            raise ValueError(
                f"test={test} holds out {held} of {len(self)} rows, but each set needs at least one"
            )
        advice = "make a Dataset of each of X[:k] and X[k:], which are read in place"
        check.fits_in_memory(
            "a split copy of the rows", self.X.nbytes * (4 if scale else 1), advice
        )
        order = np.random.default_rng(check.seed(seed)).permutation(len(self))
        train, held_out = self.subset(np.sort(order[held:])), self.subset(np.sort(order[:held]))
        if scale:
            mean, std = mean_and_std(train.X)
            noise = rounding_of(train.X) * is_constant(train.X)
            before = self.scaling or (0.0, 1.0)
            scaling = (check.frozen(before[0] + before[1] * mean), check.frozen(before[1] * std))

            def standardised(part: Dataset) -> Dataset:
                centred = part.X - mean
                centred[np.abs(centred) <= noise] = 0
                return changed(part, X=(centred / std).astype(self.X.dtype), scaling=scaling)

            return standardised(train), standardised(held_out)
        return train, held_out

    def __repr__(self) -> str:
        classes = "" if self.classes is None else f", classes={len(self.classes)}"
        return f"Dataset(rows={len(self)}, dim={self.dim}, loss={self.loss!r}{classes})"

    def subset(self, rows: NDArray[np.intp]) -> "Dataset":
        return changed(self, X=self.X[rows], y=self.y[rows])

    def output_labels(self, net: Network) -> NDArray[Any]:
        """For softmax, the label that each of the network's outputs stands for."""
        assert self.classes is not None
        return labels.for_outputs(self.classes, net.outputs or 1, fixed=self.fixed_classes)

    def with_classes_of(self, other: "Dataset", net: Network) -> "Dataset":
        """With the other's classes, since one that these rows lack must not shift the rest."""
        if self.loss != "softmax":
            return self
        return changed(self, classes=other.output_labels(net), fixed_classes=True)

    def targets_for(self, net: Network, name: str = "data") -> Floats:
        """y as the core reads it, once it is known to suit the network."""
        return self._bound(net, name)[0]

    def native_for(self, net: Network, name: str = "data") -> _core.Data:
        return self._bound(net, name)[1]

    def residuals(
        self, net: Network, f: Floats, rows: NDArray[np.intp] | slice = slice(None)
    ) -> tuple[Floats, dict[str, float]]:
        """For predictions f, of a model shaped like this network: u, and the scores."""
        y = self.targets_for(net)[rows]
        columns = np.ascontiguousarray(f.reshape(len(y), -1), float)
        u, loss, accuracy = _core.Data(columns, y, LOSSES[self.loss]).residuals(columns.shape[1])
        return u, self.named_scores(loss, accuracy)

    def named_scores(self, loss: float, accuracy: float) -> dict[str, float]:
        return {"loss": loss} if self.classes is None else {"loss": loss, "accuracy": accuracy}

    def _bound(self, net: Network, name: str) -> tuple[Floats, _core.Data]:
        if net.dim != self.X.shape[1]:
            raise ValueError(f"{name} has {self.dim} features, but the network takes {net.dim}")
        outputs = net.outputs or 1
        if outputs not in self._by_outputs:
            if self.loss == "softmax":
                y = labels.positions(self.y, self.output_labels(net))
            elif outputs == (self.outputs or 1):
                y = self.y
            else:
                raise ValueError(
                    f"{name} with the {self.loss} loss and these targets needs a network with "
                    f"outputs={self.outputs}, not {net.outputs}"
                )
            columns = np.asarray(y, np.float64).reshape(len(self), -1)
            self._by_outputs[outputs] = columns, _core.Data(self.X, columns, LOSSES[self.loss])
        return self._by_outputs[outputs]

    @property
    def probe_sample(self) -> "Dataset":
        """Rows to judge the data by. A population draws a few."""
        return self

    @property
    def scoring_sample(self) -> "Dataset":
        """Rows to score on. A population draws many."""
        return self

    @cached_property
    def _by_outputs(self) -> dict[int, tuple[Floats, _core.Data]]:
        return {}

    @cached_property
    def target_scale(self) -> float:
        """The natural size of a prediction."""
        if self.loss != "square":
            return 1.0
        return rms(self.y.astype(np.float64, copy=False))


def _check_mapped(X: NDArray[Any]) -> None:
    if X.dtype not in (np.float32, np.float64) or not X.flags.c_contiguous:
        advice = "to be read in place it must be float32 or float64, in C order"
        check.fits_in_memory(f"a copy of X, which is {X.dtype},", 16.0 * X.size, advice)


def _names(name: str, names: Any, count: int) -> tuple[str, ...]:
    listed = tuple(map(str, names if np.iterable(names) else [names]))
    if len(listed) != count:
        raise ValueError(f"{name} must list {count} names, not {len(listed)}")
    return listed
