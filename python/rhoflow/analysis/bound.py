"""Measures how far SGD is from its mean-field limit, over widths, steps and dimensions."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._base import checks as check
from .._base.arrays import rms
from .._base.progress import Progress
from .._base.stored import stored_as
from ..data.dataset import Dataset
from ..models.infinite_network import InfiniteNetwork
from ..objectives import Data
from ..training.gradient_flow import gradient_flow
from ..training.sgd import sgd

if TYPE_CHECKING:
    from pandas import DataFrame

# For each error, the variables whose exponents are fitted.
_RATES = {"width_error": ("width", "dim"), "step_error": ("step", "dim")}
_TEST_SAMPLES = 2048  # of a population, on which predictions are compared
_RESAMPLINGS = 1000  # of the repeats, for the exponents' intervals


@stored_as("Bound")
class Bound(NamedTuple):
    """The result of `measure_bound`: the errors of each run, and how they scale.

    Attributes:
        errors: A table with a row for each dim, width, step and repeat, and these errors at time t.
            `error` is the root mean square difference between the predictions of SGD and of the
            limit. `width_error` is the same between the flow at this width and the limit, and
            `step_error` between SGD and that flow. `loss_error` is SGD's loss less the limit's.
            `coupling` is the root mean square distance of each particle from its copy in the limit.
        rates: A table of the exponents in width_error ∝ width^p dim^q and step_error ∝ step^p
            dim^q, indexed by the error and the variable. Its columns `low` and `high` are a 95%
            interval, from resampling the repeats.
    """

    errors: "DataFrame"
    rates: "DataFrame"

    def __repr__(self) -> str:
        rows = self.rates.reset_index().itertuples()
        rates = (f"{row.error!s} ∝ {row.variable!s}^{row.rate:.2f}" for row in rows)
        return f"Bound({len(self.errors)} runs, {', '.join(rates)})"


def measure_bound(
    problem: Callable[[int], tuple[InfiniteNetwork, Data]],
    t: float,
    *,
    widths: Sequence[int],
    steps: Sequence[float],
    dims: Sequence[int],
    repeats: int = 8,
    limit_width: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Bound:
    """Measure how SGD's distance from the mean-field limit scales with width, step and dimension.

    It runs batch-1 SGD, the gradient flow at the same width and the limit N = ∞, all from the same
    particles. That separates the error of a finite width from the error of a finite step.

    Args:
        problem: A function that takes a dimension, and returns the initial law and the data.
        t: The end time.
        widths: The widths of the networks.
        steps: The steps of SGD.
        dims: The dimensions to give to `problem`.
        repeats: The number of independent starts for each setting, at least 2.
        limit_width: The number of quasi-Monte Carlo particles that stand for the limit, a power of
            two. By default it is at least 8 times the largest width.
        seed: The seed of the starts and the samples.
        progress: Whether to show a bar. By default long work shows one in a terminal or a notebook.

    Returns:
        A `Bound`, with the table of errors and the table of fitted exponents.
    """
    import pandas as pd

    check.function("problem", problem)
    widths, dims = _listed("widths", widths, check.integer), _listed("dims", dims, check.integer)
    steps, repeats = _listed("steps", steps, check.positive), check.integer("repeats", repeats, 2)
    limit_width = 2 ** (8 * max(widths) - 1).bit_length() if limit_width is None else limit_width
    check.power_of_two("limit_width", limit_width)
    rng, rows = np.random.default_rng(check.seed(seed)), []
    bar, total = Progress("bound", progress), len(dims) * len(widths) * len(steps) * repeats
    quiet: dict[str, Any] = {"record": [t], "progress": False}
    try:
        for dim in dims:
            model, data = problem(dim)
            check.instance("the model that problem gives", model, InfiniteNetwork)
            X = data.X if isinstance(data, Dataset) else data.sample(_TEST_SAMPLES, seed=0).X
            starts = [
                (r, model.sample(n, seed=int(rng.integers(2**63))))
                for r in range(repeats)
                for n in widths
            ]
            # Massless copies of every start follow the limit's flow without changing it.
            cloud = model.quadrature(limit_width, seed=seed).with_massless(
                np.vstack([s.theta for _, s in starts])
            )
            limit = gradient_flow(cloud, data, t, **quiet)
            copies = np.split(
                limit.final.theta[limit_width:], np.cumsum([s.width for _, s in starts])[:-1]
            )
            f_limit = limit.predict(X)
            for (repeat, start), copy in zip(starts, copies, strict=True):
                f_flow = gradient_flow(start, data, t, **quiet).predict(X)
                for step in steps:
                    run = sgd(start, data, t, step=step, seed=int(rng.integers(2**63)), **quiet)
                    f_sgd = run.predict(X)
                    rows.append(
                        {
                            "dim": dim,
                            "width": start.width,
                            "step": step,
                            "repeat": repeat,
                            "error": rms(f_sgd - f_limit),
                            "width_error": rms(f_flow - f_limit),
                            "step_error": rms(f_sgd - f_flow),
                            "loss_error": run.loss[-1] - limit.loss[-1],
                            "coupling": rms(np.linalg.norm(run.final.theta - copy, axis=1)),
                        }
                    )
                    bar.update(len(rows) / total)
    finally:
        bar.close()
    errors = pd.DataFrame(rows).sort_values(["dim", "width", "step", "repeat"], ignore_index=True)
    return Bound(errors, _fit_rates(errors, repeats, rng))


def _fit_rates(errors: "DataFrame", repeats: int, rng: np.random.Generator) -> "DataFrame":
    """Fit the exponents by least squares to the logarithm of each setting's root mean square."""
    import pandas as pd
    from scipy.stats import t as student

    settings, rates = errors[errors["repeat"] == 0], []
    # The first draw is the repeats themselves, and the others resample them with replacement.
    draws = np.vstack([np.arange(repeats), rng.integers(repeats, size=(_RESAMPLINGS, repeats))])
    spread = student.ppf(0.975, repeats - 1) * np.sqrt(repeats / (repeats - 1))
    for name, variables in _RATES.items():
        varied = [variable for variable in variables if settings[variable].nunique() > 1]
        design = np.column_stack([np.ones(len(settings)), np.log(settings[varied].to_numpy(float))])
        squares = np.square(errors[name].to_numpy()).reshape(-1, repeats)
        slopes = np.linalg.lstsq(design, np.log(squares[:, draws].mean(axis=2) + 1e-300) / 2)[0][1:]
        for variable, (rate, *resampled) in zip(varied, slopes, strict=True):
            margin = spread * np.std(resampled)
            rates.append((name, variable, rate, rate - margin, rate + margin))
    return pd.DataFrame(rates, columns=["error", "variable", "rate", "low", "high"]).set_index(
        ["error", "variable"]
    )


def _listed(name: str, values: Any, each: Callable[[str, Any], Any]) -> list[Any]:
    """The distinct values of the argument `name`, sorted, after `each` has checked every one."""
    given = np.atleast_1d(check.rectangular(name, values)).tolist()
    listed = sorted({each(f"each of {name}", value) for value in given})
    if not listed:
        raise ValueError(f"{name} is empty")
    return listed
