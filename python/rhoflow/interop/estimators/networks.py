"""A two-layer network as a regressor or a classifier."""

import math
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._base import checks as check
from ..._base.checks import Floats
from ..._base.stored import stored_as
from ...analysis.quantities import loss as loss_of
from ...data.dataset import Dataset
from ...models.activations import ActivationLike
from ...models.network import Network
from ...natural.gradient import natural_gradient
from ...runs.run import Run
from ...training.gradient_flow import gradient_flow
from ...training.optimizers import Adam
from ...training.sgd import sgd
from .penalised import PenalisedSteps
from .scaling import FLOATS, Scaling, seed_from

_EPOCHS, _LEAST_STEPS, _RECORDS = 20, 500, 3
_STEP, _CLASS_PENALTY, _TRIAL_PENALTY = 0.1, 0.02, 0.1


class _Trained(NamedTuple):
    final: Network
    losses: Floats
    steps: int

    @classmethod
    def of(cls, run: Run[Network]) -> "_Trained":
        return cls(run.final, run.loss, run.stats["steps"])


class _TwoLayer(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        width: int = 100,
        activation: ActivationLike = "relu",
        *,
        solver: str = "sgd",
        output_scale: float | None = None,
        t: float | None = None,
        step: float | None = None,
        batch: int = 64,
        penalty: float | None = None,
        scale: bool = True,
        random_state: Any = None,
    ) -> None:
        self.width = width
        self.activation = activation
        self.solver = solver
        self.output_scale = output_scale
        self.t = t
        self.step = step
        self.batch = batch
        self.penalty = penalty
        self.scale = scale
        self.random_state = random_state

    def _fit(self, X: Floats, y: NDArray[Any], loss: str) -> Self:
        solver = check.one_of("solver", self.solver, ("sgd", "flow", "natural"))
        width, seed = check.integer("width", self.width), seed_from(self.random_state)
        # Adam's updates are far above float32's rounding at the default α.
        dtype = np.float32 if solver == "sgd" and self.output_scale is None else np.float64
        self.scaling_ = Scaling.of_inputs(X, scale=check.flag("scale", self.scale))
        data = Dataset(self.scaling_.applied(X, dtype), y, loss=loss)
        net = Network.random(
            width,
            data.dim,
            self.activation,
            outputs=data.outputs,
            bias=True,
            b_std=0.5,
            centered=solver != "sgd" and width % 2 == 0,
            alpha=math.sqrt(width) if self.output_scale is None else self.output_scale,
            seed=seed,
            dtype=dtype,
        )
        if self.penalty is not None:
            self.penalty_ = check.non_negative("penalty", self.penalty)
        elif solver == "natural":
            self.penalty_ = 0.0
        elif loss == "square" and len(data) >= 10:
            train, test = data.split(test=0.2, seed=seed)
            trial = self._trained(net, train, _TRIAL_PENALTY, seed).final
            self.penalty_ = min(2 * loss_of(trial, test) / (data.outputs or 1), 1.0)
        else:
            self.penalty_ = _CLASS_PENALTY
        final, self.loss_curve_, self.n_iter_ = self._trained(net, data, self.penalty_, seed)
        self.network_ = final.in_float64()
        return self

    def _trained(self, net: Network, data: Dataset, penalty: float, seed: int) -> _Trained:
        pull = penalty * net.width / (len(data) * net.alpha**2)
        decay = {"a": pull, "w": pull * net.dim, "b": pull}
        if self.solver == "natural":
            return self._by_natural_gradient(net, data, decay, seed)
        if self.solver == "flow":
            t = 100.0 if self.t is None else self.t
            run = gradient_flow(net, data, t, tol=1e-2, weight_decay=decay, record=_RECORDS)
            return _Trained.of(run)

        batch = min(check.integer("batch", self.batch), len(data))
        step = _STEP if self.step is None else check.positive("step", self.step)
        steps = max(_EPOCHS * len(data) // batch, _LEAST_STEPS)
        end = step * steps if self.t is None else check.positive("t", self.t)
        run = sgd(
            net,
            data,
            end,
            step=step,
            batch=batch,
            order="shuffle",
            optimizer=Adam(0.9, 0.99),
            schedule=lambda t: np.maximum(1 - t / end, 0),
            rates={"w": 1 / math.sqrt(net.dim)},
            weight_decay=decay,
            seed=seed,
            record=_RECORDS,
        )
        return _Trained.of(run)

    def _by_natural_gradient(
        self, net: Network, data: Dataset, decay: dict[str, float], seed: int
    ) -> _Trained:
        batch = 1000 if len(data) > 1000 else None
        t = 5.0 if self.t is None else check.non_negative("t", self.t)
        step = 0.2 if self.step is None else check.positive("step", self.step)
        method = "kfac" if batch and net.theta.size > 2000 else "exact"
        plain = partial(natural_gradient, step=step, batch=batch, method=method, seed=seed)
        if not any(decay.values()):
            return _Trained.of(plain(net, data, t, record=_RECORDS))
        damping = plain(net, data, 0).stats["damping"]
        steps, count = PenalisedSteps(data, decay, damping, batch, seed), math.ceil(t / step - 1e-9)
        middle = steps.taken(net, count // 2, t / max(count, 1))
        final = steps.taken(middle, count - count // 2, t / max(count, 1))
        return _Trained(
            final, np.array([loss_of(each, data) for each in (net, middle, final)]), count
        )

    def _outputs(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.network_(
            self.scaling_.applied(validate_data(self, X, dtype=FLOATS, reset=False))
        )


@stored_as("estimators.TwoLayerRegressor")
class TwoLayerRegressor(MultiOutputMixin, RegressorMixin, _TwoLayer):  # type: ignore[misc]
    """A two-layer network under the square loss, on standardised targets.

    Args:
        width: N.
        activation: As for `Network`.
        solver: "sgd", with Adam and a step that falls to 0 along a line; "flow", the gradient flow;
            or "natural", natural gradient.
        output_scale: α, by default √N. In scikit-learn the name `alpha` means a penalty.
        t: The end time. By default 20 epochs, but at least 500 steps, for "sgd"; 100 for "flow";
            and 5 for "natural".
        step: For "sgd" and "natural".
        batch: For "sgd".
        penalty: L gains penalty/2n · Σ (a² + d‖w‖² + b²), a prior like the initial law. By default
            0.02 for classes; for regression, the noise variance, which a first fit estimates on a
            fifth of the rows. For "natural" it is 0, and the damping and the end time stand in.
        scale: Standardise the inputs.
        random_state: For the start and the batches.

    Attributes:
        network_: The `Network`, on the scaled inputs and targets.
        loss_curve_: Its training loss at the start, the middle and the end.
        penalty_: The one that was used.
        n_iter_: The steps taken.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, targets = validate_data(self, X, y, dtype=FLOATS, multi_output=True, y_numeric=True)
        self.target_scaling_ = Scaling.of_targets(targets)
        return self._fit(rows, self.target_scaling_.applied(targets), "square")

    def predict(self, X: ArrayLike) -> Floats:
        outputs = self._outputs(X)
        return self.target_scaling_.undone(outputs)


@stored_as("estimators.TwoLayerClassifier")
class TwoLayerClassifier(ClassifierMixin, _TwoLayer):  # type: ignore[misc]
    """A two-layer network under the softmax loss, with the arguments of `TwoLayerRegressor`."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, labels = validate_data(self, X, y, dtype=FLOATS)
        check_classification_targets(labels)
        self.classes_, numbers = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_[0]}, and needs two or more")
        return self._fit(rows, numbers, "softmax")

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        return np.asarray(log_softmax(self._outputs(X), axis=1))

    def predict_proba(self, X: ArrayLike) -> Floats:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self._outputs(X).argmax(axis=1)
        return np.asarray(self.classes_[best])
