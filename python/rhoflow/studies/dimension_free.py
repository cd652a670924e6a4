"""SGD's distance from the PDE falls as √max(1/N, Dε), whatever the dimension.

After Mei, Misiakiewicz and Montanari (2019). N is the width, ε is SGD's step, and D = d + 1 is the
number of a particle's parameters.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

import rhoflow as rf


def teacher(dim: int) -> rf.GaussianTeacher:
    """Gaussian inputs, with noisy targets from a single tanh unit."""
    return rf.GaussianTeacher(rf.Network([1.0], np.eye(1, dim), activation="tanh"), noise=0.3)


def fluctuation(dim: int, width: int, repeats: int) -> dict[str, float]:
    """The standard deviation of SGD's predictions over random starts, on the same samples."""
    data, X = teacher(dim), teacher(dim).sample(300, seed=0).X
    starts = (rf.Network.random(width, dim, "tanh", seed=seed) for seed in range(repeats))
    f = [rf.sgd(net, data, 1, step=0.1 / dim, seed=0, record=[1]).predict(X) for net in starts]
    return {"rms": np.sqrt(np.var(f, axis=0, ddof=1).mean())}


def step_error(dim: int, scaled_step: float, repeats: int) -> dict[str, float]:
    """The rms distance of SGD's predictions from the flow's, at the step ε = scaled_step / D."""
    data, X = teacher(dim), teacher(dim).sample(300, seed=0).X
    net, step = rf.Network.random(32, dim, "tanh", seed=0), scaled_step / (dim + 1)
    flow = rf.gradient_flow(net, data, 1, record=[1]).predict(X)
    f = [
        rf.sgd(net, data, 1, step=step, seed=seed, record=[1]).predict(X) for seed in range(repeats)
    ]
    return {"rms": np.sqrt(np.square(f - flow).mean())}


def radial(dim: int, t: float) -> rf.Run[rf.Network]:
    """SGD on a target that is a Lipschitz function of ‖x‖. A unit of time is 10·d samples."""

    def draw(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
        X, radius = rng.normal(size=(n, dim)), rng.uniform(0, 2, n)
        return X * (radius * np.sqrt(dim) / np.linalg.norm(X, axis=1))[:, None], abs(radius - 1.5)

    net = rf.Network.random(500, dim, bias=True, centered=True, seed=0)
    return rf.sgd(
        net, rf.Sampler(draw, dim), t, step=0.1 / dim, seed=0, record=rf.log_times(t, 20, first=0.1)
    )


def main(quick: bool = False) -> tuple[Figure, pd.DataFrame, list[tuple[str, float, float, float]]]:
    """Return the figure, its data, and checks of (description, measured, expected, tolerance)."""
    dims, repeats = ([10, 100], 8) if quick else ([10, 100, 1000], 24)
    tables = {
        "width": rf.sweep(
            fluctuation, {"dim": dims, "width": [16, 64, 256, 1024], "repeats": repeats}
        ),
        "scaled_step": rf.sweep(
            step_error, {"dim": dims, "scaled_step": [0.01, 0.03, 0.1, 0.3], "repeats": repeats}
        ),
        "time": rf.sweep(
            radial, {"dim": [20, 40] if quick else [20, 80, 320], "t": 30 if quick else 300}
        ),
    }
    figure, (widths, steps, samples) = rf.plot.panels(
        "Fluctuation over starts", "Distance from the flow", "Learning a function of ‖x‖, N = 500"
    )
    checks = []
    for ax, name, label, rate in ((widths, "width", "N", -0.5), (steps, "scaled_step", "Dε", 0.5)):
        table = tables[name].pivot(index=name, columns="dim", values="rms")
        x, errors = table.index.to_numpy(), table.to_numpy()
        ax.loglog(x, errors, "o-", label=[f"d = {dim}" for dim in dims])
        ax.loglog(x, 1.6 * errors[0].max() * (x / x[0]) ** rate, "k:", label=f"slope {rate:g}")
        ax.set(xlabel=label, ylabel="rms error of predictions")
        checks.append(
            (
                f"the exponent of {label}",
                np.polyfit(np.log(x), np.log(errors), 1)[0].mean(),
                rate,
                0.1,
            )
        )
        checks.append(
            (
                f"at fixed {label}: d = {dims[-1]} over d = 10",
                (errors[:, -1] / errors[:, 0]).mean(),
                1,
                0.3,
            )
        )
    for dim, rows in tables["time"].query("time > 0").groupby("dim"):
        samples.loglog(10 * rows.time, rows.loss, "o-", markersize=3, label=f"d = {dim}")
    samples.set(xlabel="samples / d", ylabel="loss")
    for ax in figure.axes:
        ax.legend(frameon=False, fontsize="small")
    last = tables["time"].groupby("dim").loss.last().to_numpy()
    checks.append(
        ("the radial target's last loss: largest d over least", last[-1] / last[0], 1, 0.5)
    )
    return figure, pd.concat(tables, names=["study"]).reset_index("study"), checks


if __name__ == "__main__":
    main()
    pyplot.show()
