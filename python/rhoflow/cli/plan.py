"""Chooses the width, tolerances and routes that suit a table's size.

Every method still trains on every sample, however large the table is.
"""

import sys
from typing import Any, NamedTuple

import numpy as np

from ..data.dataset import Dataset
from ..models.network import Network
from ..runs.options import DEFAULT_RECORDS
from ..runs.records import log_times

# Work is in multiply-adds for one pass over the training samples. bench/tables.py times the result.
_ACTIVATION_WORK = 16  # of one unit on one sample
_FULL_WIDTH, _MOST_WORK = 2000, 1e8  # a table that needs more work at this width is large
_LESSER_WIDTHS, _MOST_WORK_IF_LARGE = (512, 256, 128), 5e7
_RECORDS_IF_LARGE = 26

# The flows' tolerances. The rough one is for kinked activations and for large tables.
_SMOOTH_TOL, _ROUGH_TOL, _LIMIT_TOL, _LEAST_TOL = 1e-4, 1e-3, 1e-5, 1e-7
_SHARE_OF_DISTANCE = 0.1  # a smooth flow's tolerance, over its distance from the kernel limit
_MOST_ALPHA_FOR_FLOAT32 = 10

# Natural gradient's exact step factorises a matrix whose order is the predictions in a batch.
_NATURAL_PREDICTIONS, _LEAST_NATURAL_BATCH = 750, 16
_NATURAL_BATCH_IF_LARGE = 256


def output_count(data: Dataset) -> int:
    """The number of predictions for each sample."""
    return 1 if data.outputs is None else data.outputs


class Plan(NamedTuple):
    """The choices for one table.

    Attributes:
        width: The number of particles.
        is_large: Whether a pass over the table at the full width would be too much work.
    """

    width: int
    is_large: bool

    @classmethod
    def of(cls, data: Dataset, width: int | None) -> "Plan":
        """The plan for this training set. `width` is the user's choice, or None."""
        work_of_unit = len(data) * (data.dim + output_count(data) + _ACTIVATION_WORK)
        if _FULL_WIDTH * work_of_unit <= _MOST_WORK:
            return cls(_FULL_WIDTH if width is None else width, is_large=False)
        fitting = (n for n in _LESSER_WIDTHS if n * work_of_unit <= _MOST_WORK_IF_LARGE)
        return cls(next(fitting, _LESSER_WIDTHS[-1]) if width is None else width, is_large=True)

    @property
    def records(self) -> int:
        return _RECORDS_IF_LARGE if self.is_large else DEFAULT_RECORDS

    def recording(self, t: float, test: Dataset) -> dict[str, Any]:
        """The keywords that every dynamic is given: the record times, the test set and the bar.

        On a large table the progress bar shows from the start.
        """
        progress = True if self.is_large and sys.stderr.isatty() else None
        return {"record": log_times(t, self.records), "test": test, "progress": progress}

    def flow_tol(self, net: Network) -> float:
        """The tolerance of the gradient flow from this network.

        A smooth flow is within about 1/α² of the kernel limit, and its error must not hide that.
        """
        if net.activation.kinked:
            return _ROUGH_TOL
        loosest = _ROUGH_TOL if self.is_large else _SMOOTH_TOL
        return min(max(_SHARE_OF_DISTANCE / net.alpha**2, _LEAST_TOL), loosest)

    def limit_tol(self, flow_tol: float) -> float:
        """The tolerance of the kernel limit, given the tightest of the flows' tolerances."""
        return flow_tol if self.is_large else min(flow_tol, _LIMIT_TOL)

    def flow_start(self, net: Network, tol: float) -> Network:
        """The flow's start, in float32 if the table is large and the tolerance allows it.

        float32 takes half the time, and moves the predictions by about 1e-7·α.
        """
        if self.is_large and tol >= _ROUGH_TOL and net.alpha <= _MOST_ALPHA_FOR_FLOAT32:
            return net.replace(theta=net.theta.astype(np.float32))
        return net

    def natural_route(self, data: Dataset) -> dict[str, Any]:
        """The `method` and the `batch` of natural gradient.

        With many classes an exact step could afford only a few samples, so a large table then gets
        K-FAC.
        """
        batch = max(_NATURAL_PREDICTIONS // output_count(data), _LEAST_NATURAL_BATCH)
        method = "kfac" if self.is_large and batch < _NATURAL_BATCH_IF_LARGE else "exact"
        if self.is_large:
            batch = _NATURAL_BATCH_IF_LARGE
        return {"method": method, "batch": batch if batch < len(data) else None}
