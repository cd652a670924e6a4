"""The mean-field limit as a stepper: it searches for an accurate cloud, and then follows it."""

import math
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._base.checks import Floats
from ..models.infinite_network import InfiniteNetwork
from ..models.network import Network
from ..objectives import Objective
from ..runs.driver import SECONDS_A_TURN
from ..runs.flows.refinement import FlowStepper
from ..runs.stepper import BlowUp, OutOfTolerance, Stepper
from .feature_flow import FeatureStepper

NetworkFlow: TypeAlias = FlowStepper[Network] | FeatureStepper

_CLOUDS = 8  # the number of independent clouds at each width
_STUDENT_T = 3.5  # a 99% interval is this many standard errors, at 7 degrees of freedom
_FIRST_WIDTH = 64
# The loss is far less sensitive than the predictions, so the clouds' flows begin with a tolerance
# of this many times tol. It is tightened while their error in the loss is over this share of tol.
_FIRST_FLOW_TOL, _FLOW_SHARE, _TIGHTENING = 10.0, 0.25, 2.0
_FINEST_FLOW_TOL, _COARSEST_FLOW_TOL = 1e-10, 1e-2


class _LossCurve(NamedTuple):
    """What the search keeps of one cloud's flow. The arrays have an entry for each record.

    Attributes:
        loss: The cloud's loss.
        step_bias: The loss of the next coarser path, less this loss. Its size exceeds the error
            that the time steps leave in this loss.
        evaluations: The number of evaluations of the velocity that the flow took.
    """

    loss: Floats
    step_bias: Floats
    evaluations: int


class MeanFieldStepper(Stepper[Network]):
    """Doubles the width until the clouds agree at all records, and then follows the central one.

    Args:
        model: The initial law.
        objective: What gives a cloud's loss.
        flow_from: Makes the stepper of a gradient flow, from its start and its tolerance.
        times: The times of the records.
        tol: The error allowed in the loss.
        max_width: The most particles in a cloud. It is rounded down to a power of two.
        seed: The seed that scrambles the quasi-Monte Carlo points.
    """

    method = "mean field"
    is_causal = False

    def __init__(
        self,
        model: InfiniteNetwork,
        objective: Objective,
        flow_from: Callable[[Network, float], NetworkFlow],
        times: list[float],
        tol: float,
        max_width: int,
        seed: int,
    ) -> None:
        self._model, self._objective, self._flow_from = model, objective, flow_from
        self._times, self._tol, self._seed = list(dict.fromkeys(times)), tol, seed
        self._widest = 2 ** (max_width.bit_length() - 1)
        self._width = min(_FIRST_WIDTH, self._widest // 4)
        flow_tol = _FIRST_FLOW_TOL * tol / objective.scale**2
        self._flow_tol = min(max(flow_tol, _FINEST_FLOW_TOL), _COARSEST_FLOW_TOL)
        # The flow that is being stepped. This first one only checks the settings.
        self._flow = flow_from(model.quadrature(2, seed=0), self._flow_tol)
        self._curves: list[_LossCurve] = []  # of all the clouds so far, in the order of the search
        self._curves_used = 0  # a resumed search uses the saved ones before it runs any more
        self._loss_errors: dict[float, float] = {}  # by time, once the search has ended
        self._loss_error = math.inf  # of the state that was last given
        self._search: Iterator[bool] = self._search_widths()

    def advance(self, t: float, seconds: float) -> bool:
        is_searching = next(self._search, False)
        return not is_searching and self._flow.advance(t, seconds)

    def at(self, t: float) -> Network:
        self._loss_error = self._loss_errors.get(t, math.inf)
        return self._flow.at(t)

    def errors(self) -> dict[str, float]:
        return self._flow.errors() | {"loss_error": self._loss_error}

    def state(self) -> dict[str, Any]:
        return {"times": np.array(self._times), "flows": list(map(tuple, self._curves))}

    def restore(self, state: dict[str, Any]) -> None:
        """The width that is needed depends on the records, so with others the search restarts."""
        if np.array_equal(state.get("times", []), self._times):
            self._curves = [_LossCurve(*curve) for curve in state["flows"]]

    def progress(self) -> float:
        """The number of clouds is not known beforehand, so this is the current cloud's progress."""
        return self._flow.progress()

    def stats(self) -> dict[str, Any]:
        own = self._flow.stats() if self._loss_errors else {"steps": 0}
        evaluations = sum(curve.evaluations for curve in self._curves)
        return own | {"evaluations": evaluations, "width": self._width, "seed": self._seed}

    def advice(self) -> str:
        return self._flow.advice()

    def _search_widths(self) -> Iterator[bool]:
        """Yields True after each piece of work, and ends with the chosen cloud in `_flow`."""
        rng, means = np.random.default_rng(self._seed), []
        while True:
            seeds = rng.integers(2**63, size=_CLOUDS)
            starts = [self._model.quadrature(self._width, seed=int(seed)) for seed in seeds]
            curves = []
            for start in starts:
                try:
                    curves.append((yield from self._next_curve(start)))
                except (BlowUp, OutOfTolerance):
                    # The driver then follows this cloud to the same failure, and so can report the
                    # records that come before it.
                    self._choose(start, np.full(len(self._times), math.inf))
                    return
            losses = np.array([curve.loss for curve in curves])
            # An error of the steps that differs from cloud to cloud is part of the losses' spread.
            step_bias = np.abs(np.mean([curve.step_bias for curve in curves], axis=0))
            if step_bias.max() > _FLOW_SHARE * self._tol and self._flow_tol > _FINEST_FLOW_TOL:
                self._flow_tol = max(self._flow_tol / _TIGHTENING, _FINEST_FLOW_TOL)
                continue
            means.append(losses.mean(axis=0))
            if len(means) >= 3:
                central = int(np.abs(losses - means[-1]).max(axis=1).argmin())
                noise = _STUDENT_T * losses.std(axis=0, ddof=1) / np.sqrt(_CLOUDS)
                # A bias proportional to 1/N is a third of its change since N/4. Half of that change
                # leaves a margin.
                bias = np.abs(means[-1] - means[-3]) / 2
                errors = _largest_nearby(noise + bias + step_bias) + np.abs(
                    losses[central] - means[-1]
                )
                if errors.max() <= self._tol or self._width == self._widest:
                    self._choose(starts[central], errors)
                    return
            self._width *= 2

    def _next_curve(self, start: Network) -> Generator[bool, None, _LossCurve]:
        """Follow one cloud through all the records, unless a saved state has its curve already."""
        if self._curves_used == len(self._curves):
            flow = self._flow = self._flow_from(start, self._flow_tol)
            losses, biases = np.zeros((2, len(self._times)))
            for record, t in enumerate(self._times):
                while not flow.advance(t, SECONDS_A_TURN):
                    yield True
                losses[record] = self._loss(flow.at(t))
                coarser = flow.coarser() if isinstance(flow, FlowStepper) else None
                if coarser is not None:
                    biases[record] = self._loss(coarser) - losses[record]
                yield True
            self._curves.append(_LossCurve(losses, biases, flow.stats()["evaluations"]))
        self._curves_used += 1
        return self._curves[self._curves_used - 1]

    def _loss(self, net: Network) -> float:
        loss = self._objective.score(net)["loss"]
        if not math.isfinite(loss):
            raise BlowUp(0.0, net)
        return loss

    def _choose(self, start: Network, loss_errors: Floats) -> None:
        """Make this cloud's flow the one that the driver records, with these errors in its loss."""
        self._flow = self._flow_from(start, self._flow_tol)
        self._loss_errors = dict(zip(self._times, loss_errors.tolist(), strict=True))


def _largest_nearby(errors: Floats) -> Floats:
    """Each error raised to the largest at nearby records, since an estimate may pass through 0."""
    reach = max(1, len(errors) // 20)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(errors, reach), 2 * reach + 1)
    return np.asarray(windows.max(axis=1))
