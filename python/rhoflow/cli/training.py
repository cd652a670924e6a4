"""What `train` and `compare` share: their options, their starting network, SGD and the flow."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from ..data.dataset import Dataset
from ..data.losses import LOSSES
from ..data.tables.spelling import Format
from ..models.activations.named import NAMED
from ..models.network import Network
from ..runs.records import log_times
from ..runs.run import Run
from ..training.gradient_flow import gradient_flow
from ..training.sgd import sgd
from .options import format_options, out_option
from .output import announce_engine
from .plan import Plan

_OPTIONS: tuple[Any, ...] = (
    click.argument("source", metavar="FILE"),
    click.option(
        "--target",
        metavar="COLUMN",
        help="The column to predict: a name, or a position such as -1.",
    ),
    click.option(
        "--features",
        metavar="COLUMN",
        multiple=True,
        help="An input column. Repeat for each; all by default.",
    ),
    click.option(
        "--categorical",
        metavar="COLUMN",
        multiple=True,
        help="A column whose numbers are categories. Repeat for each.",
    ),
    format_options,
    click.option(
        "--loss", type=click.Choice(list(LOSSES)), help="Inferred from the target by default."
    ),
    click.option("--dim", type=click.IntRange(3), help="A population's dimension; 10 by default."),
    click.option(
        "--samples", type=click.IntRange(1), help="Rows to draw from a population; 500 by default."
    ),
    click.option(
        "--width", type=int, help="The number of particles; 2000, or fewer for a large table."
    ),
    click.option("--activation", type=click.Choice(list(NAMED)), default="tanh"),
    click.option("--time", "t", default=300.0, help="The end time."),
    click.option("--step", type=float, help="SGD's step; from the data by default."),
    click.option("--batch", default=1, help="The samples in each step of SGD."),
    click.option("--test", default=0.3, help="The share of rows held out."),
    click.option("--seed", default=0),
    out_option,
)


def training_options(command: Any) -> Any:
    """Decorates a command with the options whose values make a `Training`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@dataclass(frozen=True)
class Training:
    """The values of `training_options`. `source` is the FILE, and `form` how it is written."""

    source: str
    target: str | None
    features: tuple[str, ...]
    categorical: tuple[str, ...]
    form: Format
    loss: str | None
    dim: int | None
    samples: int | None
    width: int | None
    activation: str
    t: float
    step: float | None
    batch: int
    test: float
    seed: int
    out: Path

    def start(self, data: Dataset, plan: Plan, *, centered: bool) -> Network:
        """Draw the starting network, make the output folder, and print what was chosen."""
        net = Network.random(
            plan.width,
            data.dim,
            self.activation,
            outputs=data.outputs,
            bias=True,
            centered=centered,
            seed=self.seed,
        )
        log_times(self.t)  # refuses a bad time before the folder is made
        self.out.mkdir(parents=True, exist_ok=True)
        click.echo(f"Network: {plan.width} {self.activation} units, to t = {self.t:g}")
        if plan.is_large:
            width = f"{plan.width} units (see --width), " if self.width is None else ""
            click.echo(
                f"Chosen for {len(data):,} rows of {data.dim:,} features: {width}"
                f"{plan.records} records, and every row for each method"
            )
        announce_engine()
        return net

    def sgd(self, net: Network, data: Dataset, test: Dataset, plan: Plan) -> Run[Network]:
        """Run SGD from `net`, with the user's step, batch and seed."""
        recording = plan.recording(self.t, test)
        return sgd(net, data, self.t, step=self.step, batch=self.batch, seed=self.seed, **recording)

    def flow(
        self, net: Network, data: Dataset, test: Dataset, plan: Plan, tol: float
    ) -> Run[Network]:
        """Run the gradient flow from `net`, to the tolerance `tol`."""
        start = plan.flow_start(net, tol)
        return gradient_flow(start, data, self.t, tol=tol, **plan.recording(self.t, test))
