"""Particles, a grid and JKO steps agree in the double well, and relax at the spectral gap.

The three solve one Fokker–Planck equation, at two inverse temperatures β. A JKO step (Jordan,
Kinderlehrer and Otto) is an implicit step of the free energy in the Wasserstein distance W₂.
"""

from typing import Any

import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

import rhoflow as rf
from rhoflow import diffusion as df


def main(quick: bool = False) -> tuple[Figure, pd.DataFrame, list[tuple[str, float, float, float]]]:
    """Return the figure, its data, and checks of (description, measured, expected, tolerance)."""
    runs: dict[str, rf.Run[Any]] = {}
    grid, checks = df.Grid([(-3.5, 3.5)], 700), []
    start = grid.gaussian(mean=-1.5, std=0.3)
    x0 = grid.sample(start, 20_000 if quick else 400_000, seed=0)
    figure, (*densities, rates) = rf.plot.panels(
        "β = 1, t = 1", "β = 4, t = 4", "Relaxation: JKO (dots), grid"
    )
    for ax, beta, gap in zip(densities, (1, 4), (0.792088, 0.187170), strict=True):
        energy, t = df.Energy(df.DoubleWell(), temperature=1 / beta), beta
        particles = df.simulate(energy, x0, t, step=0.002, seed=0, record=21)
        cells, steps = (
            df.fokker_planck(energy, grid, start, t),
            df.jko(energy, grid, start, t, step=0.005),
        )
        runs |= {f"{run.method}, β = {beta}": run for run in (particles, cells, steps)}
        ax.hist(
            particles.final[:, 0],
            70,
            range=(-3.5, 3.5),
            density=True,
            color="0.8",
            label="particles",
        )
        rf.plot.density(grid, cells.final, ax=ax, label="grid")
        rf.plot.density(grid, steps.final, ax=ax, label="JKO", linestyle="--")
        ax.legend(frameon=False, fontsize="small")

        late = df.relaxation(energy, grid, df.fokker_planck(energy, grid, start, 20, keep=True))
        proximal = df.relaxation(
            energy, grid, df.jko(energy, grid, start, 20, step=0.02, keep=True)
        )
        shown = late.kl > 1e-7
        (line,) = rates.semilogy(
            late.times[shown], late.kl[shown], label=f"β = {beta}: rate {late.rate:.4f}"
        )
        rates.semilogy(
            late.times[shown], proximal.kl[shown], "o", markersize=3.5, color=line.get_color()
        )
        checks += [
            (f"β = {beta}: the gap", late.gap, gap, 1e-4),
            (f"β = {beta}: the fitted rate", late.rate, gap, 5e-3),
            (
                f"β = {beta}: W₂ from the particles to the grid",
                df.wasserstein(grid, grid.histogram(particles.final), cells.final),
                0,
                0.03,
            ),
            (
                f"β = {beta}: W₂ from JKO to the grid",
                df.wasserstein(grid, steps.final, cells.final),
                0,
                0.01,
            ),
        ]
    rates.set(xlabel="time", ylabel="KL to equilibrium")
    rates.legend(frameon=False, fontsize="small")
    return figure, rf.to_frame(runs), checks


if __name__ == "__main__":
    main()
    pyplot.show()
