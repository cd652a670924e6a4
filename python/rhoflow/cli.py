"""The `rhoflow` command."""

import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import click

from . import datasets, plot
from .activations.base import NAMED
from .dataset import LOSSES, Dataset, mean_and_std
from .dynamics.flow import gradient_flow
from .dynamics.records import log_times
from .dynamics.sgd import sgd
from .network import Network
from .run import DivergenceError, Run
from .runtime import build_info
from .tables import read_with_notes
from .tables.sheet import listing


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """A user's mistake is one line, not a traceback."""
        try:
            return super().invoke(ctx)
        except DivergenceError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise
        except (ValueError, TypeError, MemoryError, OSError) as error:
            raise click.ClickException(" ".join(str(error).split()) or "out of memory") from None


@click.group(
    cls=_Commands, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="rhoflow")
def main() -> None:
    """Simulate how wide two-layer networks learn."""


@main.command()
@click.argument("source", metavar="FILE")
@click.option("--target", metavar="COLUMN", help="The column to predict.")
@click.option(
    "--features", metavar="COLUMN", multiple=True, help="Repeat for each; all by default."
)
@click.option("--categorical", metavar="COLUMN", multiple=True, help="Numbers that are categories.")
@click.option("--decimal", type=click.Choice([".", ","]), default=".", help="The decimal mark.")
@click.option("--encoding", help="Of a text file that is not Unicode or Windows-1252.")
@click.option(
    "--loss", type=click.Choice(list(LOSSES)), help="Inferred from the target by default."
)
@click.option("--width", default=2000, help="Particles.")
@click.option("--activation", type=click.Choice(list(NAMED)), default="tanh")
@click.option("--time", "t", default=300.0, help="The end time.")
@click.option("--method", type=click.Choice(["sgd", "flow", "both"]), default="both")
@click.option("--step", type=float, help="SGD's step; from the data by default.")
@click.option("--batch", default=1, help="SGD's batch.")
@click.option("--test", default=0.3, help="The share of rows held out.")
@click.option("--seed", default=0)
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), default="out", metavar="DIR"
)
def train(
    source: str,
    target: str | None,
    features: tuple[str, ...],
    categorical: tuple[str, ...],
    decimal: str,
    encoding: str | None,
    loss: str | None,
    width: int,
    activation: str,
    t: float,
    method: str,
    step: float | None,
    batch: int,
    test: float,
    seed: int,
    out: Path,
) -> None:
    """Train on a table (.csv, .tsv, .xlsx, ...), or on `penguins`, by SGD and by its flow.

    Writes curves.csv and figure.png into DIR.
    """
    curves, figure = out / "curves.csv", out / "figure.png"
    if Path(source).resolve() == curves.resolve():
        raise ValueError(f"{source} would be overwritten by the results; choose another --out")
    data = _load(source, target, features, categorical, decimal, encoding, loss)
    train_set, test_set = _prepare(data, test, seed)
    net = Network.random(
        width,
        data.dim,
        activation,
        outputs=data.outputs,
        bias=True,
        centered=width % 2 == 0,
        seed=seed,
    )
    shared: dict[str, Any] = {"record": log_times(t), "test": test_set}
    out.mkdir(parents=True, exist_ok=True)

    info, runs = build_info(), {}
    click.echo(f"Network: {width} {activation} units, to t = {t:g}")
    click.echo(f"Engine: {info['simd']}, {info['threads']} threads" + " (OpenMP)" * info["openmp"])
    if method != "flow":
        runs["SGD"] = _report(sgd(net, train_set, t, step=step, batch=batch, seed=seed, **shared))
    if method != "sgd":
        runs["gradient flow"] = _report(gradient_flow(net, train_set, t, tol=1e-3, **shared))

    _write(curves, figure, net, runs, train_set)
    click.echo(f"Wrote {curves} and {figure}")


def _load(
    source: str,
    target: str | None,
    features: tuple[str, ...],
    categorical: tuple[str, ...],
    decimal: str,
    encoding: str | None,
    loss: str | None,
) -> Dataset:
    if source == "penguins" and not Path(source).is_file():
        if target not in (None, "species") or loss not in (None, "softmax") or categorical:
            raise ValueError(
                "penguins predicts species by softmax; of the data options it takes --features"
            )
        click.echo("Palmer penguins (Gorman and Palmer Station LTER; Horst, Hill and Gorman; CC0)")
        click.echo("Dropped 2 birds that were not measured.")
        return datasets.penguins(features) if features else datasets.penguins()
    if not Path(source).is_file():
        raise ValueError(f"{source} is {'a folder' if Path(source).is_dir() else 'not a file'}")
    if target is None:
        raise ValueError("say which column to predict, with --target COLUMN")
    data, notes = read_with_notes(
        source, target, features or None, categorical, decimal, encoding, loss
    )
    for note in notes:
        click.echo(note)
    return data


def _prepare(data: Dataset, test: float, seed: int) -> tuple[Dataset, Dataset]:
    """Split and scale. A regression's target is scaled too, so that one end time suits any unit."""
    train_set, test_set = data.split(test=test, seed=seed, scale=True)
    click.echo(f"Rows: {len(train_set)} to train, {len(test_set)} to test")
    click.echo(f"Features: {listing(data.feature_names)}")
    if data.loss != "square" and data.classes is not None and data.class_names is not None:
        counts = Counter(data.y.tolist())
        named = zip(data.class_names, data.classes.tolist(), strict=True)
        classes = listing([f"{name} ({counts[label]})" for name, label in named])
        click.echo(f"Target: {data.target_name}, classes {classes}; {data.loss} loss")
        return train_set, test_set
    mean, std = map(float, mean_and_std(train_set.y))
    click.echo(
        f"Target: {data.target_name}, regression on (y - {mean:.6g}) / {std:.6g}; {data.loss} loss"
    )
    scaled: dict[str, Any] = {"classes": None, "target_name": f"{data.target_name}, standardised"}
    return (
        train_set._changed(y=(train_set.y - mean) / std, **scaled),
        test_set._changed(y=(test_set.y - mean) / std, **scaled),
    )


def _report(run: Run[Network]) -> Run[Network]:
    scores = []
    for name, prefix in (("train", ""), ("test", "test_")):
        scores.append(f"{name} loss {run[prefix + 'loss'][-1]:.4f}")
        if prefix + "accuracy" in run:
            scores[-1] += f", accuracy {run[prefix + 'accuracy'][-1]:.1%}"
    work = f"{run.stats['steps']:,} steps in {run.stats['seconds']:.2f} s"
    click.echo(f"{run.method + ':':<15}{'; '.join(scores)}; {work}")
    return run


def _write(
    curves: Path, figure: Path, net: Network, runs: dict[str, Run[Network]], data: Dataset
) -> None:
    import matplotlib as mpl
    import pandas as pd

    frames = pd.concat({name: run.to_frame() for name, run in runs.items()}, names=["method"])
    frames.reset_index("method").to_csv(curves, index=False)
    mpl.use("agg")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        plot.summary(net, runs, data).savefig(figure, dpi=130)
