"""Online SGD against a teacher, as ODEs for the overlaps (Saad and Solla, 1995).

The rows of W are the weights of K students, and the rows of B those of M teacher units. Their
overlaps Q = WWᵀ and R = WBᵀ follow

    dR/dt = V Bᵀ,    dQ/dt = V Wᵀ + W Vᵀ + η aᵢaⱼ E[u² σ′(zᵢ) σ′(zⱼ)] / α²,    η = step·dim,

where V is the velocity of W on the population. Only the overlaps matter, so V is worked out for
vectors in K + M dimensions that have those overlaps. With η = 0 these vectors themselves follow the
gradient flow. They are then integrated in place of the overlaps, which would square the small
differences between students and so lose them to rounding.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Floats
from .._base.stored import stored_as
from .._base.threads import one_blas_thread
from ..data.populations import GaussianTeacher
from ..models.network import Network
from ..objectives import Forces, Objective, objective_of
from ..runs.call import Call
from ..runs.driver import drive
from ..runs.dynamic import dynamic
from ..runs.flows.field import Field
from ..runs.flows.refinement import FlowStepper
from ..runs.flows.route import TIME_METHODS, FieldRoute
from ..runs.options import DEFAULT_RECORDS, Observers, RunOptions
from ..runs.run import Run
from ..runs.saving.archive import PathLike
from ..runs.scores import timeless
from ..training.flow_settings import FlowSettings
from ..training.gradient_flow import particle_flow
from ..training.motion import Motion
from .overlap_noise import NoiseTerm
from .state import Reduced

_NAME = "overlap ODEs"
_RANK_CUT = 1e-12  # a smaller eigenvalue of BBᵀ, relative to the largest, is taken for 0


@stored_as("reduced.Overlaps")
class Overlaps(Reduced):
    """The state of `saad_solla`: the overlaps of K students with M teacher units and each other.

    Its `w` holds R and Q side by side, and not weights.
    """

    @property
    def R(self) -> Floats:
        """The overlaps WBᵀ of the students' weights with the teacher's, (K, M)."""
        return self.w[:, : -self.width]

    @property
    def Q(self) -> Floats:
        """The overlaps WWᵀ of the students' weights with each other, (K, K)."""
        return self.w[:, -self.width :]


@dynamic("reduced.saad_solla")
def saad_solla(
    net: Network,
    data: GaussianTeacher,
    t: float,
    *,
    eta: float = 0.0,
    tol: float = 1e-5,
    method: str = "auto",
    record: int | ArrayLike = DEFAULT_RECORDS,
    observe: Observers[Overlaps] | None = None,
    until: Callable[[Overlaps], Any] | None = None,
    keep: bool = False,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
) -> Run[Overlaps]:
    """Follow batch-1 SGD in the limit d → ∞ at a fixed η = step·dim, by the ODEs of its overlaps.

    Args:
        net: The students, which are ridge units with one output and no bias. Only their overlaps
            matter, so any dimension in which they have the wanted overlaps will do.
        data: A teacher of that kind too, on x ~ N(0, I), with the square loss.
        t: The end time, which SGD reaches after t/step samples.
        eta: The step times the dimension. With 0 this is the gradient flow.
        tol: The root mean square error allowed in a, R and Q.
        method: "auto", or the kind of step to force. It and the other options are as for
            `gradient_flow`.

    Returns:
        A run of `Overlaps`, which also records "Q" and "R".
    """
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint))
    teacher = check.instance("data", data, GaussianTeacher).teacher
    objective_of(net, data)  # checks that the network fits the data and has formulas on it
    if data.axes is not None or (data.variances != 1).any() or not data.loss.is_quadratic:
        raise ValueError("the overlaps close only for the square loss and the identity covariance")
    if any(
        n.b is not None or (n.outputs or 1) != 1 or not n.activation.ridge for n in (net, teacher)
    ):
        raise ValueError("students and teacher must be ridge units with one output and no bias")
    check.one_of("method", method, ("auto", *TIME_METHODS))
    if check.non_negative("eta", eta) == 0:
        return _flow_in_span(call, net, data, t, tol, method)
    start = _overlaps_of(net.in_float64(), teacher)
    settings = FlowSettings.of(start, t, tol, method, Motion.of(start))
    field = _OverlapField(start, data, eta)
    route = FieldRoute(lambda _: field, lambda y, _: field.overlaps(y), settings.tol, method)
    stepper = FlowStepper(_NAME, [route], settings.clock, settings.t)
    return drive(call, stepper, timeless(field.score), start, settings.t)


def _r_and_q(students: Network, teacher: Network) -> Floats:
    """A row for each student: its overlaps with the teacher's units, and then with the students."""
    return students.w @ np.vstack([teacher.w, students.w]).T


def _overlaps_of(students: Network, teacher: Network) -> Overlaps:
    return Overlaps._like(students, _r_and_q(students, teacher))


def _flow_in_span(
    call: Call[Overlaps], net: Network, data: GaussianTeacher, t: float, tol: float, method: str
) -> Run[Overlaps]:
    """The run at η = 0: the gradient flow in the span of the teacher's and students' weights."""
    both = np.vstack([data.teacher.w, net.w], dtype=float)
    with one_blas_thread():
        coordinates = np.linalg.qr(both.T).R.T
    # The signs make the coordinates the same on any machine, which a saved state relies on.
    coordinates *= np.where(coordinates.diagonal() < 0, -1, 1)
    teacher = data.teacher.replace(w=coordinates[: data.teacher.width])
    students = net.in_float64().replace(w=coordinates[data.teacher.width :])
    forces, view = _InSpan(students, teacher), partial(_overlaps_of, teacher=teacher)
    score = _OverlapField(view(students), data, 0.0).score
    settings = FlowSettings.of(students, t, tol, method, Motion.of(students))
    return particle_flow(_NAME, call, settings, forces, view, score)


class _InSpan(Forces[Network]):
    """The population's forces on students, with errors judged in a and the overlaps."""

    def __init__(self, students: Network, teacher: Network) -> None:
        self.objective, self.teacher = objective_of(students, GaussianTeacher(teacher)), teacher

    def score(self, net: Network) -> dict[str, float]:
        return self.objective.score(net)

    def flow_velocity(self, net: Network, blur: float) -> Floats:
        return self.objective.flow_velocity(net, blur)

    def probe_predictions(self, net: Network) -> Floats:
        return np.column_stack([net.a, _r_and_q(net, self.teacher)])


class _OverlapField(Field):
    """The overlaps' ODE. y has a row (a, R, Q) for each student, and each has its own scale."""

    def __init__(self, start: Overlaps, data: GaussianTeacher, eta: float) -> None:
        students, self.first = start.width, start
        self.start = start.theta.ravel()
        kinds = np.repeat([0, 1, 2], [1, data.teacher.width, students])
        self.parts = (3 * np.arange(students)[:, None] + kinds).ravel()
        self.moving = np.tile(start.layout.trainable_columns, students)
        self.eta, teacher = eta, data.teacher
        values, vectors = np.linalg.eigh(teacher.w.astype(float) @ teacher.w.T)
        spanning = values > _RANK_CUT * values[-1]
        lengths = np.sqrt(values[spanning])
        # The coordinates are in an orthonormal basis of the teacher's span, followed by K axes for
        # what the students have outside that span. R times this matrix gives the first kind.
        self.from_overlaps = vectors[:, spanning] / lengths
        self.teacher = teacher.replace(
            w=np.pad(vectors[:, spanning] * lengths, ((0, 0), (0, students)))
        )
        self.data = GaussianTeacher(self.teacher, noise=data.noise)
        self.objective: Objective | None = None
        self.noise_term = NoiseTerm(self.teacher, data.noise)

    def overlaps(self, y: Floats) -> Overlaps:
        return self.first.moved_to(y.reshape(self.first.theta.shape))

    def score(self, state: Overlaps) -> dict[str, Any]:
        students = self._students(state.theta)
        return {
            **self._objective_for(students).score(students),
            "Q": state.Q.copy(),
            "R": state.R.copy(),
        }

    def predictions(self, y: Floats) -> Floats:
        return y

    def velocity(self, y: Floats) -> Floats:
        students = self._students(y)
        v = self._objective_for(students).velocity(students)
        v_dot_w = v[:, 1:] @ students.w.T
        gains = self.eta * np.outer(students.a, students.a) / students.alpha**2
        along_q = v_dot_w + v_dot_w.T + gains * self.noise_term(students)
        change = np.column_stack([v[:, 0], v[:, 1:] @ self.teacher.w.T, along_q])
        return np.asarray(change.ravel() * self.moving)

    def _objective_for(self, students: Network) -> Objective:
        self.objective = self.objective or objective_of(students, self.data)
        return self.objective

    def _students(self, y: Floats) -> Network:
        """A network in K + M dimensions that has these overlaps."""
        net = self.first
        a, R, Q = np.hsplit(y.reshape(net.theta.shape), [1, -net.width])
        inside = R @ self.from_overlaps
        values, vectors = np.linalg.eigh(Q - inside @ inside.T)
        outside = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
        w = np.hstack([inside, outside])
        return Network(a[:, 0], w, activation=net.activation, alpha=net.alpha, mass=net.mass)
