"""How far is SGD from its limit? The errors over widths, steps and dimensions, and their rates."""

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

_RATES = {"width_error": ("width", "dim"), "step_error": ("step", "dim")}


@stored_as("Bound")
class Bound(NamedTuple):
    """What `measure_bound` found.

    Attributes:
        errors: A row for each dim, width, step and repeat, with these errors at time t.
            `error` is the root mean square difference of SGD's predictions from the limit's.
            `width_error` is that of the flow at this width from the limit, and `step_error` that of
            SGD from that flow. `loss_error` is SGD's loss less the limit's, and `coupling` is the
            root mean square distance of each particle from its copy in the limit.
        rates: The exponents in width_error ∝ width^p dim^q and step_error ∝ step^p dim^q, with 95%
            intervals from resampling the repeats; indexed by the error and the variable.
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
    """Run batch-1 SGD, the flow at the same width and the limit N = ∞ from the same particles.

    Args:
        problem: Gives the initial law and the data for a dimension.
        t: The end time.
        widths: Of the networks.
        steps: Of SGD.
        dims: For `problem`.
        repeats: Independent starts for each setting.
        limit_width: Quasi-Monte Carlo particles that stand for the limit, a power of two; by
            default at least 8 times the largest width.
        seed: For the starts and the samples.
        progress: Show a bar. By default, on long work in a terminal or a notebook.
    """
    import pandas as pd

    check.function("problem", problem)
    widths, dims = (
        _listed(name, given, check.integer) for name, given in (("widths", widths), ("dims", dims))
    )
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
            X = data.X if isinstance(data, Dataset) else data.sample(2048, seed=0).X
            starts = [
                (r, model.sample(n, seed=int(rng.integers(2**63))))
                for r in range(repeats)
                for n in widths
            ]
            # Massless copies of every start ride along in the limit's flow.
            cloud = model.quadrature(limit_width, seed=seed).with_massless(
                np.vstack([s.theta for _, s in starts])
            )
            limit = gradient_flow(cloud, data, t, **quiet)
            copies = np.split(
                limit.final.theta[limit_width:], np.cumsum([s.width for _, s in starts])[:-1]
            )
            ideal = limit.predict(X)
            for (repeat, start), copy in zip(starts, copies, strict=True):
                flowed = gradient_flow(start, data, t, **quiet).predict(X)
                for step in steps:
                    run = sgd(start, data, t, step=step, seed=int(rng.integers(2**63)), **quiet)
                    found = run.predict(X)
                    rows.append(
                        {
                            "dim": dim,
                            "width": start.width,
                            "step": step,
                            "repeat": repeat,
                            "error": rms(found - ideal),
                            "width_error": rms(flowed - ideal),
                            "step_error": rms(found - flowed),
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
    """Least squares in logarithms, on each setting's root mean square over the repeats."""
    import pandas as pd
    from scipy.stats import t as student

    settings, rates = errors[errors["repeat"] == 0], []
    draws = np.vstack([np.arange(repeats), rng.integers(repeats, size=(1000, repeats))])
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
    listed = sorted(
        {
            each(f"each of {name}", value)
            for value in np.atleast_1d(check.rectangular(name, values)).tolist()
        }
    )
    if not listed:
        raise ValueError(f"{name} is empty")
    return listed
