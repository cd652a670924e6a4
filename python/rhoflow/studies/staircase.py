"""A staircase z₁ + z₁z₂ + z₁z₂z₃ is learned in stages, and z₁z₂z₃ alone never is.

After Abbe, Boix-Adserà and Misiakiewicz (2022). The inputs are uniform on the hypercube, and z
holds their first three coordinates. "Never" is in the limit d = ∞, which the reduced flow follows.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import special, stats

import rhoflow as rf

SIGMA = rf.activation(lambda z: special.expit(z - 0.5))
MODEL = rf.InfiniteNetwork(100, SIGMA, law={"a": stats.uniform(-1, 2)})
TERMS = ("z₁", "z₁z₂", "z₁z₂z₃")


def staircase(z: Any) -> Any:
    """The target z₁ + z₁z₂ + z₁z₂z₃, for each row of z."""
    return z.cumprod(axis=1).sum(axis=1)


def coefficients(X: Any) -> dict[str, Any]:
    """For each term of the staircase, an observer of its coefficient E[f(x)·term] on the inputs X.

    In a reduced state w = (u, s), where u acts on z and s on one Gaussian input G that stands for
    all the other coordinates. So for such a state X must hold (z, G).
    """
    terms = X[:, :3].cumprod(axis=1)
    return {
        name: lambda net, k=k: (rf.Network(net.a, net.w, activation=SIGMA)(X) * terms[:, k]).mean()
        for k, name in enumerate(TERMS)
    }


def main(quick: bool = False) -> tuple[Figure, pd.DataFrame, list[tuple[str, float, float, float]]]:
    """Return the figure, its data, and checks of (description, measured, expected, tolerance)."""
    t, data = 3000, rf.MultiIndex(100, staircase, 3, inputs="hypercube")
    X, times = data.sample(2000 if quick else 20_000, seed=1).X, rf.log_times(t, 61, first=1)
    net, late = MODEL.quadrature(128, seed=0), 300 if quick else t
    net = net.replace(theta=net.theta[:100])
    run = rf.sgd(
        net,
        data,
        late,
        step=0.1,
        batch=150,
        seed=0,
        record=times[times <= late][::2],
        observe=coefficients(X),
    )
    reduced = coefficients(np.c_[X[:, :3], np.random.default_rng(0).normal(size=len(X))])
    infinite = rf.MultiIndex(np.inf, staircase, 3, inputs="hypercube")
    flow = rf.reduced.multi_index(MODEL, infinite, t, record=times, observe=reduced)
    alone = rf.MultiIndex(np.inf, lambda z: z.prod(axis=1), 3, inputs="hypercube")
    leap = rf.reduced.multi_index(MODEL, alone, t, record=times)

    figure, (losses, terms) = rf.plot.panels("Loss", "The terms that f holds")
    rf.plot.overlay(run, flow, names=("SGD, d = N = 100", "flow, d = ∞"), ax=losses)
    losses.plot(leap.times, leap.loss, "k:", label="flow on z₁z₂z₃ alone")
    losses.legend(frameon=False, fontsize="small")
    for name in TERMS:
        rf.plot.overlay(run, flow, name, label=name, ax=terms).set(
            ylabel="coefficient", yscale="linear"
        )

    checks = [
        ("the flow's loss at t = 100", np.interp(100, flow.times, flow.loss), 0.3, 0.05),
        ("at t = 3000", flow.loss[-1], 0, 1e-3),
        ("SGD's at t = 100", np.interp(100, run.times, run.loss), 0.3, 0.1),
        ("the flow's on z₁z₂z₃ alone, at t = 3000", leap.loss[-1], 0.5, 1e-6),
    ]
    return figure, rf.to_frame({"SGD": run, "flow": flow, "flow, one term": leap}), checks


if __name__ == "__main__":
    main()
    pyplot.show()
