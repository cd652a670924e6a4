"""The sizes and routes that suit a table's shape. Every method still trains on every row."""

import sys
from typing import Any, NamedTuple

import numpy as np

from ..data.dataset import Dataset
from ..models.network import Network
from ..runs.options import DEFAULT_RECORDS
from ..runs.records import log_times

# Work is in multiply-adds for one pass over the training rows. bench/tables.py times the result.
_ACTIVATION_WORK = 16
_FULL_WIDTH, _MOST_WORK = 2000, 1e8
_LESSER_WIDTHS, _MOST_WORK_IF_LARGE = (512, 256, 128), 5e7
_RECORDS_IF_LARGE = 26
_SMOOTH_TOL, _ROUGH_TOL, _LIMIT_TOL, _LEAST_TOL = 1e-4, 1e-3, 1e-5, 1e-7
_NATURAL_PREDICTIONS = 750  # in a batch; the exact step factorises a matrix of this order
_NATURAL_BATCH_IF_LARGE = 256


class Plan(NamedTuple):
    """A table is large if a pass over it at the full width would be too much work."""

    width: int
    is_large: bool

    @classmethod
    def of(cls, data: Dataset, width: int | None) -> "Plan":
        work_of_unit = len(data) * (data.dim + (data.outputs or 1) + _ACTIVATION_WORK)
        if _FULL_WIDTH * work_of_unit <= _MOST_WORK:
            return cls(_FULL_WIDTH if width is None else width, is_large=False)
        fitting = (n for n in _LESSER_WIDTHS if n * work_of_unit <= _MOST_WORK_IF_LARGE)
        return cls(next(fitting, _LESSER_WIDTHS[-1]) if width is None else width, is_large=True)

    @property
    def records(self) -> int:
        return _RECORDS_IF_LARGE if self.is_large else DEFAULT_RECORDS

    def recording(self, t: float, test: Dataset) -> dict[str, Any]:
        """What every dynamic is given. On a large table its bar shows from the start."""
        progress = True if self.is_large and sys.stderr.isatty() else None
        return {"record": log_times(t, self.records), "test": test, "progress": progress}

    def flow_tol(self, net: Network) -> float:
        """A smooth flow is within about 1/α² of the limit, and the tolerance must not hide that."""
        if net.activation.kinked:
            return _ROUGH_TOL
        loosest = _ROUGH_TOL if self.is_large else _SMOOTH_TOL
        return min(max(0.1 / net.alpha**2, _LEAST_TOL), loosest)

    def limit_tol(self, flow_tol: float) -> float:
        return flow_tol if self.is_large else min(flow_tol, _LIMIT_TOL)

    def flow_start(self, net: Network, tol: float) -> Network:
        """float32 takes half the time, and moves the predictions by about 1e-7·α."""
        if self.is_large and tol >= _ROUGH_TOL and net.alpha <= 10:
            return net.replace(theta=net.theta.astype(np.float32))
        return net

    def natural_route(self, data: Dataset) -> dict[str, Any]:
        """The method and the batch. With many classes, an exact step could afford few rows."""
        outputs = data.outputs or 1
        batch = max(_NATURAL_PREDICTIONS // outputs, 16)
        method = "kfac" if self.is_large and batch < _NATURAL_BATCH_IF_LARGE else "exact"
        if self.is_large:
            batch = _NATURAL_BATCH_IF_LARGE
        return {"method": method, "batch": batch if batch < len(data) else None}
