"""`natural_step`, which gives the direction of natural gradient at one network."""

from .._base import checks as check
from .._base.checks import Floats
from ..models.network import Network
from ..objectives import Data, dataset_for, objective_of
from .problem import Problem, check_network
from .solvers import Solver

DEFAULT_TOL = 1e-8  # the residual, relative to v, to which a step is solved by iteration


def natural_step(
    net: Network, data: Data, *, damping: float, method: str = "exact", tol: float = DEFAULT_TOL
) -> Floats:
    """The natural step ((N/α²) G + damping·I)⁻¹ v, with G the Fisher matrix and v the velocity.

    The result has the shape of `net.theta`, and is zero for frozen parts.

    Args:
        net: The network. The step is worked out in float64.
        data: A data set, or a population that has exact formulas.
        damping: δ, in the tangent kernel's units. With 0 it is the step of least norm.
        method: "exact", or "kfac" for the best multiple of the Kronecker-factored direction.
        tol: The residual, relative to v, to which an exact step is solved if it is iterated.

    Raises:
        ArithmeticError: The iteration did not reach `tol`.
    """
    objective_of(net, data)  # it checks that the network suits the data
    check_network(net, data)
    check_method(net, data, check.one_of("method", method, ("exact", "kfac")))
    problem, solver = Problem(net.in_float64(), data), Solver(method, check.positive("tol", tol))
    step = solver.system(problem).solve(check.non_negative("damping", damping))
    return check.finite("the natural step", problem.unpacked(step).astype(net.dtype))


def check_method(net: Network, data: Data | None, method: str) -> None:
    """Raise unless the method suits this network and data. Pass no data if steps take batches."""
    if method != "exact" and not net.activation.ridge:
        raise ValueError(f"method={method!r} is for units σ(w·x + b), not for {net.activation!r}")
    if method == "kfac" and data is not None:
        dataset_for("method='kfac' without batch=", data)
