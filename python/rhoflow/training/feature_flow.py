"""The exact gradient flow of a network in which only a moves, under the square loss.

Let Φ be the matrix of the units' values at the samples, and f₀ the predictions at the start. With λ
= rate·weight_decay, write a(t) = exp(−λt)·a₀ + δ(t)/α. Then the flow is

    ∂δ = rate·Φᵀu/n − λδ,    u = y − exp(−λt)·f₀ − Φ(mass·δ).

It is linear, and separates into the singular modes of the features (see `kernels.features`). With
the gain g(r) = (1 − exp(−rt))/r, a mode of singular value s has at time t the amount

    g(s² + λ)·(y − f₀) + (g(s² + λ) − exp(−λt)·g(s²))·f₀.
"""

import math
from typing import Any

import numpy as np

from .._base.checks import Floats
from ..data.dataset import Dataset
from ..kernels import features
from ..kernels.modes import EPS, gains, norm
from ..kernels.routes import FeatureRoute
from ..models.network import Network
from ..objectives import Data
from ..runs.closed_form import ClosedFormStepper
from ..runs.flows.clock import Clock
from ..runs.stepper import BlowUp, OutOfTolerance
from .motion import Motion

# The closed form is the default up to a factorisation of about 1,300 by 1,300, which takes about a
# second, and up to any number of samples at a width where it costs some tens of passes over them.
_MOST_WORK, _NARROW, _MOST_BYTES = 2.2e9, 256, 2**28
# Below this share of the largest mass, a particle's scaled feature drowns in the rounding of the
# others'. It then follows the residual without moving it, as one with no mass does.
_NEGLIGIBLE_MASS = 1e-20


def features_apply(net: Network, data: Data, motion: Motion, birth_death: float) -> bool:
    """Whether the flow is linear in a, so that `FeatureStepper` solves it."""
    return (
        isinstance(data, Dataset)
        and data.is_least_squares
        and features.only_a_moves(motion.rates)
        and birth_death == 0
        and net.native_ranks() is None
    )


def features_pay(net: Network, data: Dataset) -> bool:
    """Whether, by shape alone, the factorisation is small and cheap enough to be the default."""
    samples, columns = len(data), net.width + 2 * (net.outputs or 1)
    if features.factorisation_bytes(samples, columns) > _MOST_BYTES:
        return False
    return (
        min(samples, columns) <= _NARROW
        or features.factorisation_work(samples, columns) <= _MOST_WORK
    )


class FeatureStepper(ClosedFormStepper[Network, features.FeatureModes]):
    """Factorises the features once, in float64, and then gives the network at any time up to inf.

    It commits no state: a resumed run factorises again. It refuses a state that rounding leaves
    further off than `tol`.
    """

    def __init__(
        self,
        method: str,
        net: Network,
        data: Dataset,
        motion: Motion,
        clock: Clock,
        tol: float = math.inf,
    ) -> None:
        self.tol = tol
        self.method, self.net, self.data, self.clock = method, net, data, clock
        self.rate, self.decay = motion.rates[0], motion.rates[0] * motion.weight_decay[0]
        self.exact, outputs = net.in_float64(), net.outputs or 1
        features.check_memory(len(data), net.width + 2 * outputs)
        self.massless = net.mass <= _NEGLIGIBLE_MASS * net.mass.max()
        self.scales = np.where(self.massless, 0.0, np.sqrt(self.rate * net.mass))
        # The loads have columns for y − f₀, for f₀, and for the massless particles' features.
        self.residual_columns = slice(outputs)
        self.start_columns = slice(outputs, 2 * outputs)
        self.massless_columns = slice(2 * outputs, None)
        start_predictions = self.exact.predict_unchecked(data.X).reshape(len(data), outputs)
        columns = np.hstack([data.targets_for(net) - start_predictions, start_predictions])
        super().__init__(features.factorise(self.exact, data.X, self.scales, columns))
        self.error = 0.0

    def at(self, t: float) -> Network:
        reading, modes = self.clock(t), self.solution
        if reading == 0:
            self.error = 0.0
            return self.net
        shrink = math.exp(-self.decay * reading) if self.decay else 1.0
        with_decay = modes.gains(reading, self.decay)
        amounts = with_decay * modes.loads[:, self.residual_columns]
        amounts += (with_decay - shrink * modes.gains(reading, 0.0)) * modes.loads[
            :, self.start_columns
        ]

        change = self.rate * modes.weights(amounts)  # δ = rate·z/scale
        change[~self.massless] /= self.scales[~self.massless, None]
        change[self.massless] = self._massless_change(reading, amounts)
        theta = self.net.theta.copy()
        with np.errstate(over="ignore"):
            theta[:, self.net.layout.columns["a"]] = (
                shrink * self.exact.a_matrix + change / self.net.alpha
            )
        if not np.isfinite(theta).all():
            raise BlowUp(0.0, self.net, f"a is not finite in {self.net.dtype} at t = {t:g}")
        state = self.net.moved_to(theta)
        self.error = self._error(reading, state)
        if self.error > self.tol:
            raise OutOfTolerance(
                f"at t = {t:.6g} rounding in {state.dtype} leaves the predictions good to "
                f"{self.error:.1e}, not to tol={self.tol:g}. Raise tol, or give weight_decay"
            )
        return state

    def errors(self) -> dict[str, float]:
        """The root mean square error of the last state's predictions, relative to the targets'."""
        return {"prediction_error": self.error}

    def stats(self) -> dict[str, Any]:
        stats = {"steps": 0, "evaluations": 0, "route": FeatureRoute.NAME}
        if self.is_solved:
            stats |= {"evaluations": 1, "rank": self.solution.rank}  # one pass over the data
        return stats

    def advice(self) -> str:
        return (
            "A particle with no mass never comes to rest if its feature overlaps the last "
            "residual. Give weight_decay, or a smaller t."
        )

    def _massless_change(self, reading: float, amounts: Floats) -> Floats:
        """δ for the massless particles, which feel the residual but cannot reduce it."""
        modes = self.solution
        loads, outside = (
            modes.loads[:, self.massless_columns],
            modes.outside[:, self.massless_columns],
        )
        unlearned = modes.outside[:, self.residual_columns]
        # The residual that no mode can learn drives them for ever, in proportion to its overlap
        # with their features. An overlap no larger than its rounding error is taken to be 0.
        overlap = outside.T @ unlearned
        response = modes.values[:, None] * modes.gains(reading, self.decay)
        rounding = modes.cut * (
            np.linalg.norm(response * loads, axis=0) * norm(unlearned)
            + np.linalg.norm(outside, axis=0)
            * norm(response * modes.loads[:, self.residual_columns])
        )
        overlap[np.abs(overlap) <= rounding[:, None]] = 0
        with np.errstate(over="ignore"):
            overlap[overlap != 0] *= gains(self.decay, reading)
            return self.rate * (loads.T @ amounts + overlap)

    def _error(self, reading: float, state: Network) -> float:
        """The predictions' relative error, from the factorisation and from rounding f₀ and a."""
        modes = self.solution
        error = modes.error(self.residual_columns, reading, self.decay)
        precision_ratio = float(np.finfo(state.dtype).eps) / EPS
        sizes = [features.weight_norm(net, self.rate) for net in (self.net, state)]
        error += modes.rounding(sizes[0] + precision_ratio * sizes[1])
        return error / math.sqrt(state.outputs or 1) / (self.data.target_scale or 1.0)
