"""One natural step of a policy, limited in KL."""

import math
from dataclasses import replace

import numpy as np

from .._base.checks import Floats
from ..data.dataset import Dataset
from ..natural.problem import Problem, check_network, kernel_scale
from ..natural.solvers import Solver
from .episodes import Episodes
from .network_policy import Policy


def improved(
    policy: Policy, episodes: Episodes, advantages: Floats, most_kl: float
) -> tuple[Policy, float]:
    """The next policy, and its mean KL from this one.

    Damping depends on the inputs' units, so the step is taken on standardised observations. That
    needs weights and biases that both move; any other network is taken as it is.
    """
    if not policy.net.has_bias or not {"w", "b"} <= set(policy.net.trainable):
        return _natural_step(policy, episodes, advantages, most_kl)
    origin, unit = episodes.observation_units()
    standard = episodes._replace(seen=(episodes.seen - origin) / unit)
    moved, kl = _natural_step(policy._on_inputs(origin, unit), standard, advantages, most_kl)
    return moved._on_inputs(-origin / unit, 1 / unit), kl


def _natural_step(
    policy: Policy, episodes: Episodes, advantages: Floats, most_kl: float
) -> tuple[Policy, float]:
    """The natural step, shortened until it gains and keeps the limit on KL."""
    net, std, (logs, f) = policy.net, policy.std, policy._log_chances(episodes)
    advantages = (advantages - advantages.mean())[:, None]
    if std is None:
        data = Dataset(
            episodes.seen, episodes.actions, loss="softmax", classes=np.arange(f.shape[1])
        )
        scores, widening, variance = np.eye(f.shape[1])[episodes.actions] - np.exp(f), 0.0, 1.0
    else:
        # The Fisher matrix is the square loss's over std², and 2 for each number in log std.
        data = Dataset(episodes.seen, episodes.actions)
        scores = episodes.actions - f
        variance = std**2
        widening = float((advantages * (np.square(scores) / variance - 1)).mean()) / 2
    check_network(net, data)
    problem = Problem(net, data, advantages * scores)
    x = Solver("exact", 1e-3).system(problem).solve(1e-4 * kernel_scale(net, data))
    curvature = (
        net.alpha**2 * float((x * problem.product(x)).sum()) / variance
        + 2 * f.shape[1] * widening**2
    )

    length = math.sqrt(2 * most_kl / curvature) if curvature > 0 else 0.0
    for _ in range(12 * bool(length)):
        moved = net.moved_to(net.theta + length * problem.unpacked(x))
        trial = replace(policy, net=moved, std=std and std * math.exp(length * widening))
        new_logs, new_f = trial._log_chances(episodes)
        if trial.std is None:
            kl = (np.exp(f) * (f - new_f)).sum(axis=1).mean()
        else:
            ratio = variance / trial.std**2
            terms = np.square(new_f - f) / trial.std**2 + ratio - 1 - math.log(ratio)
            kl = terms.sum(axis=1).mean() / 2
        if kl <= most_kl and (np.exp(new_logs - logs) * advantages[:, 0]).mean() > 0:
            return trial, float(kl)
        length *= 0.8
    return policy, 0.0
