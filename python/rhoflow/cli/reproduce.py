"""`rhoflow reproduce`, which runs the scripts in `rhoflow.studies` and checks their values."""

import importlib
import inspect
import time
from pathlib import Path
from types import ModuleType

import click

from ..studies import NAMES
from .options import out_option
from .output import Outputs


@click.command()
@click.argument("names", metavar="NAME...", type=click.Choice(NAMES), nargs=-1)
@click.option("--list", "listed", is_flag=True, help="Say what each figure shows.")
@click.option("--all", "every", is_flag=True, help="Make every figure.")
@click.option("--quick", is_flag=True, help="Use a size that takes seconds.")
@click.option("--source", is_flag=True, help="Print the script, to start a study of your own from.")
@out_option
def reproduce(
    names: tuple[str, ...], listed: bool, every: bool, quick: bool, source: bool, out: Path
) -> None:
    """Make the figure of a known result, and print measured beside expected values.

    Writes NAME.png and NAME.csv into DIR.
    """
    if not (names or listed or every):
        raise click.UsageError("name a figure, or pass --list or --all")
    studies = {
        name: importlib.import_module(f"rhoflow.studies.{name.replace('-', '_')}")
        for name in (NAMES if every or not names else names)
    }
    missed = []
    for name, study in studies.items():
        if source:
            click.echo(inspect.getsource(study), nl=False)
            continue
        click.echo(f"{name:<19}{str(study.__doc__).splitlines()[0]}")
        if not listed and not _run_study(name, study, out, quick=quick):
            missed.append(name)
    if missed:
        raise click.ClickException(f"a value is off in {', '.join(missed)}")


def _run_study(name: str, study: ModuleType, out: Path, *, quick: bool) -> bool:
    """Run a study, write its files and print its checks. Return whether all were met."""
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    outputs = Outputs(out, f"{name}.png", f"{name}.csv")
    out.mkdir(parents=True, exist_ok=True)
    started = time.perf_counter()
    figure, table, checks = study.main(quick)
    outputs.write_figure(f"{name}.png", lambda: figure)
    outputs.write_table(f"{name}.csv", table)
    good = [abs(measured - expected) <= within for _, measured, expected, within in checks]
    click.echo(f"  {'':<58}{'measured':>12}{'expected':>12}")
    for (what, measured, expected, within), met in zip(checks, good, strict=True):
        margin = f" ± {within:.2g}" if within > 0 else ""
        click.echo(
            f"  {what:<58}{measured:>12.6g}{expected:>12.6g}{margin}{'' if met else '  OFF'}"
        )
    click.echo(f"  Wrote {out / name}.png and .csv in {time.perf_counter() - started:.1f} s\n")
    return all(good)
