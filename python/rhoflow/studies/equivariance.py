"""The relative-gradient rule of ICA takes one path, however badly the sources are mixed.

After Amari, and Cardoso and Laheld. A is the mixing matrix and W the estimate of its inverse. The
rule's path depends only on the product WA, so runs that start from one WA agree for any A. The
Amari index of WA is 0 once the sources are separated.
"""

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy.stats import ortho_group

import rhoflow as rf


def main(quick: bool = False) -> tuple[Figure, pd.DataFrame, list[tuple[str, float, float, float]]]:
    """Return the figure, its data, and checks of (description, measured, expected, tolerance)."""
    rng, ticks = np.random.default_rng(0), np.arange(10_000 if quick else 20_000)
    sources = np.c_[np.sin(ticks / 9), np.sign(np.sin(ticks / 23.7)), rng.laplace(size=len(ticks))]
    sources /= sources.std(axis=0)
    first, table = (
        ortho_group.rvs(3, random_state=0),
        pd.DataFrame({"samples": ticks[199::200] + 1}),
    )
    figure, (indices, mixed, found) = rf.plot.panels(
        "From one first WA", "The mixtures, condition 10⁶", "What the rule finds"
    )
    # The mixing matrix has the condition number 10^power.
    for power, linewidth in ((0, 6), (3, 3.5), (6, 1.2)):
        rotations = ortho_group.rvs(3, 2, random_state=power)
        mixing = rotations[0] * np.logspace(0, -power, 3) @ rotations[1]
        X, rule, path = sources @ mixing.T, rf.ica.Online(first @ np.linalg.inv(mixing), 1e-3), []
        for chunk in np.split(X, len(table)):
            separated = rule.update(chunk)
            path.append(rf.ica.amari_index(rule.unmixing @ mixing))
        table[f"condition 1e{power}"] = path
        indices.semilogy(
            table.samples / 1000, path, linewidth=linewidth, label=f"condition $10^{power}$"
        )
    indices.set(xlabel="thousands of samples", ylabel="Amari index of WA")
    indices.legend(frameon=False, fontsize="small")
    for ax, signals in ((mixed, chunk), (found, separated)):
        ax.plot(
            0.45 * signals / np.abs(signals).max(axis=0) + [1, 2, 3], color="0.2", linewidth=0.8
        )
        ax.set(xlabel="the last 200 samples", yticks=[1, 2, 3], ylabel="channel")

    paths = table.drop(columns="samples").to_numpy()
    checks = [
        ("the largest difference between the paths", np.ptp(paths, axis=1).max(), 0.0, 1e-6),
        ("the last Amari index", paths[-1, 0], 0.0, 0.05),
    ]
    return figure, table, checks


if __name__ == "__main__":
    main()
    pyplot.show()
