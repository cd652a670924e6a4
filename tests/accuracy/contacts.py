"""Which side of each wall each unit is on, which walls it slides along, and how that changes.

Crossing a wall along its normal changes the force on a unit by jump · normal. Where the jump is
negative, both sides can push towards the wall. Euler's method then chatters across it, and in
the limit the unit slides, feeling the share of the jump, from 0 to 1, that keeps it on the wall.
"""

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import lsq_linear

from .integration import SMALLEST_WEIGHT, OutOfReach
from .walls import Walls

# A unit must pass a wall by this share of its own size, so that rounding alone makes no event.
_OVERSHOOT = 1e-13
# A unit that has shrunk to this many times rtol of its largest size is at the origin.
_COLLAPSE = 100
# A share of a jump this close to 0 or 1 is exactly that, if the unit is then dead.
_WHOLE_SHARE = 1e-9
# Unit normals with a singular value below this are linearly dependent.
_DEPENDENT = 1e-9
# The forces on a unit are passing through 0 if they are this small a share of their usual size.
_REVERSAL = 1e-7


class Contacts:
    """The discrete state of a kinked flow. It keeps the equations in step with itself.

    Attributes:
        above: (N, W), the side of each wall that a unit is on. It is false where the unit slides.
        sliding: (N, W), the walls that hold each unit.
        collapsed: (N,), the units that rest at the origin, where all the walls meet.
        dead: (N,), the units that have slope 0 on every row and can never leave their cell.
    """

    def __init__(self, equations, start, rtol):
        self.equations, self.rtol = equations, rtol
        self.samples, self.activation = equations.problem.objective, equations.problem.activation
        self.walls = Walls(self.samples.inputs, self.activation)
        self.root_rates = np.sqrt(equations.inner_rates)
        a, inner, _ = equations.unpack(start)
        self.above = self.walls.heights(inner) > 0
        self.sliding = np.zeros_like(self.above)
        self.collapsed = np.zeros(len(inner), bool)
        self.dead = np.array([self._is_dead(sides) for sides in self.above])
        self.largest_a = np.linalg.norm(a, axis=1)
        self.largest_inner = np.linalg.norm(inner, axis=1)
        # For each unit, the matrix from its free force to the walls' reactions, (W, d).
        self.reactions = np.zeros((len(inner), *self.walls.normals.shape))
        self._fix_pieces()

    def note_sizes(self, state):
        a, inner, _ = self.equations.unpack(state)
        self.largest_a = np.maximum(self.largest_a, np.linalg.norm(a, axis=1))
        self.largest_inner = np.maximum(self.largest_inner, np.linalg.norm(inner, axis=1))

    def margins(self, state):
        """An (N, W) array whose entry turns negative when that unit has an event at that wall."""
        a, inner, mass = self.equations.unpack(state)
        heights = self.walls.heights(inner)
        margins = np.where(self.above, heights, -heights)
        margins += _OVERSHOOT * self.walls.magnitudes(inner) + SMALLEST_WEIGHT
        if self.sliding.any() or self.collapsed.any():
            demand, noise = self._demand(a, inner, mass)
            force = self.equations.forces(a, inner, mass)[1]
            reaction = (self.reactions @ force[:, :, None])[:, :, 0]
            # The reaction is share · jump, so it must lie between the negative jump and 0.
            spare = np.minimum(-reaction, reaction - demand @ self.walls.bends)
            margins = np.where(self.sliding, spare + noise, margins)
            if self.collapsed.any():
                ascent = (demand @ self.walls.values_on_edges).max(axis=1, keepdims=True)
                margins = np.where(self.collapsed[:, None], noise - ascent, margins)
        margins[self.dead] = np.inf
        return margins

    def resolve(self, state, unit, wall):
        """Decide how the unit goes on from its event at the wall. It is moved onto its walls."""
        if self.collapsed[unit]:
            # Whether Euler's method finds the way out depends on where its chatter has left it.
            raise OutOfReach("not unique at w = 0")
        a, inner, mass = self.equations.unpack(state)
        if self.sliding[unit, wall] and self._is_reversing(a, inner, mass, unit):
            # Both sides now lead away from the wall, and the phase of Euler's chatter picks one.
            raise OutOfReach("not unique at a = 0")
        if self._has_collapsed(a[unit], inner[unit], unit):
            inner[unit], self.equations.mobility[unit] = 0, 0
            self.collapsed[unit], self.sliding[unit] = True, False
            return
        if not self.sliding[unit, wall]:
            self.above[unit, wall] = not self.above[unit, wall]
        touching = np.union1d(np.flatnonzero(self.sliding[unit]), [wall])
        self._refuse_dependent(inner[unit], touching)
        normals = self.walls.normals[touching] * self.root_rates
        heights = self.walls.heights(inner[unit])[touching]
        inner[unit] -= self.root_rates * (np.linalg.pinv(normals) @ heights)
        self._choose_sides(state, unit, touching)

    def _choose_sides(self, state, unit, touching):
        """Among the walls that attract it, the unit takes the shares that make it slowest."""
        a, inner, mass = self.equations.unpack(state)
        jumps = self._demand(a, inner, mass)[0][unit] @ self.walls.bends
        attracting = touching[jumps[touching] < 0]
        self.above[unit, attracting] = False
        self.sliding[unit] = False
        self._hold(unit)
        if len(attracting):
            force = self.equations.forces(a, inner, mass)[1][unit] * self.root_rates
            pushes = (
                jumps[attracting, None] * self._tangent(inner[unit], attracting) * self.root_rates
            )
            shares = _slowest_shares(force, pushes)
            self.above[unit, attracting] = shares > 0.5
            whole = np.abs(shares - shares.round()).max() < _WHOLE_SHARE
            if not (whole and self._is_dead(self.above[unit])):
                self.sliding[unit, attracting] = (shares > 0) & (shares < 1)
                self.above[unit, attracting] = shares >= 1
            self._hold(unit)
        self.dead[unit] = not self.sliding[unit].any() and self._is_dead(self.above[unit])

    def _hold(self, unit):
        """Confine the unit's motion to the walls along which it slides."""
        held = self.sliding[unit]
        normals = self.walls.normals[held] * self.root_rates
        free = np.eye(len(self.root_rates))
        self.reactions[unit] = 0
        if held.any():
            free = null_space(normals)
            self.reactions[unit, held] = -np.linalg.pinv(normals).T * self.root_rates
        self.equations.mobility[unit] = 0
        self.equations.mobility[unit, :, : free.shape[1]] = self.root_rates[:, None] * free
        self._fix_pieces()

    def _fix_pieces(self):
        self.equations.activation = self.activation.on_pieces(self.walls.pieces(self.above))

    def _predictions_and_residuals(self, a, inner, mass):
        weights = self.equations.problem.alpha * mass * a
        f = self.samples.predictions(self.equations.activation, a, inner, weights)
        return f, self.samples.residuals(f)

    def _demand(self, a, inner, mass):
        """aᵢ·uₛ/(nα), (N, n), and for each unit the size below which its forces are noise."""
        alpha = self.equations.problem.alpha
        f, u = self._predictions_and_residuals(a, inner, mass)
        size = np.abs(u).sum()
        if self.samples.loss == "square":  # y − f cancels, and keeps the error of f
            size += self.samples.scale(f)
        noise = self.rtol / 10 * size * np.abs(a).sum(axis=1, keepdims=True) + SMALLEST_WEIGHT**2
        return a @ u.T / alpha, noise / alpha

    def _tangent(self, weights, walls):
        """The walls' normals, without their radial part if the unit is on a sphere."""
        normals = self.walls.normals[walls]
        if not self.equations.on_sphere:
            return normals
        w = weights * self.equations.is_w
        return normals - np.outer(normals @ w, w) / (w @ w)

    def _refuse_dependent(self, weights, touching):
        heights = np.abs(self.walls.heights(weights))
        near = np.flatnonzero(heights <= 10 * _OVERSHOOT * self.walls.magnitudes(weights))
        normals = self._tangent(weights, np.union1d(touching, near))[:, self.root_rates > 0]
        if np.linalg.matrix_rank(normals, tol=_DEPENDENT) < len(normals):
            raise OutOfReach("dependent walls")

    def _has_collapsed(self, a, weights, unit):
        """A unit whose a decays along with its w only tends to the origin, and never arrives."""
        if not self.walls.meet_at_origin or self.equations.on_sphere or not self.root_rates.all():
            return False
        size = min(self.largest_inner[unit], np.linalg.norm(a))
        return np.linalg.norm(weights) < _COLLAPSE * self.rtol * size

    def _is_reversing(self, a, inner, mass, unit):
        """Whether aᵢ·u changes its sign on all rows at once, as it does where a single aᵢ is 0."""
        u = self._predictions_and_residuals(a, inner, mass)[1]
        # A unit that decays as a whole has a small a too, but not one that is small beside its w.
        size = min(self.largest_a[unit], np.linalg.norm(np.append(a[unit], inner[unit])))
        return np.linalg.norm(u @ a[unit]) < _REVERSAL * size * np.linalg.norm(u)

    def _is_dead(self, above):
        """With slope 0 on every row only decay moves a unit, and an even decay keeps its signs."""
        if self.activation.slopes[self.walls.pieces(above)].any():
            return False
        decay = self.equations.inner_rates * self.equations.inner_decay
        if self.equations.on_sphere:
            decay = decay * ~self.equations.is_w
        return not decay.any() or (self.activation.homogeneous and np.ptp(decay) == 0)


def _slowest_shares(force, pushes):
    """The shares in [0, 1] that minimise ‖force + Σ share · push‖."""
    # The solver's tolerance is absolute, so each push gets length 1 and the force at most that.
    lengths, size = np.linalg.norm(pushes, axis=1), np.linalg.norm(force)
    if size == 0:
        return np.zeros(len(pushes))
    bounds = (0, lengths / size)
    if not (bounds[1] > 0).all():
        raise OutOfReach("solver failed")
    found = lsq_linear(pushes.T / lengths, -force / size, bounds, method="bvls", tol=1e-15)
    return np.select([found.active_mask < 0, found.active_mask > 0], [0, 1], found.x / bounds[1])
