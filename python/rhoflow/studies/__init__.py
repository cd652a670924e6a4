"""Scripts that reproduce known results as figures, which `rhoflow reproduce` runs.

Each module uses only the public interface, so that it can be copied as the start of a new study.
Its `main(quick)` returns the figure, a table of the figure's data, and a list of checks. A check is
a tuple (description, measured value, expected value, tolerance). With `quick`, the sizes are small
enough to take seconds.
"""

NAMES = (
    "two-gaussians",
    "hidden-subspace",
    "predicted-failure",
    "dimension-free",
    "kernel-limit",
    "lazy-or-rich",
    "staircase",
    "curvature",
    "contraction",
    "double-well",
    "plateau",
    "equivariance",
    "two-states",
)
