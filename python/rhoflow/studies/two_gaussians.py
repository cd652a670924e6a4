"""SGD tells two Gaussians apart as the PDE for the radius of w predicts.

After Mei, Montanari and Nguyen (2018). The two classes are centred Gaussians with the standard
deviations 1 + Δ and 1 − Δ. By symmetry the mean-field PDE then depends only on the law of ‖w‖. The
paper's risk is twice rhoflow's loss L.
"""

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

import rhoflow as rf

SIGMA = rf.PiecewiseLinear([0.5, 1.5], [-2.5, 7.5])
MODEL = rf.InfiniteNetwork(40, SIGMA, w_std=0.8 / np.sqrt(40), law={"a": 1}, trainable=["w"])


def main(quick: bool = False) -> tuple[Figure, pd.DataFrame, list[tuple[str, float, float, float]]]:
    """Return the figure, its data, and checks of (description, measured, expected, tolerance)."""
    t, data = 1 if quick else 20, rf.TwoGaussians(40, 0.8)
    times = np.r_[0, t * np.logspace(-4, 0, 25)]
    run = rf.sgd(MODEL.sample(800, seed=0), data, t, step=2e-6, seed=0, record=times, keep=True)
    pde = rf.reduced.two_gaussians(
        MODEL, data, t, width=128 if quick else 1024, record=times, keep=True
    )

    figure, (curves, *clouds) = rf.plot.panels(
        "Loss, d = 40, Δ = 0.8", *(f"t = {t:g}" for t in times[13::6])
    )
    rf.plot.overlay(run, pde, names=("SGD, N = 800", "PDE"), ax=curves)
    for ax, net, limit in zip(clouds, run.states[13::6], pde.states[13::6], strict=True):
        rf.plot.histogram(net, limit, ax=ax)

    # A reduced state's w holds the radii themselves.
    radii = np.linalg.norm(run.final.w, axis=1)
    checks = [
        ("W₂ between SGD's last radii and the PDE's", rf.wasserstein(radii, pde.final.w), 0, 0.08),
        (
            "the PDE's risk 2L at t = 20",
            2 * rf.reduced.two_gaussians(MODEL, data, 20).loss[-1],
            0.175,
            2e-3,
        ),
    ]
    for dim, radius, risk in ((40, 1.4678, 0.3951), (np.inf, 1.4617, 0.3411)):
        rest = rf.reduced.two_gaussians(MODEL, rf.TwoGaussians(dim, 0.2), 3000, width=16)
        checks.append(
            (f"Δ = 0.2, d = {dim}: the optimal radius", rest.final.w.mean(), radius, 1e-4)
        )
        checks.append((f"Δ = 0.2, d = {dim}: its risk", 2 * rest.loss[-1], risk, 1e-4))
    return figure, rf.to_frame({"SGD": run, "PDE": pde}), checks


if __name__ == "__main__":
    main()
    pyplot.show()
