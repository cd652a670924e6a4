"""`rhoflow train`."""

from typing import Any

import click

from .. import plot
from ..models.network import Network
from ..runs.run import Run, to_frame
from .output import Outputs
from .plan import Plan
from .sources import load
from .study import Study, study_options


@click.command()
@study_options
@click.option("--method", type=click.Choice(["sgd", "flow", "both"]), default="both")
def train(method: str, **options: Any) -> None:
    """Train on a table (.csv, .xlsx, .parquet, ...) by SGD and by its flow.

    FILE may also be `penguins`, or a population: `teacher`, `two-gaussians` or `staircase`. Writes
    curves.csv and figure.png into DIR.
    """
    study, runs = Study(**options), {}
    outputs = Outputs(study.out, "curves.csv", "figure.png", inputs=[study.source])
    data, test = load(study)
    plan = Plan.of(data, study.width)
    net = study.begin(data, plan, centered=plan.width % 2 == 0)
    if method != "flow":
        runs["SGD"] = _report(study.sgd(net, data, test, plan))
    if method != "sgd":
        runs["gradient flow"] = _report(study.flow(net, data, test, plan, tol=1e-3))
    outputs.write_table("curves.csv", to_frame(runs))
    outputs.write_figure("figure.png", lambda: plot.summary(net, runs, data))
    click.echo(f"Wrote {outputs}")


def _report(run: Run[Network]) -> Run[Network]:
    scores = []
    for name, prefix in (("train", ""), ("test", "test_")):
        scores.append(f"{name} loss {run[prefix + 'loss'][-1]:.4f}")
        if prefix + "accuracy" in run:
            scores[-1] += f", accuracy {run[prefix + 'accuracy'][-1]:.1%}"
    work = f"{run.stats['steps']:,} steps in {run.stats['seconds']:.2f} s"
    click.echo(f"{run.method + ':':<15}{'; '.join(scores)}; {work}")
    return run
