"""The flow of a problem as an autonomous system of ODEs, on the schedule's own clock."""

import numpy as np


class Equations:
    """dθ/dt = rate (v − λθ), and d(log m)/dt = −γ (Ψ − ∫Ψ dρ) with birth–death.

    The state is flat, with one run of entries for each particle: a, then `inner`, then
    log(m/m₀) if masses change. The methods also take batches of states.

    Attributes:
        activation: The problem's, unless the kinked solver has fixed the pieces.
        mobility: Matrices Cᵢ, (N, d, d), such that a force g on innerᵢ moves it by Cᵢ Cᵢᵀ g.
            They hold the roots of the rates, and the kinked solver removes directions from them.
    """

    def __init__(self, problem):
        self.problem, self.activation, self.first_mass = problem, problem.activation, problem.mass
        self.width, self.outputs = problem.a.shape
        self.inner_columns = slice(self.outputs, self.outputs + problem.inner.shape[1])
        names = [name for name, part in problem.parts.items() for _ in range(part.shape[1])]
        rates = np.array(
            [problem.rates.get(name, 1.0) * (name in problem.trainable) for name in names]
        )
        decay = np.array([problem.weight_decay.get(name, 0.0) for name in names])
        self.a_rate, self.inner_rates = rates[0], rates[self.inner_columns]
        self.a_decay, self.inner_decay = decay[0], decay[self.inner_columns]
        self.is_w = np.arange(problem.inner.shape[1]) < problem.dim
        self.on_sphere = problem.sphere and "w" in problem.trainable
        self.squared_radii = np.square(problem.parts["w"]).sum(axis=1)
        self.mobility = np.tile(np.diag(np.sqrt(self.inner_rates)), (self.width, 1, 1))

    def pack(self, a, inner, log_growth):
        columns = [a, inner, log_growth] if self.problem.birth_death else [a, inner]
        return np.concatenate(columns, axis=-1).reshape(*a.shape[:-2], -1)

    def start(self):
        return self.pack(self.problem.a, self.problem.inner, np.zeros((self.width, 1)))

    def unpack(self, state):
        """Views of a and `inner`, and the masses as a column."""
        rows = state.reshape(*state.shape[:-1], self.width, -1)
        mass = self.first_mass[:, None]
        if self.problem.birth_death:
            log_growth = rows[..., -1:]
            mass = mass * np.exp(log_growth - log_growth.real.max(axis=-2, keepdims=True))
            mass = mass * (self.first_mass.sum() / mass.sum(axis=-2, keepdims=True))
        return rows[..., : self.outputs], rows[..., self.inner_columns], mass

    def forces(self, a, inner, mass, *, damped=False):
        """v − λθ for a and for `inner`, and Ψ. On a sphere, the force that holds w is included.

        `damped` adds a term that is 0 on the sphere and draws w back to it. Without that term,
        errors in ‖w‖ never decay, and they keep an implicit solver's steps short.
        """
        alpha = self.problem.alpha
        on_a, on_inner = self.problem.objective.forces(self.activation, a, inner, alpha * mass * a)
        potential = -(a * on_a).sum(axis=-1, keepdims=True) if self.problem.birth_death else None
        on_inner = on_inner / alpha - self.inner_decay * inner
        if self.on_sphere:
            w = inner * self.is_w
            outward = self._move(w)
            radial = (outward * on_inner).sum(axis=-1) / (outward * w).sum(axis=-1)
            if damped:
                excess = (w * w).sum(axis=-1) / self.squared_radii - 1
                radial = radial + np.abs(radial.real) * excess
            on_inner = on_inner - radial[..., None] * w
        return on_a / alpha - self.a_decay * a, on_inner, potential

    def velocity(self, state):
        a, inner, mass = self.unpack(state)
        on_a, on_inner, potential = self.forces(a, inner, mass, damped=True)
        growth = None
        if self.problem.birth_death:
            mean = (mass * potential).sum(axis=-2, keepdims=True) / self.first_mass.sum()
            growth = -self.problem.birth_death * (potential - mean)
        return self.pack(self.a_rate * on_a, self._move(on_inner), growth)

    def _move(self, force):
        # With the two factors applied in turn, a large force against a wall leaks nothing through.
        return (force[..., None, :] @ self.mobility @ self.mobility.mT)[..., 0, :]
