"""`rhoflow train`, which trains one network by SGD, by its gradient flow, or by both."""

from typing import Any

import click

from .. import plot
from ..models.network import Network
from ..runs.run import Run, to_frame
from .output import Outputs
from .plan import Plan
from .sources import load
from .training import Training, training_options

_FLOW_TOL = 1e-3


@click.command()
@training_options
@click.option("--method", type=click.Choice(["sgd", "flow", "both"]), default="both")
def train(method: str, **options: Any) -> None:
    """Train on a table (.csv, .xlsx, .parquet, ...) by SGD and by its flow.

    FILE may also be `penguins`, or a population: `teacher`, `two-gaussians` or `staircase`. Writes
    curves.csv and figure.png into DIR.
    """
    training, runs = Training(**options), {}
    outputs = Outputs(training.out, "curves.csv", "figure.png", inputs=[training.source])
    data, test = load(training)
    plan = Plan.of(data, training.width)
    net = training.start(data, plan, centered=plan.width % 2 == 0)
    if method != "flow":
        runs["SGD"] = _report(training.sgd(net, data, test, plan))
    if method != "sgd":
        runs["gradient flow"] = _report(training.flow(net, data, test, plan, tol=_FLOW_TOL))
    outputs.write_table("curves.csv", to_frame(runs))
    outputs.write_figure("figure.png", lambda: plot.summary(net, runs, data))
    click.echo(f"Wrote {outputs}")


def _report(run: Run[Network]) -> Run[Network]:
    """Print the run's final scores and its work, and return the run."""
    scores = []
    for name, prefix in (("train", ""), ("test", "test_")):
        scores.append(f"{name} loss {run[prefix + 'loss'][-1]:.4f}")
        if prefix + "accuracy" in run:
            scores[-1] += f", accuracy {run[prefix + 'accuracy'][-1]:.1%}"
    work = f"{run.stats['steps']:,} steps in {run.stats['seconds']:.2f} s"
    click.echo(f"{run.method + ':':<15}{'; '.join(scores)}; {work}")
    return run
