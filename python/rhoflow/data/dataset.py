"""`Dataset`, a finite set of samples, and `DataSource`, the interface it shares with populations.

The two are in one module because each refers to the other.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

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
from .losses import CoreLoss, LossKind, LossLike, Targets, checked_loss
from .weights import checked_weights, with_mean_one

# A flow rounds off a kink of the loss over this share of its accuracy. A wider one makes the flow
# less stiff, but more often leaves a ReLU on the wrong side of its own kink.
_KINK_SHARE = 0.25


class DataSource(Immutable, ABC):
    """What a `Dataset` and a `Population` share: they give samples (x, y), and have a loss.

    A dynamic takes either as its `data`. Code that only needs some typical samples asks for them
    through this interface, and so need not know which of the two it has.

    Each subclass also has `dim`, the dimension d of the inputs, and `loss`, a `LossKind`.
    """

    def _set(self, **attributes: Any) -> None:
        if "loss" in attributes:  # a file or a pickle holds a built-in loss as its name
            attributes["loss"] = checked_loss(attributes["loss"])
        super()._set(**attributes)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"loss": str(state["loss"])} if isinstance(state["loss"], str) else state

    @property
    @abstractmethod
    def probe_sample(self) -> "Dataset":
        """Samples for rough estimates, such as the default step, and for checks of shapes.

        A data set gives itself, however large it is. A population gives a few hundred samples,
        which are the same each time.
        """

    @property
    @abstractmethod
    def scoring_sample(self) -> "Dataset":
        """Samples on which to measure the loss and the accuracy where no formula gives them.

        A data set gives itself. A population gives many thousands of samples, which are the same
        each time and independent of its `probe_sample`.
        """

    @abstractmethod
    def with_classes_of(self, other: "Dataset", net: Network) -> Self:
        """A copy whose class labels stand for the same outputs as they do in `other`.

        Under the softmax loss, a test set or a batch may lack a class. If it numbered its own
        classes, the later ones would then be matched with the wrong outputs. Under any other loss
        the samples are read as before.

        Args:
            other: The data set whose classes to adopt, usually the training set.
            net: The network whose outputs the classes stand for.
        """


@stored_as("Dataset")
class Dataset(DataSource):
    """A finite set of samples (x, y), and the loss ℓ(f(x), y) to be averaged over them.

    Args:
        X: The inputs, (n, d), with a sample in each row. They are copied, unless they are a
            `numpy.memmap` of floats in C order. Such an array is read in place, and its file must
            then stay as it is. A SciPy sparse array or matrix is stored in its dense form, which
            must fit in memory. Inputs that are mostly zeros are multiplied by their indices, in
            whichever form they were given.
        y: The targets, (n,), or (n, c) for c outputs.
        loss: "square" is ½‖y − f‖². "logistic" is log(1 + e^(−yf)), for y = ±1 (0 and 1 are read as
            −1 and 1). "softmax" is the cross-entropy, for y of class labels. "correlation" is 1 −
            yf. "hinge" is max(0, 1 − yf), "exponential" is e^(−yf), and "absolute" is |y − f|.
            "soft_min" is L = log mean e^(−yf). It may also be a `Huber` or a `Loss`.
        weights: A weight wₛ ≥ 0 for each sample, (n,), which makes the loss L = Σ wₛℓₛ / Σ wₛ.
        classes: For the softmax loss, the label that each output stands for. By default, if the
            labels are integers from 0 to below the number of outputs, label k is output k. Any
            other labels are given to the outputs in sorted order.
        feature_names: A name for each column of X, for plots. The default is a DataFrame's column
            names, or else x1, x2 and so on.
        target_name: The name of y, for plots.
        class_names: A name for each of `classes`, for plots.

    Attributes:
        classes: The class labels. They are −1 and 1 if those are the only targets of a loss other
            than softmax, and None for a regression.
        fixed_classes: Whether `classes` gives the order of the outputs, as it does if it was passed
            as an argument.
        scaling: After `split(scale=True)`, the (mean, std) for which X = (raw − mean) / std.
            Otherwise it is None.
    """

    X: Floats
    y: NDArray[Any]
    loss: LossKind
    weights: Floats | None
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
        loss: LossLike = "square",
        weights: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        feature_names: Sequence[str] | None = None,
        target_name: str = "y",
        class_names: Sequence[str] | None = None,
    ) -> None:
        loss = checked_loss(loss)
        if mapping_of(X) is not None:
            _check_mapped(np.asarray(X))
        inputs = check.matrix("X", X, "(samples, dim)")
        targets = labels.checked_targets(y, loss, len(inputs))
        class_labels = labels.classes_of(targets, loss, classes)
        if feature_names is None:
            feature_names = getattr(X, "columns", [f"x{k + 1}" for k in range(inputs.shape[1])])
        if class_labels is None:
            class_names = None
        else:
            class_names = _checked_names(
                "class_names",
                class_labels if class_names is None else class_names,
                len(class_labels),
            )
        needs_copy = mapping_of(inputs) is None and not check.is_sparse(X)
        self._set(
            X=inputs.copy() if needs_copy else inputs.view(),
            y=targets.copy(),
            loss=loss,
            weights=None if weights is None else checked_weights("weights", weights, len(inputs)),
            classes=class_labels,
            fixed_classes=classes is not None,
            feature_names=_checked_names("feature_names", feature_names, inputs.shape[1]),
            target_name=str(target_name),
            class_names=class_names,
            scaling=None,
        )

    @property
    def dim(self) -> int:
        """The dimension d of the inputs."""
        return int(self.X.shape[1])

    @property
    def outputs(self) -> int | None:
        """What to pass as `outputs` to `Network.random` for this data."""
        if self.loss.takes_classes and self.classes is not None:
            return len(self.classes)
        return int(self.y.shape[1]) if self.y.ndim == 2 else None

    def __len__(self) -> int:
        return len(self.X)

    def split(
        self, *, test: float = 0.3, seed: int | None = None, scale: bool = False
    ) -> tuple["Dataset", "Dataset"]:
        """Divide the samples at random, and return a training set and a test set.

        Args:
            test: The share of the samples to hold out, which is rounded down to whole samples. An
                integer gives their number instead.
            seed: The seed of the random division. By default a fresh one is drawn.
            scale: Whether to standardise the inputs of both sets by the mean and standard deviation
                of the training set. A column that is constant there, apart from rounding, is only
                centred.
        """
        size, scale = check.positive("test", test), check.flag("scale", scale)
        if isinstance(test, (int, np.integer)):
            held = int(test)
        else:  # the margin keeps a product such as 0.29 × 100 from being rounded down to 28
            held = math.floor(min(size, 1) * len(self) + 1e-9)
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
        if any(part.weights is not None and not part.weights.any() for part in (train, held_out)):
            raise ValueError(f"with test={test} and this seed, one set has only weights of zero")
        return _standardised(train, held_out) if scale else (train, held_out)

    def __repr__(self) -> str:
        classes = "" if self.classes is None else f", classes={len(self.classes)}"
        weighted = "" if self.weights is None else ", weighted"
        return f"Dataset(rows={len(self)}, dim={self.dim}, loss={self.loss!r}{classes}{weighted})"

    def subset(self, chosen: NDArray[np.intp]) -> "Dataset":
        """A data set of the samples with these indices, which keeps all the classes."""
        weights = None if self.weights is None else self.weights[chosen]
        return changed(
            self,
            X=self.X[chosen],
            y=self.y[chosen],
            weights=weights,
            has_accuracy=self.has_accuracy,
        )

    def resampled(self, count: int, rng: np.random.Generator) -> "Dataset":
        """Draw samples with replacement, each as often as its weight says. They have no weights."""
        if self.relative_weights is None:
            return self.subset(rng.integers(len(self), size=count))
        chosen = rng.choice(len(self), count, p=self.relative_weights / len(self))
        return changed(self.subset(chosen), weights=None)

    def for_flow(self, accuracy: float) -> "Dataset":
        """These samples, with any kink of the loss rounded off for a path of this accuracy."""
        if not self.loss.kinked:
            return self
        width = _KINK_SHARE * accuracy * (self.target_scale or 1.0)
        return changed(self, loss=self.loss.rounded(width))

    def output_labels(self, net: Network) -> NDArray[Any]:
        """The class label that each of the network's outputs stands for, under the softmax loss."""
        assert self.classes is not None
        return labels.output_labels(self.classes, net.outputs or 1, fixed=self.fixed_classes)

    def with_classes_of(self, other: "Dataset", net: Network) -> "Dataset":
        if not self.loss.takes_classes:
            return self
        return changed(self, classes=other.output_labels(net), fixed_classes=True)

    def targets_for(self, net: Network, name: str = "data") -> Floats:
        """The targets in float64, (n, c). For softmax, (n, 1): the index of each class's output.

        Raises:
            ValueError: The network's inputs or outputs do not suit the data. The message calls the
                data `name`.
        """
        return self._matched_to(net, name)[0]

    def native_for(self, net: Network, name: str = "data") -> _core.Data:
        """The core's view of X, the targets and the loss. It raises as `targets_for` does."""
        native = self._matched_to(net, name)[1]
        assert native is not None, "the core does not run this loss"
        return native

    def residuals(
        self, net: Network, f: Floats, chosen: NDArray[np.intp] | slice = slice(None)
    ) -> tuple[Floats, dict[str, float]]:
        """The residuals u = −∂ℓ/∂f of given predictions, (m, c), and their `named_scores`.

        Each residual is multiplied by its sample's relative weight.

        Args:
            net: A network with the inputs and outputs of the model that made the predictions. It
                is not evaluated.
            f: The predictions for the m chosen samples, (m,) or (m, c).
            chosen: The indices of those samples. The default is all of them.
        """
        y = self.targets_for(net)[chosen]
        columns = np.ascontiguousarray(f.reshape(len(y), -1), float)
        weights = None if self.relative_weights is None else self.relative_weights[chosen]
        u, loss, accuracy = self.loss.evaluate(columns, y, weights)
        return u, self.named_scores(loss, accuracy)

    def named_scores(self, loss: float, accuracy: float) -> dict[str, float]:
        """The scores under their names in a record. Only a classification has an accuracy."""
        return {"loss": loss, "accuracy": accuracy} if self.has_accuracy else {"loss": loss}

    def _matched_to(self, net: Network, name: str) -> tuple[Floats, _core.Data | None]:
        """Check that the network suits the data. Return the targets, and any view in the core."""
        if net.dim != self.X.shape[1]:
            raise ValueError(f"{name} has {self.dim} features, but the network takes {net.dim}")
        outputs = net.outputs or 1
        if outputs not in self._matched_by_outputs:
            if self.loss.takes_classes:
                y = labels.positions(self.y, self.output_labels(net))
            elif outputs == (self.outputs or 1):
                y = self.y
            else:
                raise ValueError(
                    f"{name} with the {self.loss} loss and these targets needs a network with "
                    f"outputs={self.outputs}, not {net.outputs}"
                )
            columns = np.asarray(y, np.float64).reshape(len(self), -1)
            columns, native = np.ascontiguousarray(columns), None
            if isinstance(self.loss, CoreLoss):
                native = self.loss.native(self.X, columns, self.relative_weights)
            self._matched_by_outputs[outputs] = columns, native
        return self._matched_by_outputs[outputs]

    @property
    def probe_sample(self) -> "Dataset":
        return self

    @property
    def scoring_sample(self) -> "Dataset":
        return self

    @cached_property
    def _matched_by_outputs(self) -> dict[int, tuple[Floats, _core.Data | None]]:
        """A cache of the results of `_matched_to`, for each number of outputs."""
        return {}

    @cached_property
    def target_scale(self) -> float:
        """The natural size of a prediction: y's root mean square for a regression, or else 1."""
        if not self.loss.is_regression:
            return 1.0
        y = self.y.astype(np.float64, copy=False)
        return rms(y if self.relative_weights is None else y.T * np.sqrt(self.relative_weights))

    @property
    def loss_length(self) -> float:
        """The distance in f over which the loss bends."""
        return self.loss.length or self.target_scale or 1.0

    @cached_property
    def relative_weights(self) -> Floats | None:
        """The weights over their mean, so that L is the plain mean of these times ℓ; or None."""
        return None if self.weights is None else with_mean_one(self.weights)

    @property
    def weight_factors(self) -> Floats:
        """The relative weights, (n,), which are ones if there are no weights."""
        return np.ones(len(self)) if self.relative_weights is None else self.relative_weights

    @property
    def is_least_squares(self) -> bool:
        """Whether L is the plain mean of ½‖y − f‖², as the closed forms of linear flows assume."""
        return self.loss.is_quadratic and self.weights is None

    @cached_property
    def runs_in_core(self) -> bool:
        """Whether the core evaluates the loss, so that `native_for` has a view to give."""
        return isinstance(self.loss, CoreLoss)

    @cached_property
    def couples_samples(self) -> bool:
        """Whether L may be other than a mean of each sample's own loss."""
        return not self.loss.takes_classes and self.loss.couples_samples(
            self.y.astype(np.float64, copy=False).reshape(len(self), -1)
        )

    @cached_property
    def has_accuracy(self) -> bool:
        """Whether the targets are classes, signs or one-hot rows."""
        if self.classes is not None or self.loss.targets is Targets.SIGNS:
            return True
        return labels.are_one_hot(self.y)


def _standardised(train: Dataset, test: Dataset) -> tuple[Dataset, Dataset]:
    """Both sets, with their inputs standardised by the training set's mean and deviation."""
    mean, std = mean_and_std(train.X, train.relative_weights)
    # In a constant column, what centring leaves is rounding error, and becomes exactly 0.
    noise = np.where(is_constant(train.X), rounding_of(train.X), 0.0)
    # The stored scaling starts from the raw inputs, so it includes any earlier one.
    earlier_mean, earlier_std = train.scaling or (0.0, 1.0)
    scaling = (check.frozen(earlier_mean + earlier_std * mean), check.frozen(earlier_std * std))

    def scaled(data: Dataset) -> Dataset:
        centred = data.X - mean
        centred[np.abs(centred) <= noise] = 0
        return changed(data, X=(centred / std).astype(data.X.dtype), scaling=scaling)

    return scaled(train), scaled(test)


def _check_mapped(X: NDArray[Any]) -> None:
    """Refuse a memory-mapped X that cannot be read in place and is too large to copy."""
    if X.dtype not in (np.float32, np.float64) or not X.flags.c_contiguous:
        advice = "to be read in place it must be float32 or float64, in C order"
        check.fits_in_memory(f"a copy of X, which is {X.dtype},", 16.0 * X.size, advice)


def _checked_names(name: str, names: Any, count: int) -> tuple[str, ...]:
    listed = tuple(map(str, names if np.iterable(names) else [names]))
    if len(listed) != count:
        raise ValueError(f"{name} must list {count} names, not {len(listed)}")
    return listed
