"""`rhoflow compare`."""

import math
from typing import TYPE_CHECKING, Any

import click

from .. import plot
from .._base import checks as check
from .._base.arrays import rms
from ..data.dataset import Dataset
from ..kernels.kernel_flow import kernel_flow
from ..kernels.observers import kernel_drift
from ..models.network import Network
from ..natural.gradient import natural_gradient
from ..plot import style
from ..plot.overview import predictions
from ..runs.run import Run, to_frame
from .output import Outputs
from .plan import Plan
from .sources import load
from .study import Study, study_options

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

Runs = dict[tuple[str, float], Run[Any]]  # by method and α
_LIMIT = ("kernel limit", math.inf)
_DRIFT_ROWS = 600  # times the outputs
_SILENT_ALPHA = 1e-30


@click.command()
@study_options
@click.option(
    "--alpha",
    multiple=True,
    default=["1"],
    metavar="A[,A...]",
    help="The scale; several make a sweep.",
)
@click.option("--tol", type=float, help="Of the flows; by default it falls as the scale grows.")
@click.option(
    "--natural-time",
    default=20.0,
    type=click.FloatRange(0),
    help="Where natural gradient stops, if that is sooner; 0 leaves it out.",
)
def compare(alpha: tuple[str, ...], tol: float | None, natural_time: float, **options: Any) -> None:
    """Run SGD, the mean-field flow, natural gradient and the kernel limit from one centred start.

    FILE is a table (.csv, .xlsx, .parquet, ...), `penguins`, or a population: `teacher`,
    `two-gaussians` or `staircase`. Writes table.csv, curves.csv and figure.png into DIR.
    """
    study, alphas = Study(**options), _alphas(alpha)
    outputs = Outputs(study.out, "table.csv", "curves.csv", "figure.png", inputs=[study.source])
    data, test = load(study)
    plan = Plan.of(data, study.width)
    start, runs = study.begin(data, plan, centered=True), Runs()
    for scale in alphas:
        net = start.replace(alpha=scale)
        error = plan.flow_tol(net) if tol is None else tol
        run = study.sgd(net, data, test, plan)
        runs["SGD", scale] = _told(run, f"step {run.stats['step']:g}, batches of {study.batch}")
        run = study.flow(net, data, test, plan, error)
        runs["mean field", scale] = _told(run, f"tol {error:g}, {run.final.dtype}")
    if natural_time > 0 and data.loss != "correlation":
        t, route = min(study.t, natural_time), plan.natural_route(data)
        net = start.replace(alpha=alphas[0])
        run = natural_gradient(net, data, t, seed=study.seed, **route, **plan.recording(t, test))
        batches = f"batches of {route['batch']}" if route["batch"] else "all rows"
        runs["natural gradient", alphas[0]] = _told(run, batches)
    error = plan.limit_tol(error)
    limit = kernel_flow(
        _one_of_each_pair(start), data, study.t, tol=error, **plan.recording(study.t, test)
    )
    runs[_LIMIT] = _told(limit, f"tol {error:g}")

    rows, named = _table(start, runs, data, test), _named(runs, sweep=len(alphas) > 1)
    click.echo(f"\n{rows.to_string(index=False, float_format='{:.4g}'.format)}\n")
    outputs.write_table("table.csv", rows)
    outputs.write_table("curves.csv", to_frame(named))
    outputs.write_figure(
        "figure.png",
        lambda: _sweep_figure(named, rows) if len(alphas) > 1 else _figure(named, data),
    )
    click.echo(f"Wrote {outputs}")


def _told(run: Run[Any], settings: str) -> Run[Any]:
    """Prints how a run was made, as soon as it ends."""
    route = f", route {run.stats['route']}" if "route" in run.stats else ""
    click.echo(f"Ran {run.method}: {settings}{route}; {run.stats['seconds']:.1f} s")
    return run


def _one_of_each_pair(centered: Network) -> Network:
    """A network with the same kernel limit, for half the work.

    The units of a pair add the same term to the kernel, which does not depend on α. They also
    cancel in f₀, and a vanishing α does that as well.
    """
    return centered.replace(theta=centered.theta[::2], mass=None, alpha=_SILENT_ALPHA)


def _alphas(given: tuple[str, ...]) -> list[float]:
    try:
        numbers = {float(word) for word in ",".join(given).split(",")}
    except ValueError:
        raise ValueError(
            f"--alpha takes numbers, as in 1,10,100, not {','.join(given)!r}"
        ) from None
    return sorted(check.positive("--alpha", number) for number in numbers)


def _named(runs: Runs, *, sweep: bool) -> dict[str, Run[Any]]:
    return {
        method + f", alpha={alpha:g}" * (sweep and alpha < math.inf): run
        for (method, alpha), run in runs.items()
    }


def _table(start: Network, runs: Runs, data: Dataset, test: Dataset) -> "DataFrame":
    """`from_limit` is the root mean square distance from the kernel limit's test predictions."""
    import pandas as pd

    limit = runs[_LIMIT].predict(test.X)
    drift = kernel_drift(start, data.X[:: -(-len(data) * (data.outputs or 1) // _DRIFT_ROWS)])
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


def _panels(runs: dict[str, Run[Any]]) -> tuple["Figure", Any]:
    """The two losses above, and two panels to fill below."""
    from matplotlib import pyplot

    figure, (above, below) = pyplot.subplots(2, 2, figsize=(10, 8), layout="constrained")
    for ax, name, title in zip(above, ("loss", "test_loss"), ("Training", "Test"), strict=True):
        plot.compare(runs, name, test=False, ax=ax).set_title(f"{title} loss", loc="left")
    if above[0].get_yscale() != above[1].get_yscale():
        for ax in above:
            ax.set_yscale("log")
    return figure, below


def _figure(runs: dict[str, Run[Any]], data: Dataset) -> "Figure":
    figure, below = _panels(runs)
    for ax, name in zip(below, ("mean field", "kernel limit"), strict=True):
        predictions(name, runs[name], data, ax)
    return figure


def _sweep_figure(runs: dict[str, Run[Any]], rows: "DataFrame") -> "Figure":
    figure, (losses, gaps) = _panels({name: run for name, run in runs.items() if "SGD" not in name})
    flow, steps = (rows[rows.method == method] for method in ("mean field", "SGD"))
    for ax, title in ((losses, "Final test loss"), (gaps, "Approach to the kernel limit")):
        style.axes(ax).set(xscale="log", xlabel="α")
        ax.set_title(title, loc="left")
    losses.plot(flow.alpha, flow.test_loss, "o-", color="k", label="mean field")
    losses.plot(steps.alpha, steps.test_loss, "x", color="0.4", label="SGD")
    losses.axhline(rows.test_loss.iloc[-1], color="0.4", linestyle=":", label="kernel limit")
    gaps.loglog(flow.alpha, flow.from_limit, "o-", color="k", label="distance of test predictions")
    gaps.loglog(
        flow.alpha, flow.kernel_drift, "s--", color="0.4", label="relative drift of the kernel"
    )
    for ax in (losses, gaps):
        style.legend(ax, *ax.get_legend_handles_labels())
    return figure
