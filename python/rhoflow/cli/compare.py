"""`rhoflow compare`, which runs four methods from one start and tabulates their results."""

import math
from typing import TYPE_CHECKING, Any

import click

from .._base import checks as check
from .._base.arrays import rms
from ..data.dataset import Dataset
from ..kernels.kernel_flow import kernel_flow
from ..kernels.observers import kernel_drift
from ..models.network import Network
from ..natural.gradient import natural_gradient
from ..natural.problem import why_no_natural_gradient
from ..runs.run import Run, to_frame
from .compare_figures import many_scales_figure, one_scale_figure
from .output import Outputs
from .plan import Plan, output_count
from .sources import load
from .training import Training, training_options

if TYPE_CHECKING:
    from pandas import DataFrame

Runs = dict[tuple[str, float], Run[Any]]  # by method and α
_LIMIT = ("kernel limit", math.inf)
_DRIFT_PREDICTIONS = 600  # the kernel's drift is measured on about this many, over all outputs
_VANISHING_ALPHA = 1e-30


@click.command()
@training_options
@click.option(
    "--alpha",
    multiple=True,
    default=["1"],
    metavar="A[,A...]",
    help="The network's scale alpha. Give several to see the approach to the kernel limit.",
)
@click.option(
    "--tol", type=float, help="The flows' tolerance; by default it falls as the scale grows."
)
@click.option(
    "--natural-time",
    default=20.0,
    type=click.FloatRange(0),
    help="Natural gradient's end time, if that is before --time; 0 leaves it out.",
)
def compare(alpha: tuple[str, ...], tol: float | None, natural_time: float, **options: Any) -> None:
    """Run SGD, the mean-field flow, natural gradient and the kernel limit from one centred start.

    FILE is a table (.csv, .xlsx, .parquet, ...), `penguins`, or a population: `teacher`,
    `two-gaussians` or `staircase`. Writes table.csv, curves.csv and figure.png into DIR.
    """
    training, alphas = Training(**options), _alphas(alpha)
    outputs = Outputs(
        training.out, "table.csv", "curves.csv", "figure.png", inputs=[training.source]
    )
    data, test = load(training)
    plan = Plan.of(data, training.width)
    start, runs = training.start(data, plan, centered=True), Runs()
    for scale in alphas:
        net = start.replace(alpha=scale)
        flow_tol = plan.flow_tol(net) if tol is None else tol
        run = training.sgd(net, data, test, plan)
        runs["SGD", scale] = _report(
            run, f"step {run.stats['step']:g}, batches of {training.batch}"
        )
        run = training.flow(net, data, test, plan, flow_tol)
        runs["mean field", scale] = _report(run, f"tol {flow_tol:g}, {run.final.dtype}")
    if natural_time > 0 and why_no_natural_gradient(data) is None:
        t, route = min(training.t, natural_time), plan.natural_route(data)
        net = start.replace(alpha=alphas[0])
        run = natural_gradient(net, data, t, seed=training.seed, **route, **plan.recording(t, test))
        batches = f"batches of {route['batch']}" if route["batch"] else "all rows"
        runs["natural gradient", alphas[0]] = _report(run, batches)
    limit_tol = plan.limit_tol(flow_tol)
    limit = kernel_flow(
        _one_of_each_pair(start),
        data,
        training.t,
        tol=limit_tol,
        **plan.recording(training.t, test),
    )
    runs[_LIMIT] = _report(limit, f"tol {limit_tol:g}")

    table, named = _table(start, runs, data, test), _named(runs, with_alpha=len(alphas) > 1)
    click.echo(f"\n{table.to_string(index=False, float_format='{:.4g}'.format)}\n")
    outputs.write_table("table.csv", table)
    outputs.write_table("curves.csv", to_frame(named))
    outputs.write_figure(
        "figure.png",
        lambda: (
            many_scales_figure(named, table) if len(alphas) > 1 else one_scale_figure(named, data)
        ),
    )
    click.echo(f"Wrote {outputs}")


def _report(run: Run[Any], settings: str) -> Run[Any]:
    """Print a finished run's settings and its time, and return the run."""
    route = f", route {run.stats['route']}" if "route" in run.stats else ""
    click.echo(f"Ran {run.method}: {settings}{route}; {run.stats['seconds']:.1f} s")
    return run


def _one_of_each_pair(centered: Network) -> Network:
    """A network with the same kernel limit as a centred one, and half its particles.

    The two units of a centred pair add the same term to the kernel, which does not depend on α.
    They also cancel in the first predictions f₀, and a vanishing α makes those 0 as well.
    """
    return centered.replace(theta=centered.theta[::2], mass=None, alpha=_VANISHING_ALPHA)


def _alphas(given: tuple[str, ...]) -> list[float]:
    """The distinct numbers in the values of --alpha, in increasing order."""
    try:
        numbers = {float(word) for word in ",".join(given).split(",")}
    except ValueError:
        raise ValueError(
            f"--alpha takes numbers, as in 1,10,100, not {','.join(given)!r}"
        ) from None
    return sorted(check.positive("--alpha", number) for number in numbers)


def _named(runs: Runs, *, with_alpha: bool) -> dict[str, Run[Any]]:
    """The runs by their labels in curves.csv and in the figure. The kernel limit has no α."""
    return {
        f"{method}, alpha={alpha:g}" if with_alpha and alpha < math.inf else method: run
        for (method, alpha), run in runs.items()
    }


def _table(start: Network, runs: Runs, data: Dataset, test: Dataset) -> "DataFrame":
    """The table of results, with a row for each run.

    "from_limit" is the root mean square distance of the run's test predictions from the kernel
    limit's. "kernel_drift" is the relative change of the tangent kernel since the start.
    """
    import pandas as pd

    limit = runs[_LIMIT].predict(test.X)
    stride = math.ceil(len(data) * output_count(data) / _DRIFT_PREDICTIONS)
    drift = kernel_drift(start, data.X[::stride])
    return pd.DataFrame(
        {
            "method": method,
            "alpha": alpha,
            "time": run.times[-1],
            **{
                name: run[name][-1]
                for name in ("loss", "test_loss", "test_accuracy")
                if name in run
            },
            "from_limit": rms(run.predict(test.X) - limit),
            "kernel_drift": drift(run.final) if alpha < math.inf else 0.0,
            "seconds": round(run.stats["seconds"], 2),
        }
        for (method, alpha), run in runs.items()
    )
