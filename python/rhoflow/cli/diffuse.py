"""`rhoflow diffuse`, which solves one diffusion in three ways and compares the results."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from .. import diffusion as df
from .._base.checks import Floats
from ..diffusion.potential import Potential
from ..runs.run import Run
from .diffuse_figure import diffusion_figure
from .options import out_option
from .output import Outputs, announce_engine

_CELLS = {1: 400, 2: 96}  # on each axis, by the dimension
_START_STD = 0.3
_RECORDS = 41
_LEAST_DENSITY = 1e-300  # keeps the KL divergence finite where the equilibrium underflows


class _Example(NamedTuple):
    """A potential on the box [−half_width, half_width]ᵈ, and the mean of the starting Gaussian."""

    potential: Potential
    half_width: float
    start: float


def _example(name: str, dim: int) -> _Example:
    means = np.array([[-1.5, -1.0], [0.5, 1.5], [2.0, -0.5]])[:, :dim]
    return {
        "double-well": _Example(df.DoubleWell(), 3.0, -1.5),
        "quadratic": _Example(df.Quadratic(), 4.0, -2.0),
        "polynomial": _Example(df.Polynomial([0, 0, 1, 0, -0.75, 0, 0.125]), 3.0, -1.0),
        "mixture": _Example(df.GaussianMixture(means, 0.8), 5.0, -2.5),
        "cosine": _Example(df.Cosine(), math.pi, -2.0),
    }[name]


@click.command()
@click.argument(
    "name", type=click.Choice(["double-well", "quadratic", "polynomial", "mixture", "cosine"])
)
@click.option("--temperature", default=0.5, type=click.FloatRange(0, min_open=True))
@click.option(
    "--coupling",
    default=0.0,
    help="The strength of a quadratic interaction, or of Kuramoto's for the cosine.",
)
@click.option("--dim", default=1, type=click.IntRange(1, 2))
@click.option(
    "--time", "t", default=5.0, type=click.FloatRange(0, min_open=True), help="The end time."
)
@click.option("--particles", default=200_000, type=click.IntRange(1))
@click.option(
    "--cells",
    type=click.IntRange(8),
    help="The grid's cells on each axis; 400 on a line and 96 in a plane.",
)
@click.option("--step", default=0.002, help="The particles' step.")
@click.option("--jko-step", default=0.025, type=click.FloatRange(0, min_open=True))
@click.option("--seed", default=0)
@out_option
def diffuse(
    name: str,
    temperature: float,
    coupling: float,
    dim: int,
    t: float,
    particles: int,
    cells: int | None,
    step: float,
    jko_step: float,
    seed: int,
    out: Path,
) -> None:
    """Run one energy through particles, the grid and JKO steps.

    Writes curves.csv and figure.png into DIR.
    """
    import pandas as pd

    example, periodic = _example(name, dim), name == "cosine"
    interaction = (df.Cosine if periodic else df.Quadratic)(coupling) if coupling else None
    energy = df.Energy(example.potential, interaction, temperature=temperature)
    bounds = [(-example.half_width, example.half_width)] * dim
    grid = df.Grid(bounds, _CELLS[dim] if cells is None else cells, periodic=periodic)
    start = grid.gaussian(example.start, _START_STD)
    walls: dict[str, Any] = {"periodic" if periodic else "reflect": grid.bounds}
    outputs = Outputs(out, "curves.csv", "figure.png")
    out.mkdir(parents=True, exist_ok=True)
    click.echo(f"{energy!r}\n{grid!r}")
    announce_engine()

    shared: dict[str, Any] = {"record": _RECORDS, "keep": True}
    runs: dict[str, Run[Floats]] = {
        "particles": df.simulate(
            energy,
            grid.sample(start, particles, seed=seed),
            t,
            step=step,
            seed=seed,
            **walls,
            **shared,
        ),
        "grid": df.fokker_planck(energy, grid, start, t, **shared),
        "JKO": df.jko(energy, grid, start, t, step=jko_step, **shared),
    }
    densities = {
        method: [grid.histogram(s) for s in run.states] if method == "particles" else run.states
        for method, run in runs.items()
    }
    equilibrium = df.stationary(energy, grid, guess=runs["grid"].final)
    curves = pd.DataFrame(
        {
            "method": method,
            "time": when,
            "free_energy": df.free_energy(energy, grid, state),
            "kl": df.kl_divergence(grid, state, np.maximum(equilibrium, _LEAST_DENSITY)),
        }
        for method, run in runs.items()
        for when, state in zip(run.times, densities[method], strict=True)
    )
    gap = df.spectral_gap(energy, grid, guess=equilibrium)
    for method, run in runs.items():
        last = curves[curves.method == method].iloc[-1]
        distance = np.abs(densities[method][-1] - densities["grid"][-1]).sum() * grid.cell_volume
        click.echo(
            f"{method + ':':<11}free energy {last.free_energy:.5f}, KL {last.kl:.2e}, L1 from the "
            f"grid {distance:.1e}; {run.stats['seconds']:.2f} s"
        )
    click.echo(f"Spectral gap: {gap:.6g}")
    outputs.write_table("curves.csv", curves)
    outputs.write_figure("figure.png", lambda: diffusion_figure(grid, runs, densities, curves, gap))
    click.echo(f"Wrote {outputs}")
