"""In a strongly convex potential, two copies under one noise draw together, as do their laws.

If V″ ≥ K, both the distance between the copies and the Wasserstein distance W₂ to equilibrium fall
at least as fast as exp(−Kt). Two potentials here have K = 1, and the third is not convex.
"""

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

import rhoflow as rf
from rhoflow import diffusion as df


def main(quick: bool = False) -> tuple[Figure, pd.DataFrame, list[tuple[str, float, float, float]]]:
    """Return the figure, its data, and checks of (description, measured, expected, tolerance)."""
    count, t, grid = 2000 if quick else 50_000, 5, df.Grid([(-6, 6)], 600)
    start, ornstein_uhlenbeck = (
        grid.gaussian(mean=2, std=0.2),
        df.Energy(df.Quadratic(1.0), temperature=0.5),
    )
    x0 = grid.sample(start, count, seed=0)
    particles = df.simulate(ornstein_uhlenbeck, x0, t, step=0.002, seed=0, record=21)
    cells = df.fokker_planck(ornstein_uhlenbeck, grid, start, t, record=101)
    figure, (moments, copies, laws) = rf.plot.panels(
        "Ornstein–Uhlenbeck: particles (dots), grid",
        "Two copies under one noise",
        "The law, to equilibrium",
    )
    for name in ("mean", "variance"):
        rf.plot.overlay(particles, cells, name, label=name, ax=moments).set(
            ylabel="moment", yscale="linear"
        )
    checks = [
        ("the mean at t = 5", cells["mean"][-1, 0], 2 * np.exp(-t), 1e-4),
        ("the variance", cells["variance"][-1, 0], 0.5 - 0.46 * np.exp(-2 * t), 1e-4),
        ("the gap", df.spectral_gap(ornstein_uhlenbeck, grid), 1, 1e-3),
    ]

    table = particles.to_frame()
    potentials = {
        "x²/2": df.Quadratic(1.0),
        "x²/2 + x⁴/20": df.Polynomial([0, 0, 1 / 2, 0, 1 / 20]),
        "x²/2 + 2 cos x, not convex": df.Quadratic(1.0) + df.Cosine(-2.0),
    }
    for name, potential in potentials.items():
        energy = df.Energy(potential, temperature=0.5)
        # With one seed the two copies get the same noise. They start a distance of 2 apart.
        one, other = (
            df.simulate(energy, x, t, step=0.002, seed=0, record=21, keep=True)
            for x in (x0, x0 - 2)
        )
        apart = np.sqrt(np.square(np.subtract(one.states, other.states)).mean(axis=(1, 2))) / 2
        w2 = df.relaxation(
            energy, grid, df.fokker_planck(energy, grid, start, t, keep=True)
        ).wasserstein
        table[f"copies, {name}"], table[f"W2, {name}"] = apart, w2 / w2[0]
        for ax, values, what in ((copies, apart, "copies"), (laws, w2 / w2[0], "W₂")):
            ax.semilogy(one.times, values, label=name)
            within = float((values <= 1.01 * np.exp(-one.times)).all())
            checks.append(
                (f"{name}: {what} within exp(−t) (1 for yes)", within, float("cos" not in name), 0)
            )
    for ax, label in ((copies, "rms distance"), (laws, "W₂")):
        ax.semilogy(one.times, np.exp(-one.times), "k:", label="exp(−Kt), K = 1")
        ax.set(xlabel="time", ylabel=f"{label}, over its first value")
        ax.legend(frameon=False, fontsize="small")
    return figure, table, checks


if __name__ == "__main__":
    main()
    pyplot.show()
