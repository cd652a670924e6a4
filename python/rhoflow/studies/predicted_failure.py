"""With a dip in the activation, the PDE predicts which start fails, and SGD does fail.

After Mei, Montanari and Nguyen (2018). The weights start with ‖w‖ near κ. Below a barrier in that
radius, the PDE shrinks them and learns nothing. A large step's noise can carry SGD over it.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy.optimize import brentq

import rhoflow as rf

SIGMA, DATA = rf.PiecewiseLinear([0, 0.5, 1.5], [-2.5, -4, 7.5]), rf.TwoGaussians(320, 0.5)
RADIUS = {"mean radius": lambda net: np.linalg.norm(net.w, axis=1).mean()}


def drift(radius: float) -> float:
    """How far particles that all have this radius move in a short time. It is 0 at the barrier."""
    sphere = rf.reduced.Reduced([1.0], [[radius]], activation=SIGMA, trainable=["w"])
    return float(rf.reduced.two_gaussians(sphere, DATA, 1e-4, record=2).final.w[0, 0] - radius)


def main(quick: bool = False) -> tuple[Figure, pd.DataFrame, list[tuple[str, float, float, float]]]:
    """Return the figure, its data, and checks of (description, measured, expected, tolerance)."""
    t, width = (0.2, 100) if quick else (2, 800)
    times = rf.log_times(t, 25, first=2e-3)
    runs: dict[str, rf.Run[Any]] = {}
    figure, axes = rf.plot.panels("Loss: SGD (dots) and the PDE", "Radius of w")
    for kappa in (0.1, 0.4):
        model = rf.InfiniteNetwork(
            320, SIGMA, w_std=kappa / np.sqrt(320), law={"a": 1}, trainable=["w"]
        )
        net = model.sample(width, seed=0)
        run = rf.sgd(net, DATA, t, step=2e-6, seed=0, record=times, observe=RADIUS)
        pde = rf.reduced.two_gaussians(
            model, DATA, t, record=rf.log_times(t, first=2e-3), observe=RADIUS
        )
        runs |= {f"SGD, κ = {kappa}": run, f"PDE, κ = {kappa}": pde}
        for ax, name in zip(axes, ("loss", "mean radius"), strict=True):
            rf.plot.overlay(run, pde, name, label=f"κ = {kappa}", ax=ax)
    small = net.replace(w=net.w / 4)  # the start with κ = 0.1
    noisy = runs["noisy SGD"] = rf.sgd(
        small, DATA, t, step=2e-4, seed=0, record=times, observe=RADIUS
    )
    barrier = brentq(drift, 0.15, 0.3)
    for ax, name in zip(axes, ("loss", "mean radius"), strict=True):
        ax.plot(
            noisy.times,
            noisy[name],
            "x",
            color="0.3",
            markersize=4,
            label="κ = 0.1, 100 times the step",
        )
    axes[1].set(yscale="linear", ylim=(0, None))
    axes[1].axhline(barrier, color="0.5", linestyle=":", label="barrier")
    for ax in axes:
        ax.legend(frameon=False, fontsize="small")

    checks = [
        ("κ = 0.1: the PDE's last risk 2L", 2 * runs["PDE, κ = 0.1"].loss[-1], 7.25, 0.01),
        ("κ = 0.1: SGD's", 2 * runs["SGD, κ = 0.1"].loss[-1], 7.3, 0.1),
        (
            "κ = 0.4: SGD's last loss, beside the PDE's",
            run.loss[-1],
            pde.loss[-1],
            0.1 if quick else 0.03,
        ),
        ("the barrier's radius", barrier, 0.196, 1e-3),
        (
            "a larger step ends beyond it (1 for yes)",
            float(noisy["mean radius"][-1] > barrier),
            1,
            0,
        ),
    ]
    return figure, rf.to_frame(runs), checks


if __name__ == "__main__":
    main()
    pyplot.show()
