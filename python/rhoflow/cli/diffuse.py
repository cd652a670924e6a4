"""`rhoflow diffuse`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click
import numpy as np

from .. import diffusion as df
from .._base.checks import Floats
from ..diffusion.potential import Potential
from ..plot import density, style
from ..runs.run import Run
from .options import out_option
from .output import Outputs, announce_engine

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class _Scene(NamedTuple):
    potential: Potential
    half_width: float
    start: float


def _scene(name: str, dim: int) -> _Scene:
    means = np.array([[-1.5, -1.0], [0.5, 1.5], [2.0, -0.5]])[:, :dim]
    return {
        "double-well": _Scene(df.DoubleWell(), 3.0, -1.5),
        "quadratic": _Scene(df.Quadratic(), 4.0, -2.0),
        "polynomial": _Scene(df.Polynomial([0, 0, 1, 0, -0.75, 0, 0.125]), 3.0, -1.0),
        "mixture": _Scene(df.GaussianMixture(means, 0.8), 5.0, -2.5),
        "cosine": _Scene(df.Cosine(), math.pi, -2.0),
    }[name]


@click.command()
@click.argument(
    "name", type=click.Choice(["double-well", "quadratic", "polynomial", "mixture", "cosine"])
)
@click.option("--temperature", default=0.5, type=click.FloatRange(0, min_open=True))
@click.option(
    "--coupling", default=0.0, help="Of a quadratic interaction; on the circle, Kuramoto's."
)
@click.option("--dim", default=1, type=click.IntRange(1, 2))
@click.option(
    "--time", "t", default=5.0, type=click.FloatRange(0, min_open=True), help="The end time."
)
@click.option("--particles", default=200_000, type=click.IntRange(1))
@click.option(
    "--cells", type=click.IntRange(8), help="On each axis; 400 on a line and 96 in a plane."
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

    scene, ring = _scene(name, dim), name == "cosine"
    interaction = (df.Cosine if ring else df.Quadratic)(coupling) if coupling else None
    energy = df.Energy(scene.potential, interaction, temperature=temperature)
    grid = df.Grid(
        [(-scene.half_width, scene.half_width)] * dim, cells or (400, 96)[dim - 1], periodic=ring
    )
    start = grid.gaussian(scene.start, 0.3)
    walls: dict[str, Any] = {"periodic" if ring else "reflect": grid.bounds}
    outputs = Outputs(out, "curves.csv", "figure.png")
    out.mkdir(parents=True, exist_ok=True)
    click.echo(f"{energy!r}\n{grid!r}")
    announce_engine()

    shared: dict[str, Any] = {"record": 41, "keep": True}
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
    films = {
        key: [grid.histogram(s) for s in run.states] if key == "particles" else run.states
        for key, run in runs.items()
    }
    rest = df.stationary(energy, grid, guess=runs["grid"].final)
    curves = pd.DataFrame(
        {
            "method": key,
            "time": when,
            "free_energy": df.free_energy(energy, grid, state),
            "kl": df.kl_divergence(grid, state, np.maximum(rest, 1e-300)),
        }
        for key, run in runs.items()
        for when, state in zip(run.times, films[key], strict=True)
    )
    gap = df.spectral_gap(energy, grid, guess=rest)
    for key, run in runs.items():
        last = curves[curves.method == key].iloc[-1]
        apart = np.abs(films[key][-1] - films["grid"][-1]).sum() * grid.cell_volume
        click.echo(
            f"{key + ':':<11}free energy {last.free_energy:.5f}, KL {last.kl:.2e}, L1 from the "
            f"grid {apart:.1e}; {run.stats['seconds']:.2f} s"
        )
    click.echo(f"Spectral gap: {gap:.6g}")
    outputs.write_table("curves.csv", curves)
    outputs.write_figure("figure.png", lambda: _figure(grid, runs, films, curves, gap))
    click.echo(f"Wrote {outputs}")


def _figure(
    grid: df.Grid,
    runs: dict[str, Run[Floats]],
    films: dict[str, list[Floats]],
    curves: Any,
    gap: float,
) -> "Figure":
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(11, 7), layout="constrained")
    above, below = (
        part.subplots(1, count)
        for part, count in zip(figure.subfigures(2, squeeze=False).flat, (3, 2), strict=True)
    )
    looks: list[dict[str, Any]] = [
        {"linewidth": 3, "alpha": 0.45},
        {"linewidth": 1.5},
        {"linewidth": 1.5, "linestyle": "--"},
    ]
    for (key, run), colour, look, panel in zip(
        runs.items(), style.colours(3), looks, above, strict=True
    ):
        if grid.dim == 2:
            density(grid, films[key][-1], ax=panel, vmax=films["grid"][-1].max()).set_title(
                f"{key}, t = {run.times[-1]:g}", loc="left"
            )
        for ax, share in zip(above, (0.05, 0.25, 1), strict=True) if grid.dim == 1 else ():
            at = np.abs(run.times - share * run.times[-1]).argmin()
            density(grid, films[key][at], ax=ax, color=colour, **look).set_title(
                f"t = {share * run.times[-1]:.3g}", loc="left"
            )
        own = curves[curves.method == key]
        below[0].plot(own.time, own.free_energy, color=colour, label=key, **look)
        below[1].semilogy(own.time, own.kl, color=colour, label=key, **look)
    own = curves[curves.method == "grid"]
    late = own.time[len(own) // 3 :]
    below[1].semilogy(
        late,
        2 * own.kl.iloc[-1] * np.exp(np.minimum(2 * gap * (own.time.iloc[-1] - late), 30)),
        "k:",
        label="slope −2·gap",
    )
    for ax, name in zip(below, ("free energy", "KL to equilibrium"), strict=True):
        style.label(style.axes(ax), "time", name)
        style.legend(ax, *ax.get_legend_handles_labels())
    return figure
