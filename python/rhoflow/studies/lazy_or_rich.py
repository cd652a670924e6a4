"""The same 50 students find a three-unit teacher at small α, and only fit the samples at large α.

After Chizat, Oyallon and Bach (2019).
"""

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

import rhoflow as rf

DIM = 100


def on_the_sphere(teacher: rf.Network, samples: int, seed: int) -> rf.Dataset:
    """A data set with inputs uniform on the sphere of radius √d, and the teacher's targets."""
    X = np.random.default_rng(seed).normal(size=(samples, DIM))
    X *= np.sqrt(DIM) / np.linalg.norm(X, axis=1, keepdims=True)
    return rf.Dataset(X, teacher(X))


def trial(alpha: float, seed: int, t: float) -> dict[str, float]:
    """The final losses of full-batch gradient descent at the scale α, for one random teacher."""
    w = rf.Network.random(3, DIM, seed=100 + seed).w
    teacher = rf.Network([1.0, -1.0, 1.0], w, alpha=3.0)
    train, test = on_the_sphere(teacher, 1000, seed), on_the_sphere(teacher, 5000, 200 + seed)
    net = rf.Network.random(50, DIM, centered=True, alpha=alpha, seed=seed)
    run = rf.sgd(net, train, t, step=0.1 * min(alpha, 1), batch=None, test=test, record=2)
    return {"training loss": run.loss[-1], "test loss": run["test_loss"][-1]}


def main(quick: bool = False) -> tuple[Figure, pd.DataFrame, list[tuple[str, float, float, float]]]:
    """Return the figure, its data, and checks of (description, measured, expected, tolerance)."""
    alphas = [0.1, 3.0, 100.0] if quick else np.logspace(-1, 3, 9)
    table = rf.sweep(
        trial, {"alpha": alphas, "seed": range(1 if quick else 5), "t": 100 if quick else 300}
    )
    figure, (ax,) = rf.plot.panels("3 ReLU teachers, d = 100, n = 1000")
    for name in ("test loss", "training loss"):
        losses = table.groupby("alpha")[name]
        ax.loglog(alphas, losses.median(), "o-", label=name)
        ax.fill_between(alphas, losses.min(), losses.max(), alpha=0.2, linewidth=0)
    ax.set(xlabel="α", ylabel="loss: median and range over seeds")
    ax.legend(frameon=False, fontsize="small")

    test = table.groupby("alpha")["test loss"].median().to_numpy()
    checks = [
        ("the test loss rises over tenfold (1 for yes)", float(test[-1] > 10 * test[0]), 1.0, 0.0)
    ]
    return figure, table, checks


if __name__ == "__main__":
    main()
    pyplot.show()
