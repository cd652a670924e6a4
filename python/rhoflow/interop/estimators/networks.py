"""A two-layer network as a scikit-learn regressor or classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from ..._base.checks import Floats
from ..._base.stored import stored_as
from .network_training import NetworkEstimator, has_sgd_solver
from .samples import Samples
from .scaling import FLOATS


@stored_as("estimators.TwoLayerRegressor")
class TwoLayerRegressor(MultiOutputMixin, RegressorMixin, NetworkEstimator):  # type: ignore[misc]
    """A scikit-learn regressor that trains a two-layer network under the square loss.

    The targets are standardised for the fit, and predictions are in the targets' own units.

    Args:
        width: The number N of hidden units.
        activation: As for `Network`.
        solver: "sgd" is Adam, with a step that falls linearly to 0. "flow" is the gradient flow.
            "natural" is natural gradient.
        output_scale: The scale α, by default √N. It is not called `alpha`, since in scikit-learn
            that name means a penalty.
        t: The time at which training stops. For "sgd" the default is the time of 20 epochs, or of
            500 steps if that is longer. It is 100 for "flow", and 5 for "natural".
        step: The step size, by default 0.1 for "sgd" and 0.2 for "natural". "flow" ignores it.
        batch: The number of samples in a step of "sgd". The other solvers ignore it.
        penalty: Adds penalty/2n · Σ (a² + d‖w‖² + b²) to the loss, which is a Gaussian prior like
            the initial law. For a regression the default is the noise variance, which a first fit
            estimates on a held-out fifth of the samples. For classes, or fewer than 10 samples, it
            is 0.02. For "natural" it is 0, since the damping and the end time limit the fit.
        scale: Whether to standardise the inputs.
        random_state: The source of the seed for the initial weights and the batches.

    Attributes:
        network_: The trained `Network`, which works on the scaled inputs and targets.
        loss_curve_: The training loss at the start, the middle and the end. After `partial_fit`
            it is the loss on that call's rows, before and after the pass.
        penalty_: The penalty that was used.
        n_iter_: The number of steps taken.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train a new network on the inputs X, (n, d), and the targets y, (n,) or (n, c).

        A row with the `sample_weight` k counts as k rows, also against the penalty.
        """
        inputs, targets = validate_data(self, X, y, dtype=FLOATS, multi_output=True, y_numeric=True)
        return self._fit(Samples.of(inputs, targets, sample_weight), "square")

    @available_if(has_sgd_solver)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Go on training by one pass over these rows, which may be new or may be the same again."""
        is_first = not hasattr(self, "network_")
        inputs, targets = validate_data(
            self, X, y, dtype=FLOATS, multi_output=True, y_numeric=True, reset=is_first
        )
        return self._partial_fit(Samples.of(inputs, targets, sample_weight), "square")

    def predict(self, X: ArrayLike) -> Floats:
        """The predicted targets for the rows of X, (n,) or (n, c)."""
        outputs = self._outputs(X)
        return self.target_scaling_.undone(outputs)


@stored_as("estimators.TwoLayerClassifier")
class TwoLayerClassifier(ClassifierMixin, NetworkEstimator):  # type: ignore[misc]
    """A scikit-learn classifier that trains a two-layer network under the softmax loss.

    It has the arguments and the attributes of `TwoLayerRegressor`.

    Attributes:
        classes_: The class labels in sorted order, which is the order of the network's outputs.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train a new network on the inputs X, (n, d), and the class labels y, (n,).

        A row with the `sample_weight` k counts as k rows, also against the penalty.
        """
        inputs, labels = validate_data(self, X, y, dtype=FLOATS)
        check_classification_targets(labels)
        classes, numbers = np.unique(labels, return_inverse=True)
        samples = Samples.of(inputs, numbers, sample_weight)
        present, numbers = np.unique(samples.y, return_inverse=True)  # a class may have no weight
        self.classes_ = classes[present]
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_[0]}, and needs two or more")
        return self._fit(samples._replace(y=numbers), "softmax")

    @available_if(has_sgd_solver)  # type: ignore[untyped-decorator]
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Go on training by one pass over these rows. The first call needs all the `classes`."""
        is_first = not hasattr(self, "network_")
        inputs, labels = validate_data(self, X, y, dtype=FLOATS, reset=is_first)
        check_classification_targets(labels)
        if is_first:
            if classes is None or len(np.unique(classes)) < 2:
                raise ValueError("the first call of partial_fit needs classes, with two or more")
            self.classes_ = np.unique(classes)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes must stay {self.classes_.tolist()}, not be {classes!r}")
        if unknown := set(labels.tolist()) - set(self.classes_.tolist()):
            raise ValueError(f"y has the label {unknown.pop()!r}, which is not among the classes")
        numbers = np.searchsorted(self.classes_, labels)
        return self._partial_fit(Samples.of(inputs, numbers, sample_weight), "softmax")

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """The logarithm of each class's probability for the rows of X, (n, classes)."""
        return np.asarray(log_softmax(self._outputs(X), axis=1))

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each class for the rows of X, (n, classes)."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The label of the most probable class for each row of X, (n,)."""
        best = self._outputs(X).argmax(axis=1)
        return np.asarray(self.classes_[best])
