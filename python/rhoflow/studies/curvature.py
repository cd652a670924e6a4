"""How a network's second derivatives and its kernel's least eigenvalue scale with the width.

After Berner, Grohs, Kutyniok and Petersen, section 5.2. Here Φ = Σ cⱼ σ(wⱼ·x), with cⱼ ~ N(0, 1/N).
"""

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

import rhoflow as rf

X = np.random.default_rng(0).normal(size=(8, 3))


def measure(width: int, seed: int) -> dict[str, float]:
    """The mean squares of a random network's second derivatives, and two least eigenvalues.

    The derivatives are within one unit, by its output weight and its inner weights. The eigenvalues
    are the tangent kernel's on X, at two scales of the inner weights.
    """
    net = rf.Network.random(width, 3, "tanh", a_std=width**-0.5, alpha=width, seed=seed)
    squares = np.square(rf.hessian_blocks(net, X[0]))
    small = net.replace(w=net.w * np.sqrt(3 / width))
    return {
        "output–output": squares[:, 0, 0].mean(),
        "mixed": squares[:, 0, 1:].mean(),
        "inner–inner": squares[:, 1:, 1:].mean(),
        "w of order 1": np.linalg.eigvalsh(width * rf.ntk(net, X))[0],
        "w of variance 1/N": np.linalg.eigvalsh(width * rf.ntk(small, X))[0],
    }


def main(quick: bool = False) -> tuple[Figure, pd.DataFrame, list[tuple[str, float, float, float]]]:
    """Return the figure, its data, and checks of (description, measured, expected, tolerance)."""
    widths = 4 ** np.arange(3, 7 if quick else 9)
    table = pd.DataFrame(
        {"width": n, "seed": s, **measure(n, s)} for n in widths.tolist() for s in range(10)
    )
    means = table.groupby("width").mean()
    figure, (blocks, kernel) = rf.plot.panels(
        "Second derivatives of Φ", "The kernel's least eigenvalue"
    )
    checks = [("output–output, the largest", table["output–output"].max(), 0.0, 0.0)]
    # Each rate is the expected exponent of N. None stands for a quantity that should not grow.
    for ax, name, rate in (
        (blocks, "mixed", 0),
        (blocks, "inner–inner", -1),
        (kernel, "w of order 1", 1),
        (kernel, "w of variance 1/N", None),
    ):
        slope = np.polyfit(np.log(widths), np.log(means[name]), 1)[0]
        ax.loglog(widths, means[name], "o-", label=f"{name}: slope {slope:z.2f}")
        ax.legend(frameon=False, fontsize="small")
        if rate is None:
            checks.append((f"{name}: it grows (1 for yes)", float(slope > 0), 0, 0))
        else:
            checks.append((f"{name}: the exponent of N", slope, rate, 0.15))
    blocks.set(xlabel="N", ylabel="mean square, within one unit")
    kernel.set(xlabel="N", ylabel="least eigenvalue, on 8 inputs")
    return figure, table, checks


if __name__ == "__main__":
    main()
    pyplot.show()
