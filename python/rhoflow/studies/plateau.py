"""Plain descent lingers on the committee machine's plateau, and natural gradient does not.

After Saad and Solla (1995), and Amari. K erf students learn from K orthogonal teachers, with only w
trained. On the plateau every student has the same overlap with every teacher.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

import rhoflow as rf


def main(quick: bool = False) -> tuple[Figure, pd.DataFrame, list[tuple[str, float, float, float]]]:
    """Return the figure, its data, and checks of (description, measured, expected, tolerance)."""
    figure, axes = rf.plot.panels("K = 2", "K = 3")
    runs: dict[str, rf.Run[Any]] = {}
    checks: list[tuple[str, float, float, float]] = []
    for ax, k in zip(axes, (2, 3), strict=True):
        teacher = rf.Network(np.ones(k), np.eye(k, 100), activation="erf", alpha=k)
        net = teacher.replace(w=1e-3 * rf.Network.random(k, 100, seed=0).w, trainable="w")
        data = rf.GaussianTeacher(teacher)
        level = k / np.pi * (np.pi / 6 - k * np.arcsin(0.5 / k))  # the loss on the plateau
        both = {
            "plain": rf.gradient_flow(
                net, data, 2000, tol=1e-6, record=rf.log_times(2000, 400, first=0.05)
            ),
            "natural": rf.natural_gradient(
                net, data, 8, step=0.1 if quick else 0.02, damping=1e-4, record=401
            ),
        }
        rf.plot.compare(both, ax=ax).axhline(
            level, color="0.5", linestyle=":", label="the symmetric plateau"
        )
        ax.set(yscale="log", ylim=(1e-6, 1))
        ax.legend(frameon=False, fontsize="small")
        runs |= {f"{name}, K = {k}": run for name, run in both.items()}

        # The time that each run spends with its loss within 5% of the plateau's.
        plain, natural = (
            np.diff(run.times)[abs(run.loss[1:] / level - 1) < 0.05].sum() for run in both.values()
        )
        checks += [
            (
                f"K = {k}: the plain flow's loss at t = 100",
                np.interp(100, both["plain"].times, both["plain"].loss),
                level,
                1e-4,
            ),
            (
                f"K = {k}: its time there, {plain:.0f}, is over 200 (1 for yes)",
                float(plain > 200),
                1,
                0,
            ),
            (f"K = {k}: natural gradient's time there", natural, 0, 1),
        ]
    return figure, rf.to_frame(runs), checks


if __name__ == "__main__":
    main()
    pyplot.show()
