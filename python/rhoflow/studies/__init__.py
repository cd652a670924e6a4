"""Known results as figures: what `rhoflow reproduce` runs.

Each module is a script on the public interface, to be copied as the start of a study. Its
`main(quick)` returns a figure, its data, and rows of (what, measured, expected, tolerance).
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
