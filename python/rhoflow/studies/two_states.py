"""In a world of two states, the natural policy gradient is 600,000 times as quick as the plain one.

After Kakade (2001). The first policy spends most of its time in the state that pays less. The plain
gradient weighs each state by its visits, so it learns very slowly in the other one.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

import rhoflow as rf

# The two actions are to stay and to cross to the other state. Staying pays 1 in the first state,
# and 2 in the second.
WORLD = rf.policy.MDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[1, 0], [2, 0]])
START = np.log([[0.8, 0.2], [0.1, 0.9]])  # the logits, with a row for each state


def main(quick: bool = False) -> tuple[Figure, pd.DataFrame, list[tuple[str, float, float, float]]]:
    """Return the figure, its data, and checks of (description, measured, expected, tolerance)."""
    figure, (values, plane) = rf.plot.panels("Average reward", "The path of the logits")
    runs: dict[str, rf.Run[Any]] = {}
    checks: list[tuple[str, float, float, float]] = []
    for name, expected in (("plain", 1.34197e6), ("natural", 2.2570)):
        t = 3 * expected
        # Dense records around the expected time locate the crossing accurately.
        times = np.union1d(
            rf.log_times(t, 100 if quick else 400, first=0.01),
            expected * np.linspace(0.999, 1.001, 201),
        )
        runs[name] = run = rf.policy.policy_gradient(
            WORLD,
            START,
            t,
            natural=name == "natural",
            record=times,
            observe={"odds": lambda logits: -np.diff(logits)[:, 0]},
        )
        plane.plot(*run["odds"].T, label=name)
        checks.append(
            (
                f"{name}: the time to a reward of 1.9",
                np.interp(1.9, run["value"], run.times),
                expected,
                5e-5 * expected,
            )
        )
    rf.plot.compare(runs, ax=values).set(xscale="log", ylabel="average reward")
    plane.plot(*-np.diff(START), "ko", markersize=4, label="start")
    plane.set(xlabel="log odds of staying, first state", ylabel="log odds of staying, second state")
    plane.legend(frameon=False, fontsize="small")
    return figure, rf.to_frame(runs), checks


if __name__ == "__main__":
    main()
    pyplot.show()
