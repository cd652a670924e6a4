"""ReLU units find the 60 axes of 320 that matter, as the PDE in (a, b, r₁, r₂) predicts.

After Mei, Montanari and Nguyen (2018).
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

import rhoflow as rf

MODEL, STEP = rf.InfiniteNetwork(320, "relu", law={"a": 1, "b": 1}), 4e-4
NAMES = ("mean a", "mean r₁, in the subspace", "mean r₂, outside it", "mean b")


def main(quick: bool = False) -> tuple[Figure, pd.DataFrame, list[tuple[str, float, float, float]]]:
    t = 10 if quick else 1000
    options: dict[str, Any] = {"schedule": lambda t: (t + STEP) ** -0.25}
    full = {
        NAMES[0]: lambda net: net.a.mean(),
        NAMES[1]: lambda net: np.linalg.norm(net.w[:, :60], axis=1).mean(),
        NAMES[2]: lambda net: np.linalg.norm(net.w[:, 60:], axis=1).mean(),
        NAMES[3]: lambda net: net.b.mean(),
    }
    reduced: dict[str, Any] = {
        name: lambda state, k=k: state.theta[:, k].mean() for k, name in enumerate(NAMES)
    }

    figure, axes = rf.plot.panels(
        "Loss: SGD (dots) and the PDE", "Output weight", "Radius inside", "Radius outside", "Bias"
    )
    runs: dict[str, rf.Run[Any]] = {}
    checks: list[tuple[str, float, float, float]] = []
    for delta in (0.2, 0.4, 0.6):
        data, times = rf.TwoGaussians(320, delta, informative=60), rf.log_times(t, 22, first=0.01)
        net = MODEL.sample(800, seed=0, dtype=np.float64)
        run = rf.sgd(net, data, t, step=STEP, seed=0, record=times, observe=full, **options)
        pde = rf.reduced.two_gaussians(MODEL, data, t, record=run.times, observe=reduced, **options)
        for ax, name in zip(axes, ("loss", *NAMES), strict=True):
            rf.plot.overlay(run, pde, name, label=f"Δ = {delta}", ax=ax)
        runs |= {f"SGD, Δ = {delta}": run, f"PDE, Δ = {delta}": pde}
        checks.append(
            (f"Δ = {delta}: SGD's last loss, beside the PDE's", run.loss[-1], pde.loss[-1], 0.03)
        )
    return figure, rf.to_frame(runs), checks


if __name__ == "__main__":
    main()
    pyplot.show()
