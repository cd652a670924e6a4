"""As α grows the flow tends to the kernel limit, at finite width and at infinite width.

After Mei, Misiakiewicz and Montanari (2019), and Chizat, Oyallon and Bach (2019).
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

import rhoflow as rf

POPULATION = rf.MultiIndex(3, lambda z: np.sin(2 * z[:, 0]) + z[:, 0] * z[:, 1], 2)
DATA, TEST, T = POPULATION.sample(40, seed=0), POPULATION.sample(300, seed=1), 5.0


def distances(activation: str, alpha: float, width: int) -> dict[str, float]:
    """How far the flow's test predictions end from the kernel limit's, and its kernel's drift."""
    net = rf.Network.random(width, 3, activation, bias=True, centered=True, alpha=alpha, seed=0)
    run = rf.gradient_flow(net, DATA, T, tol=1e-4 if activation == "relu" else 1e-9, record=2)
    limit = rf.kernel_flow(net, DATA, T, tol=1e-10, record=2)
    distance = np.sqrt(np.square(run.predict(TEST.X) - limit.predict(TEST.X)).mean())
    return {"distance": distance, "drift": rf.kernel_drift(net, DATA)(run.final)}


def main(quick: bool = False) -> tuple[Figure, pd.DataFrame, list[tuple[str, float, float, float]]]:
    """Return the figure, its data, and checks of (description, measured, expected, tolerance)."""
    alphas = 10.0 ** np.arange(0, 2.1 if quick else 3.1, 0.5)
    table = rf.sweep(
        distances,
        {"activation": ["tanh", "relu"], "alpha": alphas, "width": 400 if quick else 4000},
    )
    figure, (*axes, curves) = rf.plot.panels(
        "Distance from the kernel limit", "Drift of the kernel", "N = ∞ first, tanh"
    )
    checks, large = [], alphas > 20  # the exponents are fitted where α is large
    for ax, name, label in zip(
        axes, ("distance", "drift"), ("rms over test inputs", "‖H − H₀‖ / ‖H₀‖"), strict=True
    ):
        for activation, rate in (("tanh", -2), ("relu", -0.5)):
            values = table[table.activation == activation][name].to_numpy()
            slope = np.polyfit(np.log(alphas[large]), np.log(values[large]), 1)[0]
            ax.loglog(alphas, values, "o-", label=f"{activation}: slope {slope:z.2f}")
            checks.append(
                (f"{activation}: the {name}'s exponent", slope, rate, 0.05 if rate == -2 else 0.3)
            )
        ax.set(xlabel="α", ylabel=label)
        ax.legend(frameon=False, fontsize="small")

    runs: dict[str, rf.Run[Any]] = {}
    for alpha in (0.3, 1, 10):
        model = rf.InfiniteNetwork(3, "tanh", b_std=1, alpha=alpha)
        runs[f"mean field, α = {alpha}"] = wide = rf.mean_field(
            model, DATA, T, tol=1e-2 if quick else 1e-3, record=26
        )
    runs["kernel limit"] = limit = rf.kernel_flow(model, DATA, T, record=26)
    rf.plot.compare(runs, ax=curves).lines[-1].set(color="k", linestyle=":")
    curves.legend(frameon=False, fontsize="small")
    checks.append(
        ("α = 10, N = ∞: the last loss, beside the limit's", wide.loss[-1], limit.loss[-1], 1e-2)
    )
    return figure, pd.concat([table, rf.to_frame(runs)]), checks


if __name__ == "__main__":
    main()
    pyplot.show()
