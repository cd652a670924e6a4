"""A sweep that holds rhoflow's flows to their tolerance, against independent references.

Run it with `make accuracy`, or as `python -m accuracy --help` with `tests` on the path.

- `problems` says what a problem is, and `draw` makes one from a seed.
- `activations`, `losses`, `schedules`, `objectives`, `gaussian_kernels` and `equations` restate
  the mathematics in NumPy.
- `integration` solves smooth flows, with Jacobians from `complex_step`. `inclusion` solves kinked
  flows event by event, with the geometry in `walls` and the rules at a kink in `contacts`.
- `references` confirms each solution by a second one, and `cache` stores it.
- `trial` runs rhoflow and measures its error, `sweep` does so for many seeds, and `report` gives
  the verdict.

Only `trial` imports rhoflow.
"""
