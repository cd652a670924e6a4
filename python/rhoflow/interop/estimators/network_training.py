"""What the two-layer regressor and classifier share: their arguments, and how they train."""

import math
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._base import checks as check
from ..._base.checks import Floats
from ...analysis.quantities import loss as loss_of
from ...data.dataset import Dataset
from ...data.losses import checked_loss
from ...models.activations import ActivationLike
from ...models.network import Network
from ...natural.gradient import natural_gradient
from ...runs.run import Run
from ...training.gradient_flow import gradient_flow
from ...training.motion import Motion
from ...training.optimizers import Adam
from ...training.sgd import sgd
from .penalised_steps import PenalisedSteps
from .samples import Samples
from .scaling import FLOATS, Scaling, Summary, seed_from
from .streaming import Pass, Stream

_RECORDS = 3  # the loss is recorded at the start, the middle and the end
_BIAS_STD = 0.5  # the standard deviation of the initial biases

# The default penalty of a regression is the noise variance. A trial fit with `_TRIAL_PENALTY`
# estimates that on held-out samples. Classes, and too few samples, get `_FIXED_PENALTY`.
_TRIAL_PENALTY, _HELD_OUT_SHARE, _LEAST_TRIAL_SAMPLES = 0.1, 0.2, 10
_FIXED_PENALTY = 0.02

# The defaults of each solver. They assume inputs and targets of a size near 1.
_SGD_STEP, _EPOCHS, _LEAST_STEPS = 0.1, 20, 500
_ADAM = Adam(0.9, 0.99)
_FLOW_TIME, _FLOW_TOLERANCE = 100.0, 1e-2  # a fit needs a good end point, not an exact path
_NATURAL_TIME, _NATURAL_STEP = 5.0, 0.2
# A natural step uses at most this many samples. On such batches, a network with more parameters
# than `_MOST_EXACT_PARAMETERS` takes K-FAC's cheaper approximate step.
_NATURAL_BATCH, _MOST_EXACT_PARAMETERS = 1000, 2000


class _Trained(NamedTuple):
    """The result of training: the network, its losses at the records, and the steps taken."""

    final: Network
    losses: Floats
    steps: int

    @classmethod
    def of(cls, run: Run[Network]) -> "_Trained":
        return cls(run.final, run.loss, run.stats["steps"])


class NetworkEstimator(BaseEstimator):  # type: ignore[misc]
    """The base of the two-layer estimators. `TwoLayerRegressor` documents the arguments."""

    _stream: Stream | None = None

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

    def _fit(self, samples: Samples, loss: str) -> Self:
        """Scale the data, choose the penalty, train a network, and set the fitted attributes."""
        solver = check.one_of("solver", self.solver, ("sgd", "flow", "natural"))
        seed = seed_from(self.random_state)
        stream = _stream_after(None, samples, loss, seed)
        data = self._scaled_data(stream, samples, loss)
        net = self._first_network(data, seed)
        if self.penalty is not None:
            self.penalty_ = check.non_negative("penalty", self.penalty)
        elif solver == "natural":
            self.penalty_ = 0.0
        elif data.loss.is_quadratic and len(data) >= _LEAST_TRIAL_SAMPLES:
            train, test = data.split(test=_HELD_OUT_SHARE, seed=seed)
            trial = self._trained(net, train, _TRIAL_PENALTY, seed).final
            # Twice the square loss is the mean squared error. The targets' own variance is 1.
            self.penalty_ = min(2 * loss_of(trial, test) / (data.outputs or 1), 1.0)
        else:
            self.penalty_ = _FIXED_PENALTY
        final, self.loss_curve_, self.n_iter_ = self._trained(net, data, self.penalty_, seed)
        self._keep(final, stream)
        return self

    def _partial_fit(self, samples: Samples, loss: str) -> Self:
        """Take one pass of Adam over the samples, from the network so far or from a new one."""
        is_first = not hasattr(self, "network_")
        if self._stream is None and not is_first:
            raise ValueError("this estimator was fitted by rhoflow 0.2.0; fit it again to go on")
        seed = seed_from(self.random_state) if self._stream is None else self._stream.seed
        stream = _stream_after(self._stream, samples, loss, seed)
        data = self._scaled_data(stream, samples, loss)
        if is_first:
            net, steps, penalty = self._first_network(data, seed), 0, _FIXED_PENALTY
        else:
            net = self.network_.replace(theta=self.network_.theta.astype(data.X.dtype))
            steps, penalty = self.n_iter_, self.penalty_
        if self.penalty is not None:
            penalty = check.non_negative("penalty", self.penalty)
        motion = Motion.of(net, _sgd_rates(net), _decay(net, penalty, stream.inputs.weight))
        step = _SGD_STEP if self.step is None else check.positive("step", self.step)
        one_pass = Pass(_ADAM, motion, step, check.integer("batch", self.batch), seed)
        final, self.n_iter_, moments = one_pass.taken(net, data, steps, stream.moments)
        self.penalty_ = penalty
        self.loss_curve_ = np.array([loss_of(net, data), loss_of(final, data)])
        self._keep(final, stream._replace(moments=moments))
        return self

    def _scalings(self, stream: Stream) -> tuple[Scaling, Scaling | None]:
        """The scalings of the inputs and of any real targets, from their statistics so far."""
        inputs = Scaling.of_inputs(stream.inputs, scale=check.flag("scale", self.scale))
        return inputs, None if stream.targets is None else Scaling.of_targets(stream.targets)

    def _scaled_data(self, stream: Stream, samples: Samples, loss: str) -> Dataset:
        # At the default α, Adam's updates are far above float32's rounding, so float32 is safe.
        dtype = np.float32 if self.solver == "sgd" and self.output_scale is None else np.float64
        of_inputs, of_targets = self._scalings(stream)
        X, weights = of_inputs.applied(samples.X, dtype), samples.weights
        if of_targets is None:
            classes = np.arange(len(self.classes_))
            return Dataset(X, samples.y, loss=loss, classes=classes, weights=weights)
        return Dataset(X, of_targets.applied(samples.y), loss=loss, weights=weights)

    def _first_network(self, data: Dataset, seed: int) -> Network:
        width = check.integer("width", self.width)
        return Network.random(
            width,
            data.dim,
            self.activation,
            outputs=data.outputs,
            bias=True,
            b_std=_BIAS_STD,
            centered=self.solver != "sgd" and width % 2 == 0,
            alpha=math.sqrt(width) if self.output_scale is None else self.output_scale,
            seed=seed,
            dtype=data.X.dtype,
        )

    def _keep(self, trained: Network, stream: Stream) -> None:
        """Make this network the fitted one, with the scalings that it was trained under."""
        self.network_, self._stream = trained.in_float64(), stream
        self.scaling_, of_targets = self._scalings(stream)
        if of_targets is not None:
            self.target_scaling_ = of_targets

    def _trained(self, net: Network, data: Dataset, penalty: float, seed: int) -> _Trained:
        """Train `net` on the data with the chosen solver."""
        count = len(data) if data.weights is None else float(data.weights.sum())
        decay = _decay(net, penalty, count)
        if self.solver == "natural":
            return self._by_natural_gradient(net, data, decay, seed)
        if self.solver == "flow":
            t = _FLOW_TIME if self.t is None else self.t
            run = gradient_flow(
                net, data, t, tol=_FLOW_TOLERANCE, weight_decay=decay, record=_RECORDS
            )
            return _Trained.of(run)
        return self._by_sgd(net, data, decay, seed)

    def _by_sgd(self, net: Network, data: Dataset, decay: dict[str, float], seed: int) -> _Trained:
        batch = min(check.integer("batch", self.batch), len(data))
        step = _SGD_STEP if self.step is None else check.positive("step", self.step)
        steps = max(_EPOCHS * len(data) // batch, _LEAST_STEPS)
        end = step * steps if self.t is None else check.positive("t", self.t)
        run = sgd(
            net,
            data,
            end,
            step=step,
            batch=batch,
            order="shuffle",
            optimizer=_ADAM,
            schedule=lambda t: np.maximum(1 - t / end, 0),
            rates=_sgd_rates(net),
            weight_decay=decay,
            seed=seed,
            record=_RECORDS,
        )
        return _Trained.of(run)

    def _by_natural_gradient(
        self, net: Network, data: Dataset, decay: dict[str, float], seed: int
    ) -> _Trained:
        batch = _NATURAL_BATCH if len(data) > _NATURAL_BATCH else None
        t = _NATURAL_TIME if self.t is None else check.non_negative("t", self.t)
        step = _NATURAL_STEP if self.step is None else check.positive("step", self.step)
        is_large = batch is not None and net.theta.size > _MOST_EXACT_PARAMETERS
        method = "kfac" if is_large else "exact"
        unpenalised = partial(natural_gradient, step=step, batch=batch, method=method, seed=seed)
        if not any(decay.values()):
            return _Trained.of(unpenalised(net, data, t, record=_RECORDS))
        # `natural_gradient` has no weight decay. A run of no length only finds its default damping.
        damping = unpenalised(net, data, 0).stats["damping"]
        steps = PenalisedSteps(data, decay, damping, batch, seed)
        count = math.ceil(t / step - 1e-9)  # the margin keeps rounding from adding a step
        middle = steps.taken(net, count // 2, t / max(count, 1))
        final = steps.taken(middle, count - count // 2, t / max(count, 1))
        return _Trained(
            final, np.array([loss_of(each, data) for each in (net, middle, final)]), count
        )

    def _outputs(self, X: ArrayLike) -> Floats:
        """The fitted network's outputs for the user's unscaled inputs."""
        check_is_fitted(self)
        return self.network_(
            self.scaling_.applied(validate_data(self, X, dtype=FLOATS, reset=False))
        )


def has_sgd_solver(estimator: NetworkEstimator) -> bool:
    """Whether the estimator has `partial_fit`. scikit-learn shows this error's text if not."""
    if estimator.solver != "sgd":
        raise AttributeError(f"partial_fit needs solver='sgd', not {estimator.solver!r}")
    return True


def _stream_after(earlier: Stream | None, samples: Samples, loss: str, seed: int) -> Stream:
    """The stream once these samples have been counted in."""
    inputs = Summary.of(samples.X, samples.weights)
    targets = None if checked_loss(loss).takes_classes else Summary.of(samples.y, samples.weights)
    if earlier is None:
        return Stream(inputs, targets, None, seed)
    if targets is not None and earlier.targets is not None:
        shape, earlier_shape = np.shape(targets.mean), np.shape(earlier.targets.mean)
        if shape != earlier_shape:
            raise ValueError(f"each row of y has the shape {shape}, but had {earlier_shape} before")
        targets = targets.after(earlier.targets)
    return earlier._replace(inputs=inputs.after(earlier.inputs), targets=targets)


def _decay(net: Network, penalty: float, count: float) -> dict[str, float]:
    """The weight decay for the term penalty/2n · Σ (a² + d‖w‖² + b²), where n is `count`.

    It is that term's gradient in the velocity's units, which are N/α² times those of the loss's.
    """
    strength = penalty * net.width / (count * net.alpha**2)
    return {"a": strength, "w": strength * net.dim, "b": strength}


def _sgd_rates(net: Network) -> dict[str, float]:
    """Adam moves each weight by about its rate, so this makes that in proportion to w's start."""
    return {"w": 1 / math.sqrt(net.dim)}
