"""`rhoflow sweep`, which calls a function in the user's script over a grid of settings."""

import ast
import re
import runpy
import sys
import warnings
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import click

from .. import sweeps
from .options import out_option
from .output import Outputs


@click.command()
@click.argument("target", metavar="SCRIPT.py:FUNCTION")
@click.argument("axes", metavar="NAME=VALUE[,VALUE...]...", nargs=-1, required=True)
@click.option(
    "--threads", type=int, help="The threads for each point; by default the cores are shared out."
)
@click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="A Dask cluster's scheduler; by default the local cores are used.",
)
@click.option(
    "--trust", is_flag=True, help="Reuse the finished points although the script has changed."
)
@out_option
def sweep(
    target: str,
    axes: tuple[str, ...],
    threads: int | None,
    scheduler: str | None,
    trust: bool,
    out: Path,
) -> None:
    """Call a function of your own for every combination of the values.

    For instance: rhoflow sweep study.py:trial width=10,100 activation=relu,tanh seed=0:8

    Writes sweep.csv into DIR. Finished points are kept in DIR/points, and skipped the next time
    unless the function's code or a value that it reads has changed.
    """
    grid, function = dict(map(_axis, axes)), _function(target)
    if len(grid) < len(axes):
        raise ValueError("a name is given twice; list its values together, as in width=10,100")
    outputs = Outputs(out, "sweep.csv", continued=(out / "points").is_dir())
    with ExitStack() as stack:
        client = stack.enter_context(_client(scheduler)) if scheduler else None
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", ".* points failed")
        table = sweeps.sweep(
            function, grid, executor=client, folder=out / "points", trust=trust, threads=threads
        )
    outputs.write_table("sweep.csv", table)
    click.echo(f"{table.to_string(index=False, max_rows=30)}\nWrote {outputs}")
    if "error" in table:
        errors = table["error"].dropna()
        raise click.ClickException(
            f"{len(errors)} of the points failed, the first with {errors.iloc[0]}"
        )


def _axis(text: str) -> tuple[str, list[Any]]:
    """The name and the values of one argument such as width=10,100."""
    name, _, values = text.partition("=")
    words = [word.strip() for word in values.split(",")]
    if not name.isidentifier() or not all(words):
        raise ValueError(f"an axis is written as width=10,100 or seed=0:8, not as {text!r}")
    return name, [value for word in words for value in _values(word)]


def _values(word: str) -> list[Any]:
    """The values of one word: a range such as 0:8, a Python literal, inf, or else the text."""
    if re.fullmatch(r"-?\d+(:-?\d+){1,2}", word):
        return list(range(*map(int, word.split(":"))))
    for read in (float if word.lower().endswith("inf") else ast.literal_eval, _constant):
        with suppress(ValueError, SyntaxError):
            return [read(word)]
    return [word]


def _constant(word: str) -> Any:
    """True, False or None, in any case."""
    return ast.literal_eval(word.capitalize())


def _function(target: str) -> Any:
    """Run the script in "script.py:name", and return its function of that name."""
    script, _, name = target.rpartition(":")
    if not Path(script).is_file():
        raise ValueError(f"{target} must be a script and a function in it, as in study.py:trial")
    file = Path(script).resolve()  # so that `__file__` is the same from any folder
    sys.path.insert(0, str(file.parent))
    names = runpy.run_path(str(file))
    if not callable(names.get(name)):
        raise ValueError(f"{script} has no function {name!r}")
    return names[name]


def _client(address: str) -> Any:
    """A Dask client of the scheduler at this address."""
    try:
        from distributed import Client
    except ImportError:
        raise click.ClickException("--scheduler needs Dask: pip install distributed") from None
    return Client(address)  # type: ignore[no-untyped-call, unused-ignore]
