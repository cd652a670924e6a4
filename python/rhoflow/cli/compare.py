"""`rhoflow compare`."""

import math
from typing import TYPE_CHECKING, Any

import click

from .. import _checks as check
from .. import plot
from .._arrays import rms
from ..dataset import Dataset
from ..dynamics.flow import gradient_flow
from ..dynamics.kernel_flow import kernel_flow
from ..dynamics.records import log_times
from ..kernels.observers import kernel_drift
from ..natural.gradient import natural_gradient
from ..network import Network
from ..plot import style
from ..plot.overview import predictions
from ..run import Run, to_frame
from .output import outputs, write_figure
from .sources import load
from .study import Study, study_options

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

Runs = dict[tuple[str, float], Run[Any]]  # by method and α
_LIMIT = ("kernel limit", math.inf)
_DRIFT_ROWS, _NATURAL_ROWS = 600, 750  # times the outputs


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

    FILE is a table (.csv, .tsv, .xlsx, ...), `penguins`, or a population: `teacher`,
    `two-gaussians` or `staircase`. Writes table.csv, curves.csv and figure.png into DIR.
    """
    study, alphas = Study(**options), _alphas(alpha)
    table, curves, figure = outputs(
        study.source, study.out, "table.csv", "curves.csv", "figure.png"
    )
    data, test = load(study)
    start, runs = study.begin(data, centered=True), Runs()
    for scale in alphas:
        net = start.replace(alpha=scale)
        # A smooth flow is within about 1/α² of the limit, and the tolerance must not hide that.
        enough = 1e-3 if net.activation.kinked else min(max(0.1 / scale**2, 1e-7), 1e-4)
        error = enough if tol is None else tol
        runs["SGD", scale] = study.sgd(net, data, test)
        runs["mean field", scale] = gradient_flow(
            net, data, study.t, tol=error, **study.records(test)
        )
    if natural_time > 0 and data.loss != "correlation":
        t, batch = min(study.t, natural_time), max(_NATURAL_ROWS // (data.outputs or 1), 16)
        runs["natural gradient", alphas[0]] = natural_gradient(
            start.replace(alpha=alphas[0]),
            data,
            t,
            batch=batch if batch < len(data) else None,
            seed=study.seed,
            test=test,
            record=log_times(t),
        )
    runs[_LIMIT] = kernel_flow(start, data, study.t, tol=min(error, 1e-5), **study.records(test))

    rows, named = _table(start, runs, data, test), _named(runs, sweep=len(alphas) > 1)
    click.echo(f"\n{rows.to_string(index=False, float_format='{:.4g}'.format)}\n")
    rows.to_csv(table, index=False)
    to_frame(named).to_csv(curves, index=False)
    write_figure(
        figure, lambda: _sweep_figure(named, rows) if len(alphas) > 1 else _figure(named, data)
    )
    click.echo(f"Wrote {table}, {curves} and {figure}")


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
