"""ReLU units find the 60 axes of 320 that matter, as the PDE in (a, b, r₁, r₂) predicts.

After Mei, Montanari and Nguyen (2018). The two classes are Gaussians that differ, by Δ, only along
those 60 axes. r₁ is the norm of w within that subspace, and r₂ its norm outside it.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

import rhoflow as rf

MODEL, STEP = rf.InfiniteNetwork(320, "relu", law={"a": 1, "b": 1}), 4e-4
# The same four means are observed in a full network and in the PDE's reduced state.
FULL = {
    "a": lambda net: net.a.mean(),
    "r₁": lambda net: np.linalg.norm(net.w[:, :60], axis=1).mean(),
    "r₂": lambda net: np.linalg.norm(net.w[:, 60:], axis=1).mean(),
    "b": lambda net: net.b.mean(),
}
REDUCED = {name: lambda state, k=k: state.theta[:, k].mean() for k, name in enumerate(FULL)}


def sgd_and_pde(delta: float, t: float, step: float, width: int) -> tuple[rf.Run[Any], rf.Run[Any]]:
    """The run of SGD and that of the reduced PDE, under the same decaying schedule."""
    data, net = rf.TwoGaussians(320, delta, informative=60), MODEL.sample(width, seed=0)
    options: dict[str, Any] = {"schedule": lambda t: (t + STEP) ** -0.25}
    sparse, dense = rf.log_times(t, 27, first=0.01), rf.log_times(t, 201, first=0.01)
    return (
        rf.sgd(net, data, t, step=step, seed=0, record=sparse, observe=FULL, **options),
        rf.reduced.two_gaussians(MODEL, data, t, record=dense, observe=REDUCED, **options),
    )


def main(quick: bool = False) -> tuple[Figure, pd.DataFrame, list[tuple[str, float, float, float]]]:
    """Return the figure, its data, and checks of (description, measured, expected, tolerance)."""
    t, width = (100, 400) if quick else (1000, 800)
    titles = "Output weight", "Radius in the subspace", "Radius outside it", "Bias"
    figure, (*axes, noise) = rf.plot.panels(
        "Loss: SGD (dots) and the PDE", *titles, "The gap is SGD's noise: Δ = 0.6"
    )
    runs: dict[str, rf.Run[Any]] = {}
    checks = []
    for delta in (0.6,) if quick else (0.2, 0.4, 0.6):
        run, pde = runs[f"SGD, Δ = {delta}"], runs[f"PDE, Δ = {delta}"] = sgd_and_pde(
            delta, t, STEP, width
        )
        rf.plot.overlay(run, pde, label=f"Δ = {delta}", ax=axes[0])
        for ax, name in zip(axes[1:], FULL, strict=True):
            rf.plot.overlay(run, pde, name, label=f"Δ = {delta}", ax=ax).set(
                ylabel=f"mean {name}", yscale="linear"
            )
        checks.append(
            (f"Δ = {delta}: SGD's last loss, beside the PDE's", run.loss[-1], pde.loss[-1], 0.02)
        )

    gaps = []
    for step in STEP / np.array([1, 4] if quick else [1, 4, 16]):
        run, pde = sgd_and_pde(0.6, 10 if quick else 100, step, width)
        runs[f"SGD, Δ = 0.6, step {step:g}"] = run
        noise.semilogx(run.times[1:], run["r₂"][1:], "o", markersize=3.5, label=f"step {step:g}")
        gaps.append(run["r₂"][-1] - pde["r₂"][-1])
    noise.plot(pde.times[1:], pde["r₂"][1:], "k", linewidth=1, label="PDE")
    noise.set(xlabel="time", ylabel="mean r₂")
    noise.legend(frameon=False, fontsize="small")
    checks.append(
        ("the gap in r₂: at a quarter of the step, over before", gaps[1] / gaps[0], 0.25, 0.2)
    )
    return figure, rf.to_frame(runs), checks


if __name__ == "__main__":
    main()
    pyplot.show()
