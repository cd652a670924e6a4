"""The limit N = ∞: the flow of a quadrature of the initial law, refined until it is accurate."""

import dataclasses
import time
from typing import Any, Unpack

import numpy as np

from .. import _checks as check
from .._checks import Floats
from ..infinite import InfiniteNetwork
from ..network import Network
from ..objectives import Data, objective_of
from ..run import Run, ToleranceError
from .flow import FlowOptions, gradient_flow

_COPIES = 8
_STUDENT_T = 3.5  # its 99% point, for 7 degrees of freedom
_FIRST_WIDTH = 64
_WATCHING = ("observe", "until", "keep")  # options that leave the path as it is


def mean_field(
    model: InfiniteNetwork,
    data: Data,
    t: float,
    *,
    tol: float = 1e-3,
    max_width: int | None = None,
    seed: int = 0,
    test: Data | None = None,
    **options: Unpack[FlowOptions],
) -> Run[Network]:
    """Solve the distributional PDE from the model's law, within `tol` in the loss at each record.

    It runs eight independent clouds of quasi-Monte Carlo particles, doubling their width as needed,
    and returns the run nearest to their mean. `run["loss_error"]` adds that distance, the mean's
    99% interval and its bias. `run.stats["width"]` is the width reached.

    Args:
        model: The initial law.
        data: A data set, or a population that has exact formulas.
        t: The end time.
        tol: The absolute error allowed in the loss.
        max_width: The most particles in a cloud: by default 2²⁰ on a data set, 2¹⁴ on a population.
        seed: For the scrambling of the particles.
        test: Data on which to record "test_loss" as well.
        options: As for `gradient_flow`.

    Raises:
        ToleranceError: `max_width` particles are not enough. Its `.run` is the best one found.
    """
    check.keywords(options, FlowOptions.__optional_keys__)
    check.instance("model", model, InfiniteNetwork)
    objective = objective_of(model._template, data)
    tol = check.positive("tol", tol)
    started = time.perf_counter()
    finite = objective.rows > 0
    widest = check.integer(
        "max_width", (2**20 if finite else 2**14) if max_width is None else max_width, 16
    )
    widest = 2 ** (widest.bit_length() - 1)
    rng = np.random.default_rng(check.seed(seed))
    # A prediction error δ moves the loss by up to δ times the residual.
    flow_tol = min(max(tol / (10 * objective.scale**2), 1e-10), 1e-3)
    path: dict[str, Any] = {name: value for name, value in options.items() if name not in _WATCHING}

    means: list[Floats] = []
    width, evaluations = min(_FIRST_WIDTH, widest // 4), 0
    while True:
        starts = [model.quadrature(width, seed=int(s)) for s in rng.integers(2**63, size=_COPIES)]
        runs = [gradient_flow(start, data, t, tol=flow_tol, **path) for start in starts]
        evaluations += sum(run.stats["evaluations"] for run in runs)
        losses = np.array([run.loss for run in runs])
        means.append(losses.mean(axis=0))
        best = int(np.abs(losses - means[-1]).max(axis=1).argmin())
        if len(means) >= 3:
            noise = _STUDENT_T * losses.std(axis=0, ddof=1) / np.sqrt(_COPIES)
            # A bias in 1/N is a third of its change since N/4.
            bias = np.abs(means[-1] - means[-3]) / 2
            error = (
                _widened(noise + bias)
                + np.abs(losses[best] - means[-1])
                + flow_tol * objective.scale**2
            )
            if error.max() <= tol or width == widest:
                break
        width *= 2

    run = runs[best]
    if test is not None or len(path) < len(options):
        run = gradient_flow(starts[best], data, t, tol=flow_tol, test=test, **options)
        error = error[: len(run.times)]

    stats = {
        "width": width,
        "evaluations": evaluations,
        "seconds": time.perf_counter() - started,
        "seed": seed,
    }
    run = dataclasses.replace(
        run,
        method="mean field",
        series={**run.series, "loss_error": error},
        stats=run.stats | stats,
    )
    if error.max() > tol:
        raise ToleranceError(
            f"with {width:,} particles the loss is good to {error.max():.1e}, not to tol={tol:g}; "
            "raise tol or max_width, or see rf.reduced. The run is in this exception's .run",
            run,
        )
    return run


def _widened(errors: Floats) -> Floats:
    """The largest among nearby records, since an error passes through zero now and then."""
    reach = max(1, len(errors) // 20)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(errors, reach), 2 * reach + 1)
    return np.asarray(windows.max(axis=1))
