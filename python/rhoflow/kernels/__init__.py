"""The tangent kernel and the NNGP kernel, at finite and infinite width, and the kernel limit.

`interface.py` defines a `Kernel`, `finite.py` and `infinite.py` implement it, and `matrices.py`
holds the public functions. `kernel_flow.py` is the dynamic, whose state is a `KernelPredictor`. It
is either integrated (`steppers.py`) or solved at once by one of the routes in `routes.py`.
"""
