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

_PILOTS = 8
_STUDENT_T = 3.5  # its 99% point, for 7 degrees of freedom
_FIRST_WIDTH = 512
_PATH_OPTIONS = ("schedule", "weight_decay", "rates", "sphere", "birth_death", "record")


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

    The states are networks of `run.stats["width"]` quasi-Monte Carlo particles. The error estimate,
    `run["loss_error"]`, comes from eight independent runs at an eighth of that width.

    Args:
        model: The initial law.
        data: A data set, or a population that has exact formulas.
        t: The end time.
        tol: The absolute error allowed in the loss.
        max_width: The most particles to use: by default 2²⁰ on a data set, 2¹⁵ on a population.
        seed: For the scrambling of the particles.
        test: Data on which to record "test_loss" as well.
        options: As for `gradient_flow`.

    Raises:
        ToleranceError: `max_width` particles are not enough. Its `.run` is the best one found.
    """
    check.keywords(options, FlowOptions.__optional_keys__)
    check.instance("model", model, InfiniteNetwork)
    objective, tol, started = (
        objective_of(model.template, data),
        check.positive("tol", tol),
        time.perf_counter(),
    )
    finite = objective.rows > 0
    widest = check.integer(
        "max_width", (2**20 if finite else 2**15) if max_width is None else max_width, 16
    )
    widest = 2 ** (widest.bit_length() - 1)
    seeds = iter(np.random.default_rng(check.seed(seed)).integers(2**63, size=1024).tolist())
    # A prediction error δ moves the loss by up to δ times the residual.
    flow_tol = min(max(tol / (4 * objective.scale**2), 1e-10), 1e-3)
    path: dict[str, Any] = {name: value for name, value in options.items() if name in _PATH_OPTIONS}
    evaluations = 0

    def solve(width: int, **more: Any) -> Run[Network]:
        nonlocal evaluations
        run = gradient_flow(
            model.quadrature(width, seed=next(seeds)), data, t, tol=flow_tol, **more
        )
        evaluations += run.stats["evaluations"]
        return run

    width = min(_FIRST_WIDTH, widest)
    while True:
        pilots = np.array(
            [
                solve(width // _PILOTS, **path, progress=options.get("progress")).loss
                for _ in range(_PILOTS)
            ]
        )
        error = _STUDENT_T * _widened(pilots.std(axis=0, ddof=1)) / np.sqrt(_PILOTS)
        error += flow_tol * objective.scale**2
        if error.max() <= tol or width == widest:
            run = solve(width, test=test, **options)
            kept = len(run.times)
            # The bias falls as 1/N, or at worst as 1/√N, when this is a little over all of it.
            error = error[:kept] + 0.6 * _widened(np.abs(run.loss - pilots.mean(axis=0)[:kept]))
            if error.max() <= tol or width == widest:
                break
        width = min(width * (4 if error.max() > 4 * tol else 2), widest)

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
