"""Natural gradient for networks.

`step.py` and `gradient.py` hold the public functions. `problem.py` sets up the linear system of one
natural step, and `solvers.py` solves it, with `kfac.py` as an approximation or a preconditioner.
`steppers.py` and `levenberg_marquardt.py` take the steps, with and without an end time.
"""
